//! How the debugger comes to see the target's files.

use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::{chdir, chroot, setsid};

use super::Powers;
use crate::protocol::{Placement, Site};
use crate::root::Root;
use crate::target::{Capabilities, Process};

/// Where a chrooted debugger has the agent's root open.
pub const AGENT_ROOT: RawFd = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// The target has the agent's own root.
    Shared,
    /// The debugger runs inside the target's root, and reaches its toolkit through [`AGENT_ROOT`].
    Chroot,
    /// The debugger stays outside. Its sysroot is a folder of links, which the agent makes as they are looked up.
    Mirror {
        /// Whether the target's scripts and `libthread_db` may be loaded.
        trusted: bool,
    },
}

impl View {
    pub fn choose(site: &Site, process: &Process, root: &Root, powers: &Powers) -> Self {
        let identity = |pid: &str| {
            let root = fs::metadata(format!("/proc/{pid}/root")).ok()?;
            Some((root.dev(), root.ino(), fs::read_link(format!("/proc/{pid}/ns/mnt")).ok()?))
        };
        // Inside the target's root even the loader and the C library would run what they find there.
        if powers.exceed_targets {
            return Self::Mirror { trusted: false };
        }
        if identity("self") == identity(&process.pid.to_string()) {
            return Self::Shared;
        }
        // This machine's files are more than a process in another root can reach.
        if site.placement == Placement::Host {
            return Self::Mirror { trusted: false };
        }
        let has_our_proc =
            root.read_link("/proc/self").is_ok_and(|own| own == Path::new(&std::process::id().to_string()));
        if has_our_proc && Capabilities::own().contains(Capabilities::SYS_CHROOT) {
            Self::Chroot
        } else {
            Self::Mirror { trusted: true }
        }
    }

    pub fn runs_targets_code(self) -> bool {
        self != Self::Mirror { trusted: false }
    }

    /// A path of the agent's, as the debugger must name it.
    pub fn agents(self, path: impl AsRef<Path>) -> PathBuf {
        match self {
            Self::Chroot => format!("/proc/self/fd/{AGENT_ROOT}{}", path.as_ref().display()).into(),
            Self::Shared | Self::Mirror { .. } => path.as_ref().into(),
        }
    }
}

/// The way into a view, for a debugger or its server.
#[derive(Clone, Copy)]
pub struct Entrance {
    pub view: View,
    /// The target.
    pub pid: i32,
    pub capabilities: Capabilities,
}

impl Entrance {
    /// A program that starts in the view with these capabilities alone, and is sent SIGTERM if the calling thread ends.
    pub fn command(self, program: impl AsRef<OsStr>) -> io::Result<Command> {
        let targets_root = CString::new(format!("/proc/{}/root", self.pid))?;
        let agents_root = (self.view == View::Chroot).then(|| File::open("/")).transpose()?;
        let enter = move || {
            setsid()?;
            if let Some(agents_root) = &agents_root {
                // SAFETY: takes no pointer, and nothing else in this process uses that number.
                Errno::result(unsafe { libc::dup2(agents_root.as_raw_fd(), AGENT_ROOT) })?;
                chroot(targets_root.as_c_str())?;
            }
            chdir(c"/")?;
            self.capabilities.keep_only()?;
            Ok(prctl::set_pdeathsig(Signal::SIGTERM)?)
        };
        let mut command = Command::new(program);
        // SAFETY: it makes nothing but system calls.
        unsafe { command.pre_exec(enter) };
        Ok(command)
    }
}
