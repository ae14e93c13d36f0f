//! Sets up what a command of the manual names. Engines are shared, so most names are replaced by unique ones.

use std::any::Any;
use std::cell::LazyCell;
use std::path::Path;
use std::process::Command;

use gdbside_tests::cluster::{Namespace, pod_of, with_tar};
use gdbside_tests::compose::{Project, Version, service_of};
use gdbside_tests::{Container, Daemon, Gdbside, Image, Program, Running, gdbside};
use serde_json::json;
use tempfile::TempDir;

use super::pages::Line;

pub fn is_for_cluster(line: &Line) -> bool {
    line.words.iter().any(|word| ["pod/", "job/", "deploy/"].iter().any(|kind| word.starts_with(kind)))
}

fn program() -> Program {
    Program::fixture("manual/main.c").named("server")
}

fn image() -> Image {
    let files = with_tar(Image::with_shell()).app(program().build()).symlink("/app/program", "server");
    files.change(r#"CMD ["/app/server"]"#).build()
}

/// What lasts for one block.
pub struct Stage {
    folder: TempDir,
    /// `clean` would take the toolkits of other tests.
    own_engine: LazyCell<Daemon>,
}

/// A command that is ready to run, with the things that it names.
pub struct Scene {
    pub command: Gdbside,
    _props: Vec<Box<dyn Any>>,
}

impl Stage {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), own_engine: LazyCell::new(Daemon::remapping_docker) }
    }

    pub fn set(&self, line: &Line) -> Scene {
        let (mut props, namespace) = (Vec::<Box<dyn Any>>::new(), is_for_cluster(line).then(Namespace::create));
        let mut command = match (&*line.words[0], &namespace) {
            ("gdbside", Some(namespace)) if line.has("-n") => namespace.gdbside_anywhere(&[&line.words[1]]),
            ("gdbside", Some(namespace)) => namespace.gdbside(&[&line.words[1]]),
            ("gdbside", None) if line.has("clean") => gdbside(&["clean"]).engine(&self.own_engine.engine()),
            ("gdbside", None) => gdbside(&[&line.words[1]]),
            (other, _) => Gdbside::new(Path::new(other), &[&line.words[1]]),
        };
        // What `catch` watches has to crash.
        let variable = if line.has("catch") { "N" } else { "CALM" };
        for [before, word] in line.words[1..].array_windows() {
            let stand_in = match (&**before, &**word, word.split_once('/'), &namespace) {
                ("-n", .., Some(namespace)) => namespace.name().into(),
                ("--process", ..) => "1".into(),
                ("--source", ..) => ".".into(),
                (_, "$@", ..) => "--interpreter=mi".into(),
                (_, "IMAGE" | "shop:dev" | "solver:dev", ..) => image().name().into(),
                (_, "api" | "node-0" | "node-1", ..) => {
                    let container = Container::start(&image(), &["-e", &format!("{variable}=1")], &[]).ready("request");
                    let name = container.name().into();
                    props.push(Box::new(container));
                    name
                }
                (_, _, Some(("pid", _)), _) => {
                    let mut process = Running::spawn(&mut Command::new(program().build()));
                    let name = format!("pid/{}", process.expect("request").pid());
                    props.push(Box::new(process));
                    name
                }
                (_, _, Some(("compose", _)), _) => {
                    let project = project(!line.has("run"));
                    command = command.env("COMPOSE_FILE", project.folder().join("compose.yaml"));
                    command = command.env("GDBSIDE_COMPOSE", Version::V2.executable());
                    props.push(Box::new(project));
                    word.clone()
                }
                (_, _, Some((kind @ ("pod" | "job" | "deploy"), name)), Some(namespace)) => {
                    start_pods(namespace, kind, name, variable);
                    word.clone()
                }
                _ => {
                    if word.ends_with(".bundle") && before != "-o" {
                        self.provide_bundle(word);
                    }
                    word.clone()
                }
            };
            command = command.args([stand_in]);
        }
        props.push(Box::new(namespace));
        Scene { command: command.current_dir(&self.folder), _props: props }
    }

    fn provide_bundle(&self, name: &str) {
        if !self.folder.path().join(name).exists() {
            let mut catch =
                gdbside(&["catch", "-o", name, "--run", "-e", "N=1", image().name()]).current_dir(&self.folder);
            catch.run().exits_with(139);
        }
    }
}

fn project(is_up: bool) -> Project {
    let mut api = service_of(&image());
    api["network_mode"] = "none".into();
    let mut worker = api.clone();
    worker["scale"] = 2.into();
    let project = Project::of(Version::V2, &json!({"services": {"api": api, "worker": worker}}));
    if is_up {
        project.compose(&["up", "--detach"]);
    }
    project
}

fn start_pods(namespace: &Namespace, kind: &str, name: &str, variable: &str) {
    let ((name, container), mut pod) = (name.split_once(':').unwrap_or((name, "app")), pod_of(&image()));
    let first = &mut pod["containers"][0];
    (first["name"], first["command"]) = (json!(container), json!(["/app/server"]));
    first["env"] = json!([{"name": variable, "value": "1"}]);
    match kind {
        "pod" => namespace.add_pod(name, pod),
        _ => namespace.add_workload(if kind == "job" { "Job" } else { "Deployment" }, name, 1, pod),
    }
    namespace.wait_for_pods(&format!("app={name}"), 1);
}
