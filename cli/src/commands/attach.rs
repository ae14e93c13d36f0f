//! `gdbside attach TARGET`

use clap::Args;
use debug_core::Result;
use orchestrator::Target;

use crate::editor::mi::MiOptions;
use crate::options::{SessionOptions, TargetOptions};
use crate::session::Session;
use crate::session::wire::{Follower, SessionEnd};

#[derive(Args)]
pub struct Attach {
    /// A container's name or id, or pid/N
    target: Target,
    #[command(flatten)]
    place: TargetOptions,
    #[command(flatten)]
    pub session: SessionOptions,
    #[command(flatten)]
    mi: MiOptions,
}

impl Attach {
    pub async fn run(self) -> Result<u8> {
        self.mi.serve(&self.target.to_string(), &self.session, |tool| self.debug(tool)).await
    }

    pub async fn debug(&self, tool: Option<SessionEnd>) -> Result<u8> {
        let follower = Follower::of(tool.as_ref());
        let session = Session::new(&self.session).driven_by(tool);
        let instance = self.place.resolve_one(&self.target).await?;
        tokio::select! {
            status = session.attach(&*instance) => status,
            never = follower.follow(&*instance) => match never {},
        }
    }
}
