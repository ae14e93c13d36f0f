//! `gdbside attach TARGET`

use clap::Args;
use debug_core::Result;
use orchestrator::Target;

use crate::editor::mi::MiOptions;
use crate::options::{SessionOptions, TARGET_HELP, TargetOptions};
use crate::session::Session;
use crate::session::wire::{Follower, SessionEnd};

#[derive(Args)]
pub struct Attach {
    #[arg(help = TARGET_HELP, required_unless_present = "selector", conflicts_with = "selector")]
    target: Option<Target>,
    #[command(flatten)]
    place: TargetOptions,
    #[command(flatten)]
    pub session: SessionOptions,
    #[command(flatten)]
    mi: MiOptions,
}

impl Attach {
    pub async fn run(self) -> Result<u8> {
        self.mi.serve(&self.place.target(&self.target).to_string(), &self.session, |tool| self.debug(tool)).await
    }

    pub async fn debug(&self, tool: Option<SessionEnd>) -> Result<u8> {
        let follower = Follower::of(tool.as_ref());
        let target = self.place.target(&self.target);
        let (defaults, instance) = tokio::try_join!(self.place.defaults(&target), self.place.resolve_one(&target))?;
        let options = self.session.or(defaults, tool.is_some());
        let session = Session::new(&options).driven_by(tool);
        tokio::select! {
            status = session.attach(&*instance) => status,
            never = follower.follow(&*instance) => match never {},
        }
    }
}
