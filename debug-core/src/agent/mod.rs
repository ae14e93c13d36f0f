//! The agent: runs beside the target, serves one request on stdin and stdout, and exits.
//!
//! Only the link is asynchronous. The work is done on plain threads, since ptrace belongs to the thread that attached.

mod client;

use std::sync::Arc;

use nix::sys::prctl;
use nix::sys::stat::{Mode, umask};
use tokio::runtime::Handle;

pub use self::client::Client;
use crate::protocol::{Request, Task};
use crate::{Context, Result, session};

/// Serves the client on stdin and stdout. Fails only where the client cannot be told.
pub fn serve(runtime: &Handle) -> Result<()> {
    // Orphans of ours would otherwise become zombie children of the target's PID 1.
    prctl::set_child_subreaper(true).context("cannot become a subreaper")?;
    // What the agent writes is read by a debugger that runs as the target's user.
    umask(Mode::from_bits_truncate(0o022));

    let (client, Request { site, task }) = Client::accept(runtime)?;
    let client = Arc::new(client);
    let outcome = match task {
        Task::Session(request) => session::run(&client, site, request),
        Task::Stacks(request) => crate::stacks::run(&client, &site, &request),
    };
    client.close(outcome);
    Ok(())
}
