//! The targets of the soak: a ticker on each runtime.

use gdbside_tests::cluster::Namespace;
use gdbside_tests::fixtures::ticker_image;
use gdbside_tests::{Container, Gdbside, Relay, gdbside, unique_name, wait_for};
use serde_json::json;

use super::fault::Fault;
use crate::kubernetes::ticker_pod;

pub trait Subject {
    fn kind(&self) -> &'static str;

    /// The host's pid of the ticker.
    fn pid(&self) -> i32;

    /// The cluster's link is not relayed. A killed or stopped client cuts or silences it instead.
    fn can_suffer(&self, fault: Fault) -> bool;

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

    fn can_suffer(&self, _: Fault) -> bool {
        true
    }

    fn gdbside(&self, command: &str, link: &Relay) -> Gdbside {
        gdbside(&[command, self.container.name()]).engine(&link.engine())
    }

    fn has_leftovers(&self) -> bool {
        !self.container.sidecars().is_empty()
    }
}

pub struct InCluster {
    namespace: Namespace,
    pid: i32,
}

impl InCluster {
    pub fn start() -> Self {
        let (namespace, mut pod, mark) = (Namespace::create(), ticker_pod(), unique_name());
        pod["containers"][0]["command"] = json!(["/app/ticker", "0", mark]);
        namespace.start_pod("api", pod);
        let pid = wait_for("the ticker to tick", || {
            let mut all = procfs::process::all_processes().ok()?.flatten();
            let ticker = all.find(|process| process.cmdline().is_ok_and(|words| words.contains(&mark)))?;
            (ticker.io().ok()?.syscw > 0 && ticker.stat().ok()?.num_threads == 3).then_some(ticker.pid)
        });
        Self { namespace, pid }
    }
}

impl Subject for InCluster {
    fn kind(&self) -> &'static str {
        "in a pod"
    }

    fn pid(&self) -> i32 {
        self.pid
    }

    fn can_suffer(&self, fault: Fault) -> bool {
        !matches!(fault, Fault::CutLink | Fault::SilentLink)
    }

    fn gdbside(&self, command: &str, _: &Relay) -> Gdbside {
        self.namespace.gdbside(&[command, "pod/api"])
    }

    /// An ephemeral container cannot be removed. Ours holds nothing, and ends by itself when idle.
    fn has_leftovers(&self) -> bool {
        !self.namespace.copies().is_empty()
    }
}
