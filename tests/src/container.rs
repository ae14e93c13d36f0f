//! A container that is removed on drop, with any sidecar that a failed test left beside it.

use std::sync::OnceLock;

use crate::wait::poll;
use crate::{Engine, Image, process, run, unique_name};

pub struct Container {
    engine: Engine,
    name: String,
    id: OnceLock<String>,
}

impl Container {
    /// `docker run --detach OPTIONS IMAGE COMMAND`, on the image's engine and with its mounts.
    #[track_caller]
    pub fn start(image: &Image, options: &[&str], command: &[&str]) -> Self {
        let container = Self::reserve(image.engine());
        let first = ["run", "--detach", "--name", container.name()];
        let id = container.engine.docker(&[&first, options, &image.run_arguments(), command].concat());
        container.id.get_or_init(|| id);
        container
    }

    /// A name alone, for a container that something else creates: `gdbside run --name NAME`.
    pub fn reserve(engine: &Engine) -> Self {
        Self { engine: engine.clone(), name: unique_name(), id: OnceLock::new() }
    }

    /// A container of the default engine that something else has made.
    pub fn adopt(name: &str) -> Self {
        Self { engine: Engine::default(), name: name.into(), id: OnceLock::new() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The full id. It is remembered, so that sidecars can be found after the container has gone.
    #[track_caller]
    pub fn id(&self) -> &str {
        self.id.get_or_init(|| self.inspect("{{.Id}}"))
    }

    #[track_caller]
    pub fn inspect(&self, format: &str) -> String {
        self.engine.docker(&["container", "inspect", "--format", format, &self.name])
    }

    pub fn exists(&self) -> bool {
        !self.engine.containers(&format!("name=^/?{}$", self.name)).is_empty()
    }

    /// The host's pid of the container's first process.
    #[track_caller]
    pub fn pid(&self) -> i32 {
        self.inspect("{{.State.Pid}}").parse().expect("a pid")
    }

    /// The host's pids of all the container's processes.
    #[track_caller]
    pub fn pids(&self) -> Vec<i32> {
        let table = run(&mut self.engine.command(&["top", &self.name, "-o", "pid"])).stdout;
        let pids: Vec<_> = table.lines().filter_map(|line| line.trim().parse().ok()).collect();
        // Podman's `top` does not answer Docker's client.
        if pids.is_empty() { vec![self.pid()] } else { pids }
    }

    /// Its stdout, and then its stderr.
    #[track_caller]
    pub fn logs(&self) -> String {
        let logs = run(&mut self.engine.command(&["logs", &self.name]));
        logs.succeeds();
        logs.stdout + &logs.stderr
    }

    /// Waits until the logs hold `text`, as the last step of starting: `Container::start(…).ready("tick")`.
    #[track_caller]
    pub fn ready(self, text: &str) -> Self {
        self.wait_for_log(text);
        self
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        let logged = || self.logs().contains(text);
        poll(|| (logged() || !self.is_running()).then_some(()));
        assert!(logged(), "expected {text:?} in the logs\n{}", self.describe());
    }

    pub fn is_running(&self) -> bool {
        self.inspect("{{.State.Running}}") == "true"
    }

    /// The ids of gdbside's containers beside this one.
    pub fn sidecars(&self) -> Vec<String> {
        self.engine.containers(&format!("label=gdbside.target={}", self.id()))
    }

    /// Waits until no sidecar is left and no process is traced or stopped, and checks that the container runs.
    #[track_caller]
    pub fn assert_released(&self) {
        self.assert_no_sidecar();
        assert!(self.is_running(), "expected the target to run on\n{}", self.describe());
        let pids = self.pids();
        let held = || pids.iter().any(|&pid| process::tracer(pid).is_some() || process::is_stopped(pid));
        assert!(poll(|| (!held()).then_some(())).is_some(), "the target is traced or stopped\n{}", self.describe());
    }

    /// [`Self::assert_released`], for a program that keeps logging: it must log several more lines. One that passes
    /// its breakpoints for each line so shows that none was left in it.
    #[track_caller]
    pub fn assert_runs_on(&self) {
        self.assert_released();
        let lines = || self.logs().lines().count();
        let goal = lines() + 3;
        poll(|| (lines() >= goal || !self.is_running()).then_some(()));
        assert!(lines() >= goal && self.is_running(), "expected the target to run on\n{}", self.describe());
    }

    /// Waits until the container and its sidecars are gone. Sidecars are checked if [`Self::id`] was read in time.
    #[track_caller]
    pub fn assert_removed(&self) {
        assert!(poll(|| (!self.exists()).then_some(())).is_some(), "a container was left\n{}", self.describe());
        if self.id.get().is_some() {
            self.assert_no_sidecar();
        }
    }

    #[track_caller]
    fn assert_no_sidecar(&self) {
        assert!(poll(|| self.sidecars().is_empty().then_some(())).is_some(), "sidecars left: {:?}", self.sidecars());
    }

    fn describe(&self) -> String {
        let logs = self.logs();
        let lines: Vec<&str> = logs.lines().collect();
        let last = lines[lines.len().saturating_sub(20)..].join("\n");
        format!("{}: {}\n--- last logs\n{last}\n---", self.name, self.inspect("{{json .State}}"))
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        // Nothing here may panic: this also runs while a failed test unwinds.
        let quietly = |arguments: &[&str]| {
            let output = self.engine.command(arguments).output();
            output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
        };
        let sidecars =
            self.id.get().map(|id| quietly(&["ps", "-aq", "--filter", &format!("label=gdbside.target={id}")]));
        let mut arguments = vec!["rm", "--force", "--volumes", &self.name];
        arguments.extend(sidecars.iter().flat_map(|ids| ids.lines()));
        quietly(&arguments);
    }
}
