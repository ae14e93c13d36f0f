//! One file for each subcommand: its arguments, and a `run` that returns the exit status.

mod completions;

use clap::Subcommand;
use debug_core::Result;
use tokio::runtime::Runtime;

use crate::status;

#[derive(Subcommand)]
pub enum Command {
    /// Print completions for a shell
    Completions(completions::Completions),
    /// What runs in the sidecar
    #[command(hide = true)]
    Agent,
}

impl Command {
    pub fn run(self, runtime: &Runtime) -> Result<u8> {
        match self {
            Self::Completions(command) => command.run(),
            Self::Agent => debug_core::agent::serve(runtime.handle()).map(|()| status::SUCCESS),
        }
    }
}
