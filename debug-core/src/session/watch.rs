//! The system calls of gdb that the agent must see first, since gdb has no hook for them.
//!
//! | Call | Why |
//! |---|---|
//! | looking up a file | it may have to come from the client, or from the target's root |
//! | `kill` with SIGINT | the program could block or handle that, so it becomes a SIGSTOP that gdb swallows |
//! | writing one byte | that is a breakpoint, which must be taken out if gdb dies |
//! | resuming a thread | the sidecar dies with PID 1, so all that gdb has said must be sent before |

use std::sync::Arc;

use libc::{PTRACE_CONT, PTRACE_DETACH, PTRACE_SINGLESTEP, PTRACE_SYSCALL};
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::files::{Files, Lookup, Purpose};
use super::gdb::Relay;
use super::rescue::Journal;
use super::{Session, View};
use crate::protocol::{Ending, SessionEvent};
use crate::seccomp::{Call, Reply, Rule};
use crate::target;

pub fn rules(view: View) -> Vec<Rule> {
    let mut rules = vec![
        (libc::SYS_openat, None),
        (libc::SYS_access, None),
        (libc::SYS_stat, None),
        (libc::SYS_lstat, None),
        // With other flags this is `fstat`.
        (libc::SYS_newfstatat, Some((3, 0))),
        (libc::SYS_newfstatat, Some((3, libc::AT_SYMLINK_NOFOLLOW as u32))),
        (libc::SYS_kill, Some((1, libc::SIGINT as u32))),
        (libc::SYS_pwrite64, Some((2, 1))),
    ];
    let resumptions = [PTRACE_CONT, PTRACE_SINGLESTEP, PTRACE_SYSCALL, PTRACE_DETACH];
    rules.extend(resumptions.map(|request| (libc::SYS_ptrace, Some((0, request)))));
    if matches!(view, View::Mirror { .. }) {
        rules.push((libc::SYS_readlink, None));
    }
    rules
}

pub struct Watch {
    pub session: Arc<Session>,
    pub files: Files,
    pub relay: Arc<Relay>,
    pub journal: Arc<Journal>,
}

impl Watch {
    pub fn answer(&mut self, call: &Call) -> Reply {
        let mut look_up = |index, purpose| match call.path(index) {
            Some(path) => self.files.look_up(&Lookup { path: &path, purpose }),
            None => Reply::Proceed,
        };
        match call.number() {
            libc::SYS_openat if call.argument(2) as i32 & libc::O_ACCMODE != libc::O_RDONLY => {
                self.relay.expect_written_files();
                Reply::Proceed
            }
            libc::SYS_openat => look_up(1, Purpose::Open),
            libc::SYS_newfstatat if call.argument(3) as u32 == 0 => look_up(1, Purpose::Examine),
            libc::SYS_newfstatat => look_up(1, Purpose::ExamineLink),
            libc::SYS_lstat => look_up(0, Purpose::ExamineLink),
            libc::SYS_stat | libc::SYS_access => look_up(0, Purpose::Examine),
            libc::SYS_readlink => look_up(0, Purpose::ReadLink),
            libc::SYS_kill => self.interrupt(call),
            libc::SYS_pwrite64 => {
                self.journal.record_call(call);
                Reply::Proceed
            }
            _ if call.argument(0) as u32 != PTRACE_DETACH && !self.relay.may_resume() => Reply::Fail(Errno::EPERM),
            _ => {
                self.before_resuming(call.argument(0) as u32, call.argument(1) as i32, call.argument(3) as i32);
                Reply::Proceed
            }
        }
    }

    fn interrupt(&self, call: &Call) -> Reply {
        let pid = call.argument(0) as i32;
        // A `shell kill -INT` means what it says.
        if !target::is_traced_by(pid, call.tid()) {
            return Reply::Proceed;
        }
        Reply::Instead(Box::new(move || _ = kill(Pid::from_raw(pid), Signal::SIGSTOP)))
    }

    fn before_resuming(&self, request: u32, tid: i32, signal: i32) {
        let session = &self.session;
        let is_detach = request == PTRACE_DETACH;
        self.relay.catch_up(!is_detach || signal != 0);
        self.journal.record_resume(tid, request == PTRACE_SINGLESTEP);
        if is_detach {
            self.journal.forget(tid);
            // Only the end of the session is meant: gdb also detaches as it follows a fork, and when told to.
            if session.owns_program() && self.relay.is_quitting() && std::fs::exists(self.thread(tid)).unwrap_or(false)
            {
                let _ = kill(Pid::from_raw(session.process.pid), Signal::SIGSTOP);
            }
        } else if target::is_fatal_only_untraced(tid, signal) {
            self.relay.let_die(SessionEvent::Dying(Ending::Signalled(signal as u8)));
        }
    }

    fn thread(&self, tid: i32) -> String {
        format!("/proc/{}/task/{tid}", self.session.process.pid)
    }
}
