//! The agent: runs beside the target, serves one request on stdin and stdout, and exits.
//!
//! Only the link is asynchronous. The work is done on plain threads, since ptrace belongs to the thread that attached.

mod client;
mod guardian;
mod memory;

use std::sync::Arc;

use nix::sys::stat::{Mode, umask};
use tokio::runtime::Handle;

pub use self::client::Client;
use self::guardian::Guardian;
use self::memory::Appetite;
use crate::protocol::{Request, Task};
use crate::{Context, Result, session};

/// Serves the client on stdin and stdout. Fails only where the client cannot be told.
///
/// The process must have one thread, until `start_runtime` is called.
pub fn serve(start_runtime: impl FnOnce() -> Handle) -> Result<()> {
    let guardian = Guardian::split_off().context("cannot start the agent under its guardian")?;
    // What the agent writes is read by a debugger that runs as the target's user.
    umask(Mode::from_bits_truncate(0o022));

    let (client, Request { site, task }) = Client::accept(&start_runtime(), guardian)?;
    let client = Arc::new(client);
    let appetite = if matches!(task, Task::Session(_)) { Appetite::DEBUGGER } else { Appetite::AGENT_ALONE };
    let outcome = memory::guard(&client, site, appetite, |site| match task {
        Task::Doctor(request) => crate::doctor::run(&client, &site, &request),
        Task::Serve(request) => session::serve::run(&client, &site, &request),
        Task::Session(request) => session::run(&client, site, request),
        Task::Catch(request) => crate::catch::run(&client, &site, &request),
        Task::Stacks(request) => crate::stacks::run(&client, &site, &request),
    });
    client.close(outcome);
    Ok(())
}
