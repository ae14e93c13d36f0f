//! A Compose project in a folder of its own, which is taken down on drop.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Gdbside, Image, cache, docker, gdbside, run, unique_name, wait_until};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    /// Debian's `docker-compose`.
    V1,
    /// Needs `conda("compose-v2")`.
    V2,
}

impl Version {
    pub fn executable(self) -> PathBuf {
        match self {
            Self::V1 => "/usr/bin/docker-compose".into(),
            Self::V2 => cache::environment("compose-v2").join("bin/docker-compose"),
        }
    }
}

/// A service of this image that stops at once.
pub fn service_of(image: &Image) -> Value {
    json!({"image": image.name(), "stop_signal": "SIGKILL"})
}

pub struct Project {
    version: Version,
    name: String,
    parent: TempDir,
}

impl Project {
    /// An empty folder, whose name is the project's.
    pub fn empty(version: Version) -> Self {
        let project = Self { version, name: unique_name(), parent: tempfile::tempdir().expect("create a folder") };
        std::fs::create_dir(project.folder()).expect("create a folder");
        project
    }

    /// JSON is YAML too.
    pub fn of(version: Version, file: &Value) -> Self {
        let project = Self::empty(version);
        project.write("compose.yaml", file.to_string());
        project
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn folder(&self) -> PathBuf {
        self.parent.path().join(&self.name)
    }

    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.folder().join(path);
        std::fs::create_dir_all(path.parent().expect("in the folder")).expect("create a folder");
        std::fs::write(path, contents).expect("write a file");
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.version.executable());
        command.args(arguments).current_dir(self.folder()).env("DOCKER_CONFIG", cache::root().join("no-docker-config"));
        command
    }

    #[track_caller]
    pub fn compose(&self, arguments: &[&str]) -> String {
        run(&mut self.command(arguments)).succeeds().stdout.trim().into()
    }

    /// In the project's folder.
    pub fn gdbside(&self, arguments: &[&str]) -> Gdbside {
        gdbside(arguments).current_dir(self.folder()).env("GDBSIDE_COMPOSE", self.version.executable())
    }

    fn list(&self, what: &[&str], format: &str) -> Vec<String> {
        let filter = format!("label=com.docker.compose.project={}", self.name);
        let mut lines: Vec<_> =
            docker(&[what, &["--filter", &filter, "--format", format]].concat()).lines().map(String::from).collect();
        lines.sort();
        lines
    }

    /// The names of a service's running containers.
    pub fn containers(&self, service: &str) -> Vec<String> {
        self.list(&["ps", "--filter", &format!("label=com.docker.compose.service={service}")], "{{.Names}}")
    }

    /// Its containers with their states, its networks and its volumes.
    pub fn inventory(&self) -> Vec<String> {
        let containers = self.list(&["ps", "--all"], "{{.Names}} {{.ID}} {{.State}}");
        [containers, self.list(&["network", "ls"], "{{.Name}}"), self.list(&["volume", "ls"], "{{.Name}}")].concat()
    }

    #[track_caller]
    pub fn wait_for_log(&self, service: &str, text: &str) {
        let logs = |name: &String| docker(&["logs", name]).contains(text);
        wait_until(text, || self.containers(service).iter().all(logs));
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        // By label: the file may name the project otherwise, or be gone. Nothing here may panic.
        let script = r#"for kind in container network volume; do
            all=; [ $kind = container ] && all=--all; force=--force; [ $kind = network ] && force=
            docker $kind ls $all --quiet --filter "label=com.docker.compose.project=$1" | xargs -r docker $kind rm $force
        done"#;
        let _ = Command::new("sh").args(["-c", script, "sh", &self.name]).output();
    }
}
