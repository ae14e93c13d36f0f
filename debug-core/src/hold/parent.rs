//! `su` and `runuser` answer a child's stop by stopping themselves, and then continue the child. All that they do
//! meanwhile is wait, so they are kept from looking for as long as the session lasts.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use nix::sys::ptrace;
use nix::unistd::Pid;

use crate::agent::Client;
use crate::target::{Process, Tracee};

/// Call it from the thread that traces both, before `child` is stopped.
pub fn keep_from_meddling(client: &Arc<Client>, child: &Process) -> Option<()> {
    let parent = Process::read(child.parent).ok().filter(|parent| ["su", "runuser"].contains(&parent.program()))?.pid;
    // The calling thread is about to end, so another takes over.
    ptrace::interrupt(Pid::from_raw(parent)).ok()?;
    let stopped = Tracee::wait(parent).ok()?;
    stopped.detach(stopped.signal());
    let (client, child, (held, is_held)) = (client.clone(), child.pid, mpsc::channel());
    std::thread::spawn(move || {
        let stopped = Tracee::stop(parent).ok()?;
        held.send(()).ok()?;
        while !client.is_finishing() && Process::read(child).is_ok() {
            std::thread::sleep(Duration::from_millis(10));
        }
        stopped.detach(stopped.signal());
        Some(())
    });
    is_held.recv().ok()
}
