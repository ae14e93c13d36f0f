//! The targets of the soak: a ticker on each runtime.

use std::time::SystemTime;

use gdbside_tests::cluster::Namespace;
use gdbside_tests::fixtures::ticker_image;
use gdbside_tests::{Container, Engine, Gdbside, Image, Relay, Running, gdbside, unique_name, wait_for};
use serde_json::json;

use super::fault::Fault;
use super::processes;
use crate::kubernetes::ticker_pod;

pub trait Place: Sync {
    fn start(&self, command: &[&str]) -> Box<dyn Site>;

    fn can_suffer(&self, fault: Fault) -> bool;
}

/// A container or a pod, which goes on drop.
pub trait Site {
    /// `words` start with the subcommand.
    fn attach(&self, words: &[&str], link: &Relay) -> Gdbside;

    /// As [`Self::attach`], for a command that starts another container like this one, under a name.
    fn launch(&mut self, words: &[&str], name: &str, link: &Relay) -> Gdbside;

    fn leftovers(&self) -> Vec<String>;

    fn exit_status(&self) -> Option<i64>;
}

pub struct Subject {
    pub site: Box<dyn Site>,
    /// The host's pid of the ticker.
    pub pid: i32,
    /// The kernel shields a PID 1 from most signals, so a program below a shell is the harder case.
    pub is_pid_1: bool,
}

impl Subject {
    pub fn start(place: &dyn Place, is_pid_1: bool) -> Self {
        let mark = unique_name();
        let script = format!("/app/ticker 0 {mark}; exit");
        let site = place.start(&if is_pid_1 { ["/app/ticker", "0", &mark] } else { ["sh", "-c", &script] });
        let pid = wait_for("the ticker to tick", || processes::ticker(&mark).filter(|&pid| ticks(pid) > 0));
        Self { site, pid, is_pid_1 }
    }
}

/// Grows while the ticker runs.
pub fn ticks(pid: i32) -> u64 {
    procfs::process::Process::new(pid).and_then(|ticker| ticker.io()).map_or(0, |io| io.syscw)
}

pub struct Docker;

struct InDocker {
    image: Image,
    container: Container,
    /// The container of the last launch, and a report of its id, which may be all that is left of it.
    launched: Option<(Container, Running)>,
}

impl Place for Docker {
    fn start(&self, command: &[&str]) -> Box<dyn Site> {
        let image = ticker_image();
        Box::new(InDocker { container: Container::start(&image, &[], command), image, launched: None })
    }

    fn can_suffer(&self, _: Fault) -> bool {
        true
    }
}

impl Site for InDocker {
    fn attach(&self, words: &[&str], link: &Relay) -> Gdbside {
        gdbside(words).args([self.container.name()]).engine(&link.engine())
    }

    fn launch(&mut self, words: &[&str], name: &str, link: &Relay) -> Gdbside {
        let (now, filter) = (SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs(), format!("container={name}"));
        let mut events = Engine::default().command(&["events", "--filter", "event=create", "--filter", &filter]);
        events.args(["--format", "{{.Actor.ID}}", "--since", &now.to_string()]);
        self.launched = Some((Container::adopt(name), Running::spawn(&mut events)));
        gdbside(words).args(["--name", name, self.image.name()]).engine(&link.engine())
    }

    fn leftovers(&self) -> Vec<String> {
        let mut found = self.container.sidecars();
        for id in self.launched.iter().flat_map(|(_, created)| created.stdout().lines().next().map(String::from)) {
            let filters = [format!("id={id}"), format!("label=gdbside.target={id}")];
            found.extend(filters.iter().flat_map(|filter| Engine::default().containers(filter)));
        }
        found
    }

    fn exit_status(&self) -> Option<i64> {
        (!self.container.is_running()).then(|| self.container.inspect("{{.State.ExitCode}}").parse().unwrap())
    }
}

pub struct Cluster;

impl Place for Cluster {
    fn start(&self, command: &[&str]) -> Box<dyn Site> {
        let (namespace, mut pod) = (Namespace::create(), ticker_pod());
        (pod["containers"][0]["command"], pod["restartPolicy"]) = (json!(command), json!("Never"));
        namespace.start_pod("api", pod);
        Box::new(namespace)
    }

    /// The cluster's link is not relayed. A killed or stopped client cuts or silences it instead.
    fn can_suffer(&self, fault: Fault) -> bool {
        !matches!(fault, Fault::CutLink | Fault::SilentLink)
    }
}

impl Site for Namespace {
    fn attach(&self, words: &[&str], _: &Relay) -> Gdbside {
        self.gdbside(words).args(["pod/api"])
    }

    fn launch(&mut self, words: &[&str], name: &str, _: &Relay) -> Gdbside {
        self.gdbside(words).args(["--name", name, "pod/api"])
    }

    /// An ephemeral container cannot be removed. Ours holds nothing, and ends by itself when idle.
    fn leftovers(&self) -> Vec<String> {
        self.copies()
    }

    fn exit_status(&self) -> Option<i64> {
        self.get("pod/api")["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"].as_i64()
    }
}
