//! A real one-node Kubernetes, which `tests/cluster.sh` starts on first use, and a namespace in it for each test.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::need::{self, Need};
use crate::{Gdbside, Image, ImageRecipe, Running, cache, docker, gdbside, repository, run, unique_name, wait_for};

static KUBECONFIG: LazyLock<PathBuf> = LazyLock::new(|| {
    Running::spawn(script().arg("up")).finish_within(std::time::Duration::from_secs(600)).succeeds();
    run(script().arg("kubeconfig")).succeeds().stdout.trim().into()
});

fn folder() -> PathBuf {
    std::env::var_os("GDBSIDE_CLUSTER_DIR").map_or("/var/tmp/gdbside-cluster".into(), PathBuf::from)
}

fn script() -> Command {
    Command::new(repository().join("tests/cluster.sh"))
}

pub(crate) fn need() -> Need {
    let is_possible = need::docker().is_met() && need::root().is_met() && folder().join("tools/bin/kubectl").exists();
    Need::new("root, Docker and `tests/cluster.sh install`", is_possible)
}

/// Adds what an ephemeral container needs, to a base with a shell.
pub fn with_tar(base: ImageRecipe) -> ImageRecipe {
    base.host_program("tar").host_program("mkdir").host_program("gzip")
}

/// Stands for the stock image, which this cluster cannot pull.
pub fn stock_image() -> String {
    static NAME: LazyLock<String> = LazyLock::new(|| load(&with_tar(Image::with_shell()).build()));
    NAME.clone()
}

/// Gives the node an image of Docker's, and returns its name.
pub fn load(image: &Image) -> String {
    let loaded = KUBECONFIG.with_file_name(format!("loaded-{}", image.name()));
    let _lock = cache::lock(&format!("load-{}", image.name()));
    if !loaded.exists() {
        let archive = tempfile::NamedTempFile::new().expect("create a file");
        docker(&["save", "--output", &archive.path().to_string_lossy(), image.name()]);
        run(script().arg("load").arg(archive.path())).succeeds();
        std::fs::write(loaded, "").expect("note that the image is loaded");
    }
    image.name().into()
}

/// The specification of a pod with one container, `app`.
pub fn pod_of(image: &Image) -> Value {
    json!({"terminationGracePeriodSeconds": 0, "containers": [{"name": "app", "image": load(image)}]})
}

/// It is deleted on drop.
pub struct Namespace {
    name: String,
}

impl Namespace {
    pub fn create() -> Self {
        Self::enforcing("privileged")
    }

    /// `level` is one of Pod Security's.
    pub fn enforcing(level: &str) -> Self {
        let namespace = Self { name: unique_name() };
        let labels = json!({"pod-security.kubernetes.io/enforce": level});
        namespace.apply(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace.name, "labels": labels}}),
        );
        wait_for("the namespace's account", || {
            run(&mut namespace.command(&["get", "sa", "default"])).status.success().then_some(())
        });
        namespace
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(folder().join("tools/bin/kubectl"));
        command
            .args(["--namespace", &self.name, "--cache-dir"])
            .arg(KUBECONFIG.with_file_name("cache"))
            .args(arguments);
        connect(&mut command);
        command
    }

    /// Runs a `kubectl` command that must succeed, and returns its trimmed stdout.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        run(&mut self.command(arguments)).succeeds().stdout.trim().into()
    }

    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        run(&mut self.command(&["get", what, "--output=json"])).succeeds().json()
    }

    #[track_caller]
    pub fn apply(&self, object: Value) {
        Running::spawn(&mut self.command(&["create", "--validate=false", "-f", "-"]))
            .send(object.to_string())
            .finish()
            .succeeds();
    }

    /// Creates a pod, labelled `app=NAME`, and does not wait for it.
    #[track_caller]
    pub fn add_pod(&self, name: &str, spec: Value) {
        self.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec}));
    }

    #[track_caller]
    pub fn start_pod(&self, name: &str, spec: Value) {
        self.add_pod(name, spec);
        self.wait_for_pods(&format!("app={name}"), 1);
    }

    /// Creates a workload of any kind, whose pods are labelled `app=NAME`.
    #[track_caller]
    pub fn add_workload(&self, kind: &str, name: &str, count: usize, mut pod: Value) {
        let labels = json!({"app": name});
        let (version, mut spec) = match kind {
            "Job" => ("batch/v1", json!({"parallelism": count})),
            "DaemonSet" => ("apps/v1", json!({"selector": {"matchLabels": labels}})),
            _ => ("apps/v1", json!({"replicas": count, "selector": {"matchLabels": labels}})),
        };
        pod["restartPolicy"] = if kind == "Job" { "Never" } else { "Always" }.into();
        spec["template"] = json!({"metadata": {"labels": labels}, "spec": pod});
        self.apply(json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}));
    }

    /// Waits until all containers of `count` pods run, and returns the pods' names.
    #[track_caller]
    pub fn wait_for_pods(&self, selector: &str, count: usize) -> Vec<String> {
        wait_for(&format!("{count} pods with {selector}"), || {
            let pods = run(&mut self.command(&["get", "pods", "-l", selector, "--output=json"])).json();
            let runs = |pod: &&Value| {
                pod["status"]["containerStatuses"]
                    .as_array()
                    .is_some_and(|all| all.iter().all(|one| one["state"]["running"].is_object()))
            };
            let names: Vec<_> = pods["items"]
                .as_array()?
                .iter()
                .filter(runs)
                .map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned())
                .collect();
            (names.len() == count).then_some(names)
        })
    }

    /// The pods that `gdbside run` made.
    pub fn copies(&self) -> Vec<String> {
        self.kubectl(&["get", "pods", "-l", "gdbside.role", "--output=name"]).lines().map(Into::into).collect()
    }

    /// `arguments` starts with the subcommand.
    pub fn gdbside(&self, arguments: &[&str]) -> Gdbside {
        self.gdbside_anywhere(&[arguments[0], "-n", &self.name]).args(&arguments[1..])
    }

    /// With the cluster's configuration, but no namespace.
    pub fn gdbside_anywhere(&self, arguments: &[&str]) -> Gdbside {
        let mut command = gdbside(arguments).env("GDBSIDE_CARRIER", stock_image());
        connect(command.command());
        command
    }

    /// Checks that the ticker in `container` logs on, and has never been restarted.
    #[track_caller]
    pub fn assert_runs_on(&self, pod: &str, container: &str) {
        let last = || self.kubectl(&["logs", pod, "-c", container, "--tail=1"]);
        for _ in 0..3 {
            let before = last();
            wait_for("the program to log on", || (last() != before).then_some(()));
        }
        let restarts = self.kubectl(&["get", "pod", pod, "-o", "jsonpath={.status.containerStatuses[*].restartCount}"]);
        assert!(restarts.split(' ').all(|count| count == "0"), "the pod was restarted: {restarts}");
    }
}

fn connect(command: &mut Command) {
    command.env("KUBECONFIG", &*KUBECONFIG).env_remove("HTTPS_PROXY").env_remove("https_proxy");
}

impl Drop for Namespace {
    fn drop(&mut self) {
        // Its controller would wait several seconds before it stops the pods.
        let _ = self.command(&["delete", "deploy,sts,ds,job,pods", "--all", "--wait=false"]).output();
        let _ = self.command(&["delete", "namespace", &self.name, "--wait=false"]).output();
    }
}
