//! The `docker` command, which sets up targets and observes them independently of the code under test.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::{cache, run};

/// An engine that speaks Docker's API. The default is the one at `$DOCKER_HOST`, or else at the usual socket.
#[derive(Clone, Default)]
pub struct Engine {
    host: Option<String>,
}

impl Engine {
    /// `host` is written as for `$DOCKER_HOST`.
    pub fn at(host: impl Into<String>) -> Self {
        Self { host: Some(host.into()) }
    }

    /// Where the default engine listens, which must be a Unix socket.
    pub(crate) fn default_socket() -> String {
        std::env::var("DOCKER_HOST").map_or("/var/run/docker.sock".into(), |host| host.replace("unix://", ""))
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("docker");
        // gdbside runs with an empty home, so the developer's context must not count here either.
        command.args(arguments).env("DOCKER_CONFIG", cache::root().join("no-docker-config"));
        command.env_remove("DOCKER_CONTEXT");
        self.select(&mut command);
        command
    }

    /// Runs a `docker` command that must succeed, and returns its trimmed stdout.
    #[track_caller]
    pub fn docker(&self, arguments: &[&str]) -> String {
        run(&mut self.command(arguments)).succeeds().stdout.trim().to_owned()
    }

    /// The full ids of the containers, running or not, that pass a `docker ps` filter.
    pub fn containers(&self, filter: &str) -> Vec<String> {
        self.docker(&["ps", "--all", "--quiet", "--no-trunc", "--filter", filter]).lines().map(String::from).collect()
    }

    pub(crate) fn select(&self, command: &mut Command) {
        command.envs(self.host.iter().map(|host| ("DOCKER_HOST", host)));
    }
}

/// [`Engine::docker`] on the default engine.
#[track_caller]
pub fn docker(arguments: &[&str]) -> String {
    Engine::default().docker(arguments)
}

/// A name for a container, a network or a project that no other running test has.
pub fn unique_name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("gdbside-test-{}-{:03}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}
