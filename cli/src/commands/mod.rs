//! One file for each subcommand: its arguments, and a `run` that returns the exit status.

mod attach;
mod catch;
mod clean;
mod completions;
pub mod dap;
mod demo;
mod doctor;
mod ide;
mod image;
mod lodge;
mod manual;
mod open;
mod run;
mod serve;
mod stacks;

use std::sync::LazyLock;
use std::time::Duration;

use clap::Subcommand;
use debug_core::Result;
use debug_core::toolkit::lodging;
use tokio::runtime::Runtime;

pub use self::catch::{Catch, CatchOptions};
use crate::status;

#[derive(Subcommand)]
pub enum Command {
    /// Build a small example, start it in a container and stop at a breakpoint
    Demo(demo::Demo),
    /// Start a program in a container, held before its first instruction, and debug it
    Run(Box<run::Run>),
    /// Debug a running program, and leave it running
    Attach(attach::Attach),
    /// Show every thread of every process, merged, with a diagnosis. Safe on a live job
    Stacks(stacks::Stacks),
    /// Say whether an engine, or a running program, can be debugged, and how to fix it
    Doctor(doctor::Doctor),
    /// Make images that hold a debugger
    #[command(subcommand)]
    Image(image::Image),
    /// Wait for a crash or a hang, and write a bundle that can be debugged anywhere
    Catch(Box<Catch>),
    /// Debug a bundle, with no engine and no image
    Open(open::Open),
    /// Set an editor up to debug a target
    #[command(subcommand)]
    Ide(ide::Ide),
    /// Serve the Debug Adapter Protocol on stdin and stdout, for an editor
    Dap(dap::Dap),
    /// Offer gdbserver or gdbserver-ze to your own gdb, and to no other user
    Serve(serve::Serve),
    /// Remove leftovers and packed toolkits
    Clean(clean::Clean),
    /// Print completions for a shell
    Completions(completions::Completions),
    /// Write the man pages into a folder
    #[command(hide = true)]
    Manual(manual::Manual),
    /// What runs in the sidecar
    #[command(hide = true)]
    Agent,
    /// The agent, in an ephemeral container that may still lack its toolkit
    #[command(hide = true, name = lodging::LODGE)]
    Lodge(lodge::Lodge),
    /// What ends an idle ephemeral container that has no shell
    #[command(hide = true, name = lodging::KEEP)]
    Keep { seconds: u64 },
    /// What tidies up after a client that was killed
    #[command(hide = true)]
    Janitor,
}

impl Command {
    pub fn run(self, runtime: &LazyLock<Runtime>) -> Result<u8> {
        match self {
            Self::Demo(command) => runtime.block_on(command.run()),
            Self::Run(command) => runtime.block_on(command.run(None)),
            Self::Attach(command) => runtime.block_on(command.run()),
            Self::Stacks(command) => runtime.block_on(command.run()),
            Self::Doctor(command) => runtime.block_on(command.run()),
            Self::Image(command) => runtime.block_on(command.run()),
            Self::Catch(command) => runtime.block_on(command.run()),
            Self::Open(command) => runtime.block_on(command.run()),
            Self::Ide(command) => command.run(),
            Self::Dap(command) => runtime.block_on(command.run()),
            Self::Serve(command) => runtime.block_on(command.run()),
            Self::Clean(command) => runtime.block_on(command.run()),
            Self::Janitor => {
                runtime.block_on(orchestrator::janitor::serve());
                Ok(status::SUCCESS)
            }
            Self::Completions(command) => command.run(),
            Self::Manual(command) => command.run(),
            Self::Lodge(command) => command.run(runtime),
            Self::Keep { seconds } => lodging::keep(Duration::from_secs(seconds)).map(|()| status::SUCCESS),
            Self::Agent => debug_core::agent::serve(|| runtime.handle().clone()).map(|()| status::SUCCESS),
        }
    }
}
