//! The agent runs as the child of a small guardian, so that no single signal takes away all who answer for the target.
//!
//! If the agent is killed, gdb's held system calls and its terminal would die with it. The guardian keeps them alive,
//! and has gdb detach. If the guardian is killed, the engine is about to kill the whole
//! sidecar, and the agent uses the moment that is left.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::{SigEvent, SigSet, SigevNotify, Signal, kill};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, wait, waitpid};
use nix::unistd::{ForkResult, Pid, dup2_stdin, dup2_stdout, fork};

use crate::session::{serve, take_over};

/// The signals that ask the agent to let go of the target and finish.
pub const ENDINGS: [Signal; 4] = [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT];

const DETACH_PATIENCE: Duration = Duration::from_secs(5);
const MAX_DESCRIPTORS: usize = 8;
const NO_PROGRAM: i32 = 0;

pub struct Guardian {
    socket: UnixStream,
}

impl Guardian {
    /// Returns only in the agent. Call it while the process has one thread.
    pub(super) fn split_off() -> io::Result<Self> {
        let (guardians, agents) = UnixStream::pair()?;
        let awaited: SigSet = ENDINGS.into_iter().chain([Signal::SIGCHLD, Signal::SIGCONT]).collect();
        awaited.thread_block()?;
        // Orphans of ours would otherwise become zombie children of the target's PID 1.
        prctl::set_child_subreaper(true)?;
        // SAFETY: there is no other thread that could hold a lock.
        let ForkResult::Parent { child } = (unsafe { fork() })? else {
            awaited.thread_unblock()?;
            return Ok(Self { socket: agents });
        };
        drop(agents);
        let _ = keep_awake();
        // The stream must end with the agent.
        let (nothing, _) = io::pipe()?;
        dup2_stdin(&nothing).and_then(|()| dup2_stdout(&nothing))?;
        let status = watch_over(child, &awaited)?;
        see_debugger_out(&guardians, status != 0);
        crate::session::remove_workspaces_of(child.as_raw());
        std::process::exit(status)
    }

    /// Leaves a debugger's seccomp listener, journal, gate and outputs with the guardian. They wait in the socket.
    pub fn entrust(
        &self,
        listener: BorrowedFd,
        [journal, gate]: [&File; 2],
        outputs: &[BorrowedFd],
    ) -> nix::Result<()> {
        self.send(NO_PROGRAM, &[&[listener, journal.as_fd(), gate.as_fd()], outputs].concat())
    }

    /// The same for the gdbserver of `program`, with its input and a file of what it must be told in the end.
    pub fn entrust_server(&self, program: i32, input: BorrowedFd, farewell: &File, outputs: &[BorrowedFd]) {
        let _ = self.send(program, &[&[input, farewell.as_fd()], outputs].concat());
    }

    fn send(&self, program: i32, descriptors: &[BorrowedFd]) -> nix::Result<()> {
        let descriptors: Vec<_> = descriptors.iter().map(BorrowedFd::as_raw_fd).collect();
        let (data, rights) = (program.to_ne_bytes(), [ControlMessage::ScmRights(&descriptors)]);
        sendmsg::<()>(self.socket.as_raw_fd(), &[IoSlice::new(&data)], &rights, MsgFlags::MSG_NOSIGNAL, None).map(drop)
    }

    pub fn wait_until_killed(&self) {
        let _ = (&self.socket).read_to_end(&mut Vec::new());
    }
}

/// Has the kernel send us SIGCONT each second. A guardian that someone has stopped would keep the sidecar for ever.
fn keep_awake() -> nix::Result<()> {
    let mut event = SigEvent::new(SigevNotify::SigevSignal { signal: Signal::SIGCONT, si_value: 0 }).sigevent();
    let (mut timer, second) = (std::ptr::null_mut(), libc::timespec { tv_sec: 1, tv_nsec: 0 });
    let schedule = libc::itimerspec { it_interval: second, it_value: second };
    // SAFETY: each pointer is to a local of the right type, or null where that is allowed.
    unsafe {
        Errno::result(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer))?;
        Errno::result(libc::timer_settime(timer, 0, &schedule, std::ptr::null_mut())).map(drop)
    }
}

/// Passes signals on, and never lets the agent stay stopped. Returns its exit status.
fn watch_over(agent: Pid, awaited: &SigSet) -> nix::Result<i32> {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED))? {
            WaitStatus::Exited(pid, status) if pid == agent => return Ok(status),
            WaitStatus::Signaled(pid, signal, _) if pid == agent => return Ok(128 + signal as i32),
            WaitStatus::Stopped(pid, _) => _ = kill(pid, Signal::SIGCONT),
            WaitStatus::StillAlive => match awaited.wait()? {
                Signal::SIGCHLD | Signal::SIGCONT => {}
                signal => _ = kill(agent, signal),
            },
            _ => {}
        }
    }
}

fn see_debugger_out(socket: &UnixStream, may_be_alive: bool) {
    let (program, entrusted) = if may_be_alive { receive(socket).unwrap_or_default() } else { Default::default() };
    let mut entrusted = entrusted.into_iter();
    let Some((first, file)) = entrusted.next().zip(entrusted.next().map(File::from)) else { return };
    let gate = (program == NO_PROGRAM).then(|| entrusted.next().map(File::from)).flatten();
    for output in entrusted {
        std::thread::spawn(move || io::copy(&mut File::from(output), &mut io::sink()));
    }
    let _continued = if let Some(gate) = gate {
        take_over(first.into(), file, &gate, DETACH_PATIENCE);
        None
    } else {
        Some(serve::dismiss_orphan(program, first.into(), file))
    };
    let (done, all_gone) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || {
        while wait().is_ok() {}
        drop(done);
    });
    let _ = all_gone.recv_timeout(DETACH_PATIENCE);
}

fn receive(socket: &UnixStream) -> nix::Result<(i32, Vec<OwnedFd>)> {
    let (mut program, mut space) = ([0; 4], nix::cmsg_space!([i32; MAX_DESCRIPTORS]));
    let mut data = [IoSliceMut::new(&mut program)];
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut data, Some(&mut space), MsgFlags::MSG_DONTWAIT)?;
    let Some(ControlMessageOwned::ScmRights(descriptors)) = message.cmsgs()?.next() else {
        return Ok(Default::default());
    };
    // SAFETY: the kernel has just made these descriptors for this process.
    let descriptors = descriptors.into_iter().map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) }).collect();
    Ok((i32::from_ne_bytes(program), descriptors))
}
