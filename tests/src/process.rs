//! What the host's `/proc` says of a process, in a container or not.

use procfs::process::{Process, Status};

use crate::wait::poll;

fn threads(pid: i32) -> Vec<Status> {
    let tasks = Process::new(pid).and_then(|process| process.tasks()).into_iter().flatten();
    tasks.filter_map(|task| task.ok()?.status().ok()).collect()
}

pub fn is_alive(pid: i32) -> bool {
    threads(pid).iter().any(|thread| !thread.state.starts_with(['Z', 'X']))
}

pub fn is_stopped(pid: i32) -> bool {
    threads(pid).iter().any(|thread| thread.state.starts_with(['t', 'T']))
}

/// The thread that traces any of the process's threads. In a session that is the debugger.
pub fn tracer(pid: i32) -> Option<i32> {
    threads(pid).iter().map(|thread| thread.tracerpid).find(|&tracer| tracer != 0)
}

/// Waits until no thread of the process is traced or stopped, and checks that it lives.
#[track_caller]
pub fn assert_released(pid: i32) {
    let released = poll(|| (tracer(pid).is_none() && !is_stopped(pid)).then_some(()));
    assert!(released.is_some(), "process {pid}: stopped is {}, its tracer {:?}", is_stopped(pid), tracer(pid));
    assert!(is_alive(pid), "process {pid} has died");
}
