//! Names a tracer that the agent cannot see from inside a container, where the engine runs on this machine.

use debug_core::target::{self, Process};

/// `pid` and `started` are the traced process's, as the agent knows it.
pub fn on_this_machine(pid: i32, started: u64) -> Option<Process> {
    let mut twins = target::all_pids().into_iter().filter(|&outer| target::started(outer) == started);
    twins.find_map(|outer| {
        let status = Process::read(outer).ok()?.status().ok()?;
        (status.nspid?.last() == Some(&pid)).then(|| Process::read(status.tracerpid).ok())?
    })
}
