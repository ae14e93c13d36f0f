//! The things that the soak breaks.

use std::fs;

use gdbside_tests::{Relay, Running, process};
use nix::sys::signal::Signal::{self, SIGHUP, SIGKILL, SIGSTOP, SIGTERM};
use nix::sys::signal::kill;
use nix::unistd::Pid;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Client(Signal),
    Gdb(Signal),
    Agent(Signal),
    /// Its first process, which is what `docker stop` and `docker kill` signal.
    Sidecar(Signal),
    CutLink,
    SilentLink,
}

pub const FAULTS: &[Fault] = &[
    Fault::Client(SIGKILL),
    Fault::Client(SIGHUP),
    Fault::Client(SIGSTOP),
    Fault::Gdb(SIGKILL),
    Fault::Gdb(SIGSTOP),
    Fault::Agent(SIGKILL),
    Fault::Agent(SIGSTOP),
    Fault::Sidecar(SIGKILL),
    Fault::Sidecar(SIGTERM),
    Fault::Sidecar(SIGSTOP),
    Fault::CutLink,
    Fault::SilentLink,
];

impl Fault {
    /// The host's pid of what it strikes, once that exists. `target` is the host's pid of the target.
    pub fn victim(self, client: &Running, target: i32) -> Option<i32> {
        match self {
            Self::Client(_) | Self::CutLink | Self::SilentLink => Some(client.pid()),
            Self::Gdb(_) => beside(target, "libexec/gdb\0").pop(),
            Self::Agent(_) | Self::Sidecar(_) => {
                let agents = agents(target);
                let is_first = |pid: &i32| parent(*pid).is_some_and(|parent| !agents.contains(&parent));
                let first = agents.iter().copied().find(is_first)?;
                let agent = agents.iter().copied().find(|&pid| parent(pid) == Some(first))?;
                Some(if matches!(self, Self::Agent(_)) { agent } else { first })
            }
        }
    }

    pub fn strike(self, client: &Running, link: &Relay, target: i32) {
        match self {
            Self::CutLink => link.cut(),
            Self::SilentLink => link.go_silent(),
            Self::Client(signal) | Self::Gdb(signal) | Self::Agent(signal) | Self::Sidecar(signal) => {
                // The command may be over by now.
                if let Some(victim) = self.victim(client, target) {
                    let _ = kill(Pid::from_raw(victim), signal);
                }
            }
        }
    }

    /// Whether the command is meant to carry on.
    pub fn is_survived(self) -> bool {
        matches!(self, Self::Gdb(SIGSTOP) | Self::Agent(SIGSTOP) | Self::Sidecar(SIGSTOP))
    }
}

pub fn agents(target: i32) -> Vec<i32> {
    // In a pod, the agent begins by taking in its toolkit.
    ["agent", "lodge"].iter().flat_map(|command| beside(target, &format!("libexec/gdbside\0{command}"))).collect()
}

/// The living processes in the target's pid namespace whose command line holds `text`.
fn beside(target: i32, text: &str) -> Vec<i32> {
    let namespace = |pid: i32| fs::read_link(format!("/proc/{pid}/ns/pid")).ok();
    let Some(targets) = namespace(target) else { return Vec::new() };
    let pids = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let matches = |pid: &i32| fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains(text));
    pids.filter(|&pid| namespace(pid).as_ref() == Some(&targets))
        .filter(matches)
        .filter(|&pid| process::is_alive(pid))
        .collect()
}

fn parent(pid: i32) -> Option<i32> {
    Some(procfs::process::Process::new(pid).ok()?.stat().ok()?.ppid)
}
