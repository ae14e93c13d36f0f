//! What `waitpid` says of a thread that the calling thread has seized.
//!
//! nix's wrappers fail on a real-time signal, and lose the status, so these are libc's.

use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

/// A thread in uninterruptible sleep may never stop.
const STOP_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub struct Tracee {
    pub tid: i32,
    pub status: i32,
}

impl Tracee {
    fn wait_with(tid: i32, flags: i32) -> nix::Result<Option<Self>> {
        let mut status = 0;
        // SAFETY: `status` is writable.
        let tid = Errno::result(unsafe { libc::waitpid(tid, &mut status, flags | libc::__WALL) })?;
        Ok((tid != 0).then_some(Self { tid, status }))
    }

    pub fn wait(tid: i32) -> nix::Result<Self> {
        loop {
            match Self::wait_with(tid, 0) {
                Ok(Some(tracee)) => return Ok(tracee),
                Ok(None) | Err(Errno::EINTR) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Gives up when a signal handler of ours runs.
    pub fn wait_for_any() -> nix::Result<Option<Self>> {
        Self::wait_with(-1, libc::__WNOTHREAD)
    }

    pub fn poll(tid: i32) -> Option<Self> {
        Self::wait_with(tid, libc::WNOHANG).ok()?
    }

    pub fn poll_any() -> Option<Self> {
        Self::wait_with(-1, libc::WNOHANG | libc::__WNOTHREAD).ok()?
    }

    /// Seizes a thread and waits until it has stopped, for a short while.
    pub fn stop(tid: i32) -> nix::Result<Self> {
        Self::stop_waiting(tid, |tid| {
            let deadline = Instant::now() + STOP_PATIENCE;
            while Instant::now() < deadline {
                match Self::wait_with(tid, libc::WNOHANG)? {
                    Some(tracee) => return Ok(tracee),
                    None => std::thread::sleep(Duration::from_micros(50)),
                }
            }
            Err(Errno::ETIMEDOUT)
        })
    }

    /// Like `stop`, but returns the moment that the thread has stopped, however long that takes.
    pub fn stop_patiently(tid: i32) -> nix::Result<Self> {
        Self::stop_waiting(tid, Self::wait)
    }

    fn stop_waiting(tid: i32, wait: fn(i32) -> nix::Result<Self>) -> nix::Result<Self> {
        ptrace::seize(Pid::from_raw(tid), Options::empty())?;
        // If this fails the thread is dying, and must still be waited for.
        let _ = ptrace::interrupt(Pid::from_raw(tid));
        Some(wait(tid)?).filter(|tracee| !tracee.has_ended()).ok_or(Errno::ESRCH)
    }

    pub fn has_ended(self) -> bool {
        !libc::WIFSTOPPED(self.status)
    }

    pub fn event(self) -> Option<i32> {
        (!self.has_ended() && self.status >> 16 != 0).then_some(self.status >> 16)
    }

    /// The signal that it was about to receive.
    pub fn signal(self) -> Option<i32> {
        (!self.has_ended() && self.event().is_none()).then(|| libc::WSTOPSIG(self.status))
    }

    fn request(self, request: libc::c_uint, signal: Option<i32>) {
        // SAFETY: these requests take no pointer. They fail only for a thread that has died.
        unsafe { libc::ptrace(request, self.tid, 0usize, signal.unwrap_or_default() as usize) };
    }

    /// Lets it do what it would have done untraced.
    pub fn resume(self) {
        match self.signal() {
            Some(signal) if super::is_fatal_only_untraced(self.tid, signal) => self.detach(Some(signal)),
            _ => self.pass_on(),
        }
    }

    /// Lets it go on with its signal, and stays its tracer.
    pub fn pass_on(self) {
        let is_job_control =
            self.event() == Some(libc::PTRACE_EVENT_STOP) && libc::WSTOPSIG(self.status) != libc::SIGTRAP;
        match self.signal() {
            _ if is_job_control => self.request(libc::PTRACE_LISTEN, None),
            signal => self.request(libc::PTRACE_CONT, signal),
        }
    }

    pub fn detach(self, signal: Option<i32>) {
        self.request(libc::PTRACE_DETACH, signal);
    }
}
