//! Whether the kernel lets us trace a process, and why not.
//!
//! Only trying tells: a setting such as Yama's has exceptions that cannot be read from outside.

use std::fs::{self, File};

use nix::errno::Errno;
use nix::sys::ptrace;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork};

use super::Process;
use crate::Problem;
use crate::protocol::Site;

/// Traces `pid` for an instant from a child that first calls `prepare`. The process is not stopped and sees nothing.
///
/// # Safety
/// `prepare` runs after a fork, so it may only make system calls: no allocation and no lock.
pub unsafe fn try_tracing_with(pid: i32, prepare: impl FnOnce() -> nix::Result<()>) -> nix::Result<()> {
    // SAFETY: the child makes system calls and exits, which also ends the tracing.
    match unsafe { fork() }? {
        ForkResult::Child => {
            let outcome = prepare().and_then(|()| ptrace::seize(Pid::from_raw(pid), ptrace::Options::empty()));
            // SAFETY: skips the parent's exit handlers.
            unsafe { libc::_exit(outcome.err().map_or(0, |error| error as i32)) }
        }
        ForkResult::Parent { child } => match waitpid(child, None)? {
            WaitStatus::Exited(_, 0) => Ok(()),
            WaitStatus::Exited(_, error) => Err(Errno::from_raw(error)),
            _ => Err(Errno::EPERM),
        },
    }
}

/// Like [`try_tracing_with`], with the powers that the agent has.
pub fn try_tracing(pid: i32) -> nix::Result<()> {
    // SAFETY: there is nothing to prepare.
    unsafe { try_tracing_with(pid, || Ok(())) }
}

/// Why tracing a process was refused.
#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    Gone,
    Traced(String),
    /// A tracer outside our pid namespace shows as `TracerPid` 0.
    TracedFromOutside,
    Yama(u8),
    /// The process has this AppArmor profile or SELinux label, and we have another.
    Label(String),
    Unknown,
}

impl Refusal {
    /// Call it after a refusal.
    pub fn of(process: &Process) -> Self {
        let Ok(status) = process.status() else { return Self::Gone };
        if status.tracerpid != 0 {
            let tracer = Process::read(status.tracerpid);
            return Self::Traced(tracer.map_or(format!("pid {}", status.tracerpid), |tracer| tracer.to_string()));
        }
        // Opening its memory takes every permission that tracing does.
        if File::open(format!("/proc/{}/mem", process.pid)).is_ok() {
            return Self::TracedFromOutside;
        }
        let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
        Self::by_policy(
            &read("/proc/sys/kernel/yama/ptrace_scope"),
            super::Capabilities::own().contains(super::Capabilities::SYS_PTRACE),
            &read(&format!("/proc/{}/attr/current", process.pid)),
            &read("/proc/self/attr/current"),
        )
    }

    fn by_policy(yama: &str, may_trace_all: bool, label: &str, own_label: &str) -> Self {
        let [label, own_label] = [label, own_label].map(|label| label.trim_end_matches(['\0', '\n']));
        match yama.trim().parse() {
            Ok(3) => Self::Yama(3),
            Ok(level @ 1..) if !may_trace_all => Self::Yama(level),
            _ if label != own_label && !label.is_empty() => Self::Label(label.into()),
            _ => Self::Unknown,
        }
    }

    pub fn problem(&self, site: &Site, process: &Process) -> Problem {
        let stop_tracer = "a process can have only one tracer; stop that one, then run this command again";
        let (cause, hint) = match self {
            Self::Gone => ("it has ended".into(), "start it, and try again".into()),
            Self::Traced(tracer) => (format!("{tracer} is already tracing it"), stop_tracer.into()),
            Self::TracedFromOutside => {
                ("a debugger or `strace` outside its pid namespace is already tracing it".into(), stop_tracer.into())
            }
            Self::Yama(3) => (
                "Yama forbids all tracing on its machine (kernel.yama.ptrace_scope is 3)".into(),
                "only a reboot with another value lifts that; debug it on another machine".into(),
            ),
            Self::Yama(level) => (
                format!("Yama forbids it without SYS_PTRACE (kernel.yama.ptrace_scope is {level})"),
                format!("{}; a program started by `gdbside run` allows its tracer at level 1", site.refusal_hint),
            ),
            Self::Label(label) => (
                format!("the kernel refused, and it runs under the security profile `{label}`"),
                site.refusal_hint.clone(),
            ),
            Self::Unknown => ("the kernel refused ptrace".into(), site.refusal_hint.clone()),
        };
        Problem::new(format!("cannot attach to {process} in {}: {cause}", site.description)).hint(hint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yama_is_blamed_only_where_it_applies() {
        assert_eq!(Refusal::by_policy("1\n", false, "", ""), Refusal::Yama(1));
        assert_eq!(Refusal::by_policy("2\n", true, "", ""), Refusal::Unknown);
        assert_eq!(Refusal::by_policy("3\n", true, "", ""), Refusal::Yama(3));
        assert_eq!(Refusal::by_policy("0\n", false, "", ""), Refusal::Unknown);
    }

    #[test]
    fn a_profile_or_label_that_differs_from_ours_is_named() {
        let selinux = "system_u:system_r:container_t:s0:c1,c2";
        let refusal = Refusal::by_policy("", true, &format!("{selinux}\0"), "system_u:system_r:container_t:s0:c3,c4\0");
        assert_eq!(refusal, Refusal::Label(selinux.into()));
        let refusal = Refusal::by_policy("1\n", true, "strict (enforce)\n", "docker-default (enforce)\n");
        assert_eq!(refusal, Refusal::Label("strict (enforce)".into()));
        assert_eq!(Refusal::by_policy("", true, "unconfined\n", "unconfined\n"), Refusal::Unknown);
    }
}
