//! The targets of the soak: a ticker on each runtime.

use std::net::SocketAddr;
use std::time::SystemTime;

use gdbside_tests::cluster::Namespace;
use gdbside_tests::fixtures::ticker_image;
use gdbside_tests::{Container, Engine, Gdbside, Image, Relay, Running, gdbside, unique_name, wait_for};
use serde_json::{Value, json};

use super::processes;
use crate::kubernetes::ticker_pod;

/// Starts a container with this command.
pub type Place = fn(&[&str]) -> Box<dyn Site>;

/// A container or a pod, which goes on drop.
pub trait Site {
    /// `words` start with the subcommand.
    fn attach(&self, words: &[&str], link: &Relay) -> Gdbside;

    /// As [`Self::attach`], for a command that starts another container like this one, under a name.
    fn launch(&mut self, words: &[&str], name: &str, link: &Relay) -> Gdbside;

    fn leftovers(&self) -> Vec<String>;

    fn exit_status(&self) -> Option<i64>;

    /// Whether the runtime kills all of a sidecar once the guardian has died.
    fn kills_orphans(&self) -> bool;
}

pub struct Subject {
    pub site: Box<dyn Site>,
    /// The host's pid of the ticker.
    pub pid: i32,
    /// The kernel shields a PID 1 from most signals, so a program below a shell is the harder case.
    pub is_pid_1: bool,
}

impl Subject {
    pub fn start(place: Place, is_pid_1: bool) -> Self {
        let mark = unique_name();
        let script = format!("/app/ticker 0 {mark}; exit");
        let site = place(&if is_pid_1 { ["/app/ticker", "0", &mark] } else { ["sh", "-c", &script] });
        let pid = wait_for("the ticker to tick", || processes::ticker(&mark).filter(|&pid| ticks(pid) > 0));
        Self { site, pid, is_pid_1 }
    }
}

/// Grows while the ticker runs.
pub fn ticks(pid: i32) -> u64 {
    procfs::process::Process::new(pid).and_then(|ticker| ticker.io()).map_or(0, |io| io.syscw)
}

struct InDocker {
    image: Image,
    container: Container,
    /// The container of the last launch, and a report of its id, which may be all that is left of it.
    launched: Option<(Container, Running)>,
}

pub fn in_docker(command: &[&str]) -> Box<dyn Site> {
    let image = ticker_image();
    Box::new(InDocker { container: Container::start(&image, &[], command), image, launched: None })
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

    fn kills_orphans(&self) -> bool {
        true
    }
}

struct InCluster {
    namespace: Namespace,
    kubeconfig: Value,
}

pub fn in_cluster(command: &[&str]) -> Box<dyn Site> {
    let (namespace, mut pod) = (Namespace::create(), ticker_pod());
    (pod["containers"][0]["command"], pod["restartPolicy"]) = (json!(command), json!("Never"));
    namespace.start_pod("api", pod);
    let kubeconfig = namespace.kubectl(&["config", "view", "--raw", "--output=json"]).parse().unwrap();
    Box::new(InCluster { namespace, kubeconfig })
}

impl InCluster {
    fn gdbside(&self, words: &[&str], link: &Relay) -> Gdbside {
        let mut kubeconfig = self.kubeconfig.clone();
        let cluster = &mut kubeconfig["clusters"][0]["cluster"];
        let server: SocketAddr = cluster["server"].as_str().unwrap().trim_start_matches("https://").parse().unwrap();
        cluster["server"] = format!("https://{}", link.port_to(server)).into();
        cluster["tls-server-name"] = server.ip().to_string().into();
        let command = self.namespace.gdbside(words).home_file("kubeconfig", kubeconfig.to_string());
        let path = command.home().join("kubeconfig");
        command.env("KUBECONFIG", path)
    }
}

impl Site for InCluster {
    fn attach(&self, words: &[&str], link: &Relay) -> Gdbside {
        self.gdbside(words, link).args(["pod/api"])
    }

    fn launch(&mut self, words: &[&str], name: &str, link: &Relay) -> Gdbside {
        self.gdbside(words, link).args(["--name", name, "pod/api"])
    }

    /// An ephemeral container cannot be removed. Ours holds nothing, and ends by itself when idle.
    fn leftovers(&self) -> Vec<String> {
        self.namespace.copies()
    }

    fn exit_status(&self) -> Option<i64> {
        self.namespace.get("pod/api")["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"].as_i64()
    }

    fn kills_orphans(&self) -> bool {
        false
    }
}
