//! The targets of the soak: a ticker on each runtime.

use gdbside_tests::fixtures::ticker_image;
use gdbside_tests::{Container, Gdbside, Relay, gdbside};

pub trait Subject {
    fn kind(&self) -> &'static str;

    /// The host's pid of the ticker.
    fn pid(&self) -> i32;

    /// A new link to the runtime, for one round to break.
    fn link(&self) -> Relay;

    fn gdbside(&self, command: &str, link: &Relay) -> Gdbside;

    fn has_leftovers(&self) -> bool;

    /// Grows while the ticker runs.
    fn ticks(&self) -> u64 {
        procfs::process::Process::new(self.pid()).and_then(|ticker| ticker.io()).map_or(0, |io| io.syscw)
    }
}

pub struct InDocker {
    container: Container,
    pid: i32,
    is_pid_1: bool,
}

impl InDocker {
    /// The kernel shields a PID 1 from most signals, so a program below a shell is the harder case.
    pub fn start(is_pid_1: bool) -> Self {
        let command: &[&str] = if is_pid_1 { &[] } else { &["sh", "-c", "/app/ticker; exit"] };
        let container = Container::start(&ticker_image(), &[], command).ready("tick 1\n");
        let first = container.pid();
        let pid = container.pids().into_iter().find(|&pid| (pid == first) == is_pid_1).expect("the ticker");
        container.id();
        Self { container, pid, is_pid_1 }
    }
}

impl Subject for InDocker {
    fn kind(&self) -> &'static str {
        if self.is_pid_1 { "PID 1 in Docker" } else { "under a shell in Docker" }
    }

    fn pid(&self) -> i32 {
        self.pid
    }

    fn link(&self) -> Relay {
        Relay::start()
    }

    fn gdbside(&self, command: &str, link: &Relay) -> Gdbside {
        gdbside(&[command, self.container.name()]).engine(&link.engine())
    }

    fn has_leftovers(&self) -> bool {
        !self.container.sidecars().is_empty()
    }
}
