//! What the host's `/proc` says of a process, in a container or not.

use std::os::unix::fs::FileExt;

use procfs::process::{MMPermissions, Process, Status};

use crate::cache::Key;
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

/// A digest of the code that the process has mapped from files. A breakpoint in it changes the digest.
pub fn code(pid: i32) -> String {
    let process = Process::new(pid).expect("find the process");
    let memory = process.mem().expect("open the process's memory");
    let maps = process.maps().expect("read the process's mappings").into_iter();
    let code = maps.filter(|map| map.inode != 0 && map.perms.contains(MMPermissions::EXECUTE));
    let digest = code.fold(Key::default(), |digest, map| {
        let mut bytes = vec![0; (map.address.1 - map.address.0) as usize];
        memory.read_exact_at(&mut bytes, map.address.0).expect("read the process's code");
        digest.with(bytes)
    });
    digest.finish()
}

/// The process's `/proc/PID/status`.
pub fn status(pid: i32) -> Status {
    Process::new(pid).and_then(|process| process.status()).expect("read the process's status")
}
