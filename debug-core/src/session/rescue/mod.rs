//! Undoes what a debugger that died has left in the target: breakpoints, watchpoints and a stop.

mod journal;
mod stop;

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

pub use self::journal::{BREAKPOINT, Journal};
pub use self::stop::{Continued, interrupt};
use self::stop::{Waker, is_stopping};
use super::gdb::Gate;
use crate::agent::Client;
use crate::seccomp::{Listener, Reply};
use crate::target::{self, Tracee};

const TIME_TO_STOP: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Parties {
    debugger: i32,
    target: i32,
    /// False for a target that someone else had stopped.
    was_running: bool,
}

/// Sees to it that the end of a debugger, our child, leaves nothing in `target`, and then calls `on_end`.
pub fn oversee(
    client: &Arc<Client>,
    debugger: Pid,
    target: i32,
    journal: Arc<Journal>,
    on_end: impl FnOnce(ExitStatus) + Send + 'static,
) {
    let parties = Parties { debugger: debugger.as_raw(), target, was_running: !is_stopping(target) };
    journal.record_parties(parties);
    std::thread::spawn(move || on_end(wait(parties, &journal).expect("the debugger is our child")));
    let client = client.clone();
    std::thread::spawn(move || {
        client.guardian().wait_until_killed();
        // There is no time to ask gdb, and its death is repaired at once.
        let _ = kill(debugger, Signal::SIGKILL);
    });
}

/// For the guardian: takes the place of a dead agent, from the copy of its journal, and has gdb detach.
pub fn take_over(listener: Listener, copy: File, gate: &File, patience: Duration) {
    // A gdb that has only just started ends without its listener.
    let (journal, Some(parties)) = Journal::inherit(copy) else { return };
    let (journal, debugger) = (Arc::new(journal), Pid::from_raw(parties.debugger));
    let (following, watched, (done, ended)) = (journal.clone(), journal.clone(), mpsc::channel::<()>());
    std::thread::spawn(move || drop((wait(parties, &watched), done)));
    std::thread::spawn(move || {
        listener.serve(|call| {
            following.follow(call);
            Reply::Proceed
        })
    });
    let _continued = parties.was_running.then(|| Continued::in_any_case(parties.target));
    // SIGTERM can cut gdb short in the middle of a step, so the program is stopped first, and no command follows.
    Gate::Quit.write_to(gate);
    interrupt(debugger, parties.target);
    for (time, signal) in [(TIME_TO_STOP, Signal::SIGTERM), (patience, Signal::SIGKILL)] {
        if ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout) {
            let _ = kill(debugger, signal);
        }
    }
    let _ = ended.recv_timeout(patience);
    journal.restore_code();
}

/// Waits for gdb's end, as its tracer. A tracer sees even a killed process stop on its way out, while that still holds
/// its own tracees: the breakpoints are gone before any thread is let loose.
fn wait(Parties { debugger, target, was_running }: Parties, journal: &Journal) -> Option<ExitStatus> {
    let gdb = Pid::from_raw(debugger);
    let is_traced = ptrace::seize(gdb, ptrace::Options::PTRACE_O_TRACEEXIT).is_ok();
    let (mut held, mut _waker) = (Vec::new(), None);
    loop {
        let tracee = Tracee::wait(debugger).ok()?;
        if tracee.event() == Some(libc::PTRACE_EVENT_EXIT) {
            journal.restore_code();
            held = target::threads(target);
            held.retain(|&tid| target::is_traced_by(tid, debugger));
            _waker = (was_running && !held.is_empty()).then(|| Waker::arm(target));
            // No thread may run on from the middle of an instruction, or in a single step.
            for &tid in &held {
                // SAFETY: takes no pointer.
                unsafe { libc::syscall(libc::SYS_tgkill, target, tid, libc::SIGSTOP) };
            }
        }
        if tracee.has_ended() {
            if !is_traced {
                journal.restore_code();
            }
            if !held.is_empty() || !is_traced {
                journal.restore_threads(target);
            }
            return Some(ExitStatus::from_raw(tracee.status));
        }
        // A stopped gdb would keep the target stopped.
        match tracee.signal() {
            Some(libc::SIGSTOP | libc::SIGTSTP) => _ = ptrace::cont(gdb, None),
            // It was stopped before it could be seized.
            None if tracee.event() == Some(libc::PTRACE_EVENT_STOP) => _ = ptrace::cont(gdb, None),
            _ => tracee.resume(),
        }
    }
}
