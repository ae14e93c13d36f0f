//! Stops one thread in a way that it cannot block, handle or notice, and releases it on drop.
//!
//! The kernel takes ptrace requests only from the thread that attached, so `Stopped` is not `Send`. A tracer must not
//! attach to one thread while it holds another of the same process: if a third calls `exec`, the attach waits for the
//! exec, and the exec for the tracer to reap the thread that it holds.

use std::marker::PhantomData;

use libc::user_regs_struct;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::look::Call;
use crate::target::Tracee;

/// The kernel's own code for "run the call again, unless a signal handler runs first".
const ERESTARTNOHAND: i64 = 514;

pub struct Stopped {
    tracee: Tracee,
    not_send: PhantomData<*const ()>,
}

impl Stopped {
    /// Waits for as long as the thread is in uninterruptible sleep. The end of the caller's process ends that safely.
    pub fn seize(tid: i32) -> Result<Self, Errno> {
        Ok(Self { tracee: Tracee::stop_patiently(tid)?, not_send: PhantomData })
    }

    pub fn registers(&self) -> Result<user_regs_struct, Errno> {
        ptrace::getregs(Pid::from_raw(self.tracee.tid))
    }
}

/// A signal that came first is passed on, and a thread that a signal had stopped stays stopped. One that was killed
/// meanwhile is let go of when its tracer's thread ends.
impl Drop for Stopped {
    fn drop(&mut self) {
        restart_interrupted_call(Pid::from_raw(self.tracee.tid));
        self.tracee.detach(self.tracee.signal());
    }
}

/// Most calls carry on by themselves after a stop. This makes the others do so too, instead of failing with `EINTR`.
pub fn restart_interrupted_call(tid: Pid) {
    const CODE_SEGMENT_64: u64 = 0x33;
    if let Ok(registers) = ptrace::getregs(tid)
        && registers.cs == CODE_SEGMENT_64
        && registers.rax as i64 == -i64::from(libc::EINTR)
        && FAIL_AFTER_A_STOP.contains(&(registers.orig_rax as i64))
    {
        let _ = ptrace::setregs(tid, user_regs_struct { rax: -ERESTARTNOHAND as u64, ..registers });
    }
}

const SYS_IO_PGETEVENTS: i64 = 333;

/// Those of signal(7), where the socket calls fail only if the socket has a timeout. None has done anything when it
/// fails so.
#[rustfmt::skip]
const FAIL_AFTER_A_STOP: [i64; 24] = {
    use libc::*;
    [
        SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait, SYS_semop, SYS_semtimedop,
        SYS_io_getevents, SYS_IO_PGETEVENTS, SYS_io_uring_enter, SYS_accept, SYS_accept4, SYS_connect, SYS_read,
        SYS_readv, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg,
        SYS_sendmmsg, SYS_sendfile, SYS_splice,
    ]
};

/// Whether a thread asleep in this call could tell that it was stopped, even with the call restarted: a transfer that
/// is under way returns short, a timeout starts again, and a driver does as it likes.
pub fn would_notice(call: &Call) -> bool {
    let [_, _, third, fourth, ..] = call.arguments;
    match call.number {
        Some(libc::SYS_epoll_wait | libc::SYS_epoll_pwait) => fourth as i32 >= 0,
        Some(libc::SYS_epoll_pwait2 | libc::SYS_semtimedop) => fourth != 0,
        Some(libc::SYS_rt_sigtimedwait) => third != 0,
        Some(libc::SYS_recvfrom) => fourth as i32 & libc::MSG_WAITALL != 0,
        Some(libc::SYS_recvmsg) => third as i32 & libc::MSG_WAITALL != 0,
        Some(libc::SYS_read | libc::SYS_readv | libc::SYS_accept | libc::SYS_accept4 | libc::SYS_semop) | None => false,
        Some(number) => number == libc::SYS_ioctl || FAIL_AFTER_A_STOP.contains(&number),
    }
}
