//! Ends a program that `run` started, once no client is left to remove its container.

use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::target::Tracee;

/// `syscall`
const SYSTEM_CALL: i64 = 0x050f;
const KILLED: u64 = 128 + libc::SIGKILL as u64;

pub fn end_process(pid: i32) {
    let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
    // No signal from its own namespace kills PID 1, so it is made to exit.
    if pid == 1 {
        let _ = crate::target::threads(pid).into_iter().any(|tid| make_exit(tid).is_ok());
        let _ = kill(Pid::from_raw(pid), Signal::SIGCONT);
    }
}

fn make_exit(tid: i32) -> nix::Result<()> {
    Tracee::stop(tid)?;
    let tid = Pid::from_raw(tid);
    let mut registers = ptrace::getregs(tid)?;
    registers.rip &= !7;
    ptrace::write(tid, registers.rip as _, SYSTEM_CALL)?;
    // With no `orig_rax`, the kernel does not step back to restart the call that was interrupted.
    (registers.rax, registers.rdi, registers.orig_rax) = (libc::SYS_exit_group as u64, KILLED, u64::MAX);
    ptrace::setregs(tid, registers)?;
    ptrace::detach(tid, None)
}
