//! Users and capabilities: how the agent takes on the target's, and what it leaves to a debugger.
//!
//! To the kernel, both belong to a thread. These calls change the calling thread, and those that it starts later.

use std::ops::{BitAnd, BitOr};

use nix::errno::Errno;
use nix::sys::prctl;
use procfs::process::Status;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities(u64);

/// `_LINUX_CAPABILITY_VERSION_3`, and the calling thread.
const HEADER: [u32; 2] = [0x2008_0522, 0];

impl Capabilities {
    pub const NONE: Self = Self(0);
    pub const DAC_OVERRIDE: Self = Self(1 << 1);
    pub const KILL: Self = Self(1 << 5);
    const SETGID: Self = Self(1 << 6);
    const SETUID: Self = Self(1 << 7);
    pub const SYS_CHROOT: Self = Self(1 << 18);
    pub const SYS_PTRACE: Self = Self(1 << 19);

    pub fn of(status: &Status) -> Self {
        Self(status.capprm)
    }

    pub fn own() -> Self {
        let (mut header, mut sets) = (HEADER, [[0u32; 3]; 2]);
        // SAFETY: version 3 fills two triples of effective, permitted and inheritable bits.
        unsafe { libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()) };
        Self(u64::from(sets[1][1]) << 32 | u64::from(sets[0][1]))
    }

    pub fn contains(self, other: Self) -> bool {
        self & other == other
    }

    fn set(self, inheritable: Self) -> nix::Result<()> {
        let half = |shift: u32| [self.0, self.0, inheritable.0].map(|bits| (bits >> shift) as u32);
        let (mut header, sets) = (HEADER, [half(0), half(32)]);
        // SAFETY: version 3 reads two such triples.
        Errno::result(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) }).map(drop)
    }

    /// Gives up all others for good, also across an exec and as root. Safe to call after a fork.
    pub fn keep_only(self) -> nix::Result<()> {
        self.set(self)?;
        for bit in (0..64).filter(|bit| self.0 >> bit & 1 == 1) {
            // SAFETY: takes no pointer.
            Errno::result(unsafe { libc::prctl(libc::PR_CAP_AMBIENT, libc::PR_CAP_AMBIENT_RAISE, bit, 0, 0) })?;
        }
        prctl::set_no_new_privs()
    }
}

impl BitAnd for Capabilities {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Capabilities {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Takes on the user and groups of a process and keeps our capabilities. Does nothing where we may not change user.
///
/// Without `SYS_PTRACE`, only a process's own user may look into it. A GPU is often open only to one of its groups.
pub fn become_user_of(status: &Status) -> nix::Result<()> {
    let own = Capabilities::own();
    if !own.contains(Capabilities::SETUID | Capabilities::SETGID) {
        return Ok(());
    }
    prctl::set_keepcaps(true)?;
    // glibc's wrappers repeat a change in every thread, and abort if one has lost the capability to an earlier change.
    // SAFETY: reads as many 32-bit groups as the list has.
    match Errno::result(unsafe { libc::syscall(libc::SYS_setgroups, status.groups.len(), status.groups.as_ptr()) }) {
        // A user namespace may forbid the call, or lack a group that the target inherited from outside.
        Ok(_) | Err(Errno::EPERM | Errno::EINVAL) => {}
        Err(error) => return Err(error),
    }
    for (call, id) in [(libc::SYS_setresgid, status.egid), (libc::SYS_setresuid, status.euid)] {
        // SAFETY: neither takes a pointer.
        Errno::result(unsafe { libc::syscall(call, id, id, id) })?;
    }
    own.set(Capabilities::NONE)
}
