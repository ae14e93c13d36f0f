//! `--mi`: gdbside in the place of gdb, for a tool that speaks GDB/MI.
//!
//! Nearly every line passes unchanged. The rest make up for three things that the tool cannot know: gdb is attached
//! already, it sees other paths, and it stops the program with another signal.

mod commands;
mod invocation;
mod pause;
mod records;
mod relay;

use std::io::Write;

use clap::Args;
use debug_core::{Context, Result};
use tokio_util::sync::CancellationToken;

use self::invocation::Invocation;
pub use self::invocation::set_apart_gdbs_options;
use self::relay::Relay;
use super::paths::Paths;
use crate::options::SessionOptions;
use crate::session::wire::{self, SessionEnd};
use crate::status;

/// Tools choose their commands by this before there is a gdb to ask, so it names the oldest that a session may have.
const VERSION: &str = concat!(
    "GNU gdb (gdbside ",
    env!("CARGO_PKG_VERSION"),
    ") 12.1\nThat is the oldest that gdbside works with. In a session, `show version` names the one in use.\n"
);

#[derive(Args)]
#[command(next_help_heading = "Tools")]
pub struct MiOptions {
    /// Speak GDB/MI on stdin and stdout, and accept the options that tools give to gdb
    #[arg(long, conflicts_with = "batch")]
    mi: bool,
    #[arg(last = true, hide = true, requires = "mi")]
    gdbs_options: Vec<String>,
}

impl MiOptions {
    /// Runs `debug`, the session on `target`: for a tool with `--mi`, and else for the terminal.
    pub async fn serve<Session: Future<Output = Result<u8>>>(
        &self,
        target: &str,
        options: &SessionOptions,
        debug: impl FnOnce(Option<SessionEnd>) -> Session,
    ) -> Result<u8> {
        if !self.mi {
            return debug(None).await;
        }
        let start = match Invocation::parse(&self.gdbs_options)? {
            Invocation::Debug(start) => start,
            Invocation::Pause { pid } => return pause::ask(target, pid).await.map(|()| status::SUCCESS),
            Invocation::Version => {
                std::io::stdout().write_all(VERSION.as_bytes()).context("cannot write the version")?;
                return Ok(status::SUCCESS);
            }
        };
        let hang_up = CancellationToken::new();
        let (gdb, session) = wire::open(start.version, hang_up.clone());
        let relay = Relay::new(gdb, start, target, Paths::new(options.files.sources.clone()))?;
        let (status, ()) = tokio::join!(debug(Some(session)), relay.run());
        // gdb takes the end of its input for `quit`.
        status.map(|status| if hang_up.is_cancelled() { status::SUCCESS } else { status })
    }
}
