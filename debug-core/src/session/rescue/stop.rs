//! The stops that a session causes. It ends those, and no other.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::{Stat, Status};

use crate::protocol::Start;
use crate::target::{self, Process};

/// Stops a debugger's target with a signal that it cannot block and that gdb swallows. False if it was not running.
pub fn interrupt(debugger: Pid, pid: i32) -> bool {
    let is_running = |tid: &i32| {
        let stat = target::parse_proc::<Stat>(format!("/proc/{pid}/task/{tid}/stat"));
        stat.is_ok_and(|stat| !"tTZX".contains(stat.state))
    };
    target::is_traced_by(pid, debugger.as_raw())
        && target::threads(pid).iter().any(is_running)
        && kill(Pid::from_raw(pid), Signal::SIGSTOP).is_ok()
}

/// Has the kernel send a process SIGCONT when this is dropped, or when we are killed before that.
///
/// A look at `/proc` could not replace it: a stopped thread that is let go shows as running until it has stopped again.
pub struct Waker {
    _pipe: [OwnedFd; 2],
}

impl Waker {
    pub fn arm(pid: i32) -> io::Result<Self> {
        const F_SETSIG: i32 = 10;
        let (reader, writer) = io::pipe()?;
        let ends = [OwnedFd::from(reader), writer.into()];
        // The end that is closed first raises the other's signal.
        for end in &ends {
            for (command, value) in [(libc::F_SETOWN, pid), (F_SETSIG, libc::SIGCONT), (libc::F_SETFL, libc::O_ASYNC)] {
                // SAFETY: these commands take no pointer.
                Errno::result(unsafe { libc::fcntl(end.as_raw_fd(), command, value) })?;
            }
        }
        Ok(Self { _pipe: ends })
    }
}

/// Ends a stop that the session left, when dropped. A process that someone else had stopped stays so.
#[derive(Default)]
pub struct Continued(Option<i32>);

impl Continued {
    pub fn in_any_case(pid: i32) -> Self {
        Self(Some(pid))
    }

    pub fn on_drop(process: &Process, start: &Start) -> Self {
        let must_run = match start {
            Start::Attach => !is_stopping(process.pid),
            Start::Held { keep, .. } => *keep,
            Start::Captured { .. } => false,
        };
        Self(must_run.then_some(process.pid))
    }
}

impl Drop for Continued {
    fn drop(&mut self) {
        // A program can see a SIGCONT, so it gets none without need.
        if let Some(pid) = self.0.filter(|&pid| is_stopping(pid)) {
            let _ = kill(Pid::from_raw(pid), Signal::SIGCONT);
        }
    }
}

pub fn is_stopping(pid: i32) -> bool {
    let thread_is_stopping = |tid: &i32| {
        target::parse_proc::<Status>(format!("/proc/{pid}/task/{tid}/status")).is_ok_and(|status| {
            status.state.starts_with('T') || (status.sigpnd | status.shdpnd) >> (libc::SIGSTOP - 1) & 1 == 1
        })
    };
    // A thread that has just taken the signal shows neither, but the first one is stopped by the end of the round.
    target::threads(pid).iter().chain([&pid]).any(thread_is_stopping)
}

#[cfg(test)]
mod tests {
    use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};

    use super::*;

    #[test]
    fn a_waker_ends_a_stop_whichever_end_is_closed_first() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let pid = Pid::from_raw(child.id() as i32);
        for is_reversed in [false, true] {
            let mut waker = Waker::arm(pid.as_raw()).unwrap();
            kill(pid, Signal::SIGSTOP).unwrap();
            assert_eq!(waitpid(pid, Some(WaitPidFlag::WUNTRACED)), Ok(WaitStatus::Stopped(pid, Signal::SIGSTOP)));
            waker._pipe.rotate_left(is_reversed.into());
            drop(waker);
            assert_eq!(waitpid(pid, Some(WaitPidFlag::WCONTINUED)), Ok(WaitStatus::Continued(pid)));
        }
        child.kill().and_then(|()| child.wait()).unwrap();
    }
}
