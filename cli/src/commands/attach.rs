//! `gdbside attach TARGET`

use clap::Args;
use debug_core::Result;
use orchestrator::Target;

use crate::options::{SessionOptions, TargetOptions};
use crate::session::Session;

#[derive(Args)]
pub struct Attach {
    /// A container's name or id, or pid/N
    target: Target,
    #[command(flatten)]
    place: TargetOptions,
    #[command(flatten)]
    session: SessionOptions,
}

impl Attach {
    pub async fn run(self) -> Result<u8> {
        let session = Session::new(&self.session);
        let instance = self.place.resolve_one(&self.target).await?;
        session.attach(&*instance).await
    }
}
