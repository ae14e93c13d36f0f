//! The things that the soak breaks.

use gdbside_tests::{Relay, Running};
use nix::sys::signal::Signal::{self, SIGHUP, SIGKILL, SIGSTOP, SIGTERM};
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::command::Command;
use super::processes::{agents, beside, parent};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Client(Signal),
    /// Under `serve`, gdbserver.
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
    pub fn victim(self, client: &Running, target: Option<i32>) -> Option<i32> {
        match self {
            Self::Client(_) | Self::CutLink | Self::SilentLink => Some(client.pid()),
            // gdb forks as it starts.
            Self::Gdb(_) => {
                eldest(&[beside(target?, "libexec/gdb\0"), beside(target?, "libexec/gdbserver\0")].concat())
            }
            Self::Agent(_) | Self::Sidecar(_) => {
                let agents = agents(target?);
                let first = eldest(&agents)?;
                let agent = agents.iter().copied().find(|&pid| parent(pid) == Some(first))?;
                Some(if matches!(self, Self::Agent(_)) { agent } else { first })
            }
        }
    }

    /// False if the command was over by then.
    pub fn strike(self, client: &Running, link: &Relay, target: Option<i32>) -> bool {
        let Some(victim) = self.victim(client, target).filter(|&pid| gdbside_tests::process::is_alive(pid)) else {
            return false;
        };
        match self {
            Self::CutLink => link.cut(),
            Self::SilentLink => link.go_silent(),
            Self::Client(signal) | Self::Gdb(signal) | Self::Agent(signal) | Self::Sidecar(signal) => {
                let _ = kill(Pid::from_raw(victim), signal);
            }
        }
        true
    }

    /// Whether the command is meant to carry on.
    pub fn is_survived_by(self, command: &Command) -> bool {
        // In a pod the agent outlives its guardian, which only a debugger needs.
        matches!(self, Self::Gdb(SIGSTOP) | Self::Agent(SIGSTOP) | Self::Sidecar(SIGSTOP))
            || self == Self::Sidecar(SIGKILL) && !command.has_debugger()
    }

    /// The agent answers the death of its guardian by killing the debugger.
    pub fn kills_debugger(self) -> bool {
        matches!(self, Self::Gdb(SIGKILL) | Self::Sidecar(SIGKILL))
    }
}

fn eldest(family: &[i32]) -> Option<i32> {
    family.iter().copied().find(|&pid| parent(pid).is_some_and(|parent| !family.contains(&parent)))
}
