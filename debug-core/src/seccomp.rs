//! Holds chosen system calls of the debugger until the agent has answered them: `seccomp_unotify(2)`.
//!
//! This is a service to the debugger, and no sandbox: it may change its arguments after we have read them.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, seccomp_notif, sock_filter};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// A system call, and perhaps the value that the low half of one argument must have.
pub type Rule = (libc::c_long, Option<(u32, u32)>);

pub enum Reply {
    Proceed,
    /// The call succeeds without being made, and this is done once it has. Done sooner, it could signal the caller,
    /// whose call would then start again.
    Instead(Box<dyn FnOnce()>),
    Fail(Errno),
    /// The call returns a descriptor of this file.
    Open(File),
}

pub struct Call(seccomp_notif);

impl Call {
    pub fn tid(&self) -> i32 {
        self.0.pid as i32
    }

    pub fn number(&self) -> libc::c_long {
        self.0.data.nr.into()
    }

    pub fn argument(&self, index: usize) -> u64 {
        self.0.data.args[index]
    }

    /// Reads from where an argument points, until `buffer` is full or the mapping ends.
    pub fn read<'a>(&self, index: usize, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let length =
            File::open(format!("/proc/{}/mem", self.tid())).ok()?.read_at(buffer, self.argument(index)).ok()?;
        Some(&buffer[..length])
    }

    pub fn path(&self, index: usize) -> Option<PathBuf> {
        let mut buffer = [0; libc::PATH_MAX as usize];
        let path = std::ffi::CStr::from_bytes_until_nul(self.read(index, &mut buffer)?).ok()?;
        Some(OsStr::from_bytes(path.to_bytes()).into())
    }
}

pub struct Listener(OwnedFd);

impl From<OwnedFd> for Listener {
    fn from(descriptor: OwnedFd) -> Self {
        Self(descriptor)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Listener {
    /// From now on, calls that match a rule are held: those of this thread, and of every process that it starts.
    pub fn install(rules: &[Rule]) -> nix::Result<Self> {
        /// `SECCOMP_IOCTL_NOTIF_SET_FLAGS` with `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`
        const HAND_OVER_THE_CPU: (libc::c_ulong, usize) = (0x4008_2104, 1);
        let mut program = compile(rules);
        let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        nix::sys::prctl::set_no_new_privs()?;
        // SAFETY: the program outlives the call, which returns a new descriptor. The ioctl takes no pointer, and only
        // makes calls quicker where the kernel knows it.
        unsafe {
            let listener = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program);
            let listener = OwnedFd::from_raw_fd(Errno::result(listener)? as i32);
            libc::ioctl(listener.as_raw_fd(), HAND_OVER_THE_CPU.0, HAND_OVER_THE_CPU.1);
            Ok(Self(listener))
        }
    }

    /// Answers calls until no process is left to make one.
    pub fn serve(&self, mut answer: impl FnMut(&Call) -> Reply) {
        loop {
            let mut waiting = [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
            if poll(&mut waiting, PollTimeout::NONE).is_err() {
                continue;
            }
            if waiting[0].revents().is_none_or(|events| !events.contains(PollFlags::POLLIN)) {
                return;
            }
            // SAFETY: the structure is all integers, and the kernel wants it zeroed.
            let mut call = Call(unsafe { std::mem::zeroed() });
            // A signal may take the call back at any time; it is then made again.
            if self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call.0).is_ok() {
                self.reply(call.0.id, answer(&call));
            }
        }
    }

    fn reply(&self, id: u64, reply: Reply) {
        let mut response = libc::seccomp_notif_resp { id, val: 0, error: 0, flags: 0 };
        let mut substitute = None;
        match reply {
            Reply::Proceed => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Reply::Instead(action) => substitute = Some(action),
            Reply::Fail(error) => response.error = -(error as i32),
            Reply::Open(file) => {
                let (srcfd, newfd_flags) = (file.as_raw_fd() as u32, libc::O_CLOEXEC as u32);
                let mut gift = libc::seccomp_notif_addfd { id, flags: 0, srcfd, newfd: 0, newfd_flags };
                match self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut gift) {
                    Ok(descriptor) => response.val = descriptor.into(),
                    Err(error) => response.error = -(error as i32),
                }
            }
        }
        if let (Ok(_), Some(action)) = (self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response), substitute) {
            action();
        }
    }

    fn control<T>(&self, request: libc::c_ulong, argument: &mut T) -> nix::Result<i32> {
        // SAFETY: each caller above passes the structure of its request.
        Errno::result(unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) })
    }
}

fn compile(rules: &[Rule]) -> Vec<sock_filter> {
    const NUMBER: u32 = 0;
    const ARCHITECTURE: u32 = 4;
    const ARGUMENTS: u32 = 16;
    const X86_64: u32 = 0xc000_003e;
    let statement = |code: u32, k| sock_filter { code: code as u16, jt: 0, jf: 0, k };
    let load = |offset| statement(BPF_LD | BPF_W | BPF_ABS, offset);
    let unless_equal_skip = |k, jf| sock_filter { jf, ..statement(BPF_JMP | BPF_JEQ | BPF_K, k) };
    let hold = statement(BPF_RET | BPF_K, libc::SECCOMP_RET_USER_NOTIF);

    let mut checks = Vec::new();
    for &(number, condition) in rules {
        let rest = match condition {
            Some((index, value)) => vec![load(ARGUMENTS + 8 * index), unless_equal_skip(value, 1), hold],
            None => vec![hold],
        };
        checks.extend([load(NUMBER), unless_equal_skip(number as u32, rest.len() as u8)]);
        checks.extend(rest);
    }
    let start = [load(ARCHITECTURE), unless_equal_skip(X86_64, checks.len() as u8)];
    start.into_iter().chain(checks).chain([statement(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW)]).collect()
}
