//! Finding Compose's services, and starting one held.

use gdbside_tests::compose::{Project, Version, service_of};
use gdbside_tests::fixtures::{assorted, ticker_image};
use gdbside_tests::{Gdbside, docker, needs, repository, run, wait_until};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

/// Defines a test for each version.
macro_rules! with_both_versions {
    ($($name:ident),+) => {$(
        mod $name {
            use super::*;

            #[test]
            fn v1() {
                needs!(docker(), file(Version::V1.executable()));
                super::$name(Version::V1);
            }

            #[test]
            fn v2() {
                needs!(docker(), conda("compose-v2"));
                super::$name(Version::V2);
            }
        }
    )+};
}

with_both_versions!(
    replicas_are_found_by_their_labels,
    a_held_service_has_all_that_its_file_gives_it_and_leaves_nothing,
    a_running_service_makes_way_only_if_the_user_agrees,
    a_block_in_the_file_sets_defaults
);

#[track_caller]
fn targets(mut stacks: Gdbside) -> Vec<String> {
    let stacks = stacks.run().succeeds().json();
    stacks["processes"].as_array().unwrap().iter().map(|process| process["target"].as_str().unwrap().into()).collect()
}

fn with(mut service: Value, more: Value) -> Value {
    service.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    service
}

fn replicas_are_found_by_their_labels(version: Version) {
    let service = with(service_of(&ticker_image()), json!({"network_mode": "none"}));
    // No other project has a service of this name, so it can be found with no file.
    let rare = gdbside_tests::unique_name();
    let file = json!({"services": {"api": service, &rare: with(service.clone(), json!({"profiles": ["extra"]}))}});
    let project = Project::of(version, &file);
    project.compose(&["--profile", "extra", "up", "--detach", "--scale", "api=3"]);
    docker(&["rm", "--force", &project.containers("api")[0]]);
    project.compose(&["run", "--detach", "api"]);
    project.write("src/deep/main.c", "");
    let stacks = |target: &str| project.gdbside(&["stacks", "--json", target]);
    let in_profile = format!("compose/{rare}");

    assert_eq!(
        targets(stacks("compose/").current_dir(project.folder().join("src/deep"))),
        ["compose/api:2", "compose/api:3", &in_profile]
    );
    assert_eq!(
        targets(stacks("compose/api:3").current_dir("/").args(["-f"]).args([project.folder().join("compose.yaml")])),
        ["compose/api:3"]
    );
    assert_eq!(targets(stacks(&in_profile).current_dir("/")), [&*in_profile]);
    project.gdbside(&["attach", "compose/api"]).run().refuses("compose/api:2\n    compose/api:3", "name one");
    stacks("compose/api:1").run().refuses("is not running", "replicas are 2, 3");
    stacks("compose/web").run().refuses("is not running in project", "these are running: compose/api");
    stacks(&in_profile).env("COMPOSE_PROJECT_NAME", "other").run().refuses("project `other`", project.name());
}

#[test]
fn the_project_is_named_in_composes_own_order() {
    needs!(docker(), conda("compose-v2"));
    let project = Project::empty(Version::V2);
    let file = |name: &str| json!({"name": name, "services": {"api": service_of(&ticker_image())}}).to_string();
    let agree = |variables: &[(&str, &str)], expected: &str| {
        let theirs =
            run(project.command(&["config", "--format", "json"]).envs(variables.iter().copied())).succeeds().json();
        assert_eq!(theirs["name"], expected);
        let mut ours = project.gdbside(&["attach", "compose/api"]);
        ours.command().envs(variables.iter().copied());
        ours.run().refuses(&format!("project `{expected}`"), "");
    };
    project.write("compose.yaml", file("in-file"));
    agree(&[], "in-file");
    project.write("compose.override.yaml", file("${STAGE:-dev}-shop"));
    agree(&[], "dev-shop");
    project.write("other/prod.yaml", file("in-other-file"));
    project.write(".env", "COMPOSE_FILE=compose.yaml:other/prod.yaml\n");
    agree(&[], "in-other-file");
    project.write(".env", "COMPOSE_PROJECT_NAME=in-dotenv\n");
    agree(&[], "in-dotenv");
    agree(&[("COMPOSE_PROJECT_NAME", "in-variable")], "in-variable");
}

fn a_held_service_has_all_that_its_file_gives_it_and_leaves_nothing(version: Version) {
    let image = assorted().change(r#"ENTRYPOINT ["/app/greeter"]"#).change(r#"CMD ["image"]"#).build();
    let database = json!({"entrypoint": ["/app/ticker"], "healthcheck": {"test": ["CMD", "/bin/sleep", "0"], "interval": "200ms"}});
    let api = json!({
        "profiles": ["extra"],
        "command": "'two words' $$HOME",
        "environment": {"MOOD": "fine"},
        "user": "1000",
        "working_dir": "/data",
        "volumes": ["data:/data"],
        "networks": {"front": {"aliases": ["shop"]}, "back": {}},
        "depends_on": {"db": {"condition": "service_healthy"}},
    });
    let services = json!({"api": with(service_of(&image), api), "db": with(service_of(&image), database), "other": service_of(&image)});
    let project = Project::of(
        version,
        &json!({"services": services, "volumes": {"data": {}}, "networks": {"front": {}, "back": {}}}),
    );

    let mut session = project.gdbside(&["run", "-b", "greet", "-e", "MOOD=great", "compose/api"]).spawn();
    session.expect(r#""two words")"#).send("continue\n").expect(r#""$HOME")"#);
    let details: Value = serde_json::from_str(&docker(&["inspect", &project.containers("api")[0]])).unwrap();
    let aliases = |network| {
        details[0]["NetworkSettings"]["Networks"][format!("{}_{network}", project.name())]["Aliases"].to_string()
    };
    assert!(
        aliases("front").contains("\"shop\"")
            && aliases("front").contains("\"api\"")
            && aliases("back").contains("\"api\""),
        "{details}"
    );
    assert!(details[0]["Mounts"].to_string().contains(&format!("{}_data", project.name())), "{details}");
    assert_eq!(docker(&["inspect", "--format", "{{.State.Health.Status}}", &project.containers("db")[0]]), "healthy");
    assert!(project.containers("other").is_empty());
    session.finish().succeeds().stdout_has("pid 1, user 1000, in /data, mood great");

    assert_eq!(project.inventory(), [""; 0]);
}

fn a_running_service_makes_way_only_if_the_user_agrees(version: Version) {
    let service = with(service_of(&ticker_image()), json!({"network_mode": "none"}));
    let project = Project::of(
        version,
        &json!({"services": {"api": with(service.clone(), json!({"depends_on": ["db"]})), "db": service}}),
    );
    project.compose(&["up", "--detach"]);
    let (before, replica) = (project.inventory(), project.containers("api"));
    let started = || docker(&["inspect", "--format", "{{.State.StartedAt}}", &project.containers("db")[0]]);
    let database_started = started();

    project.gdbside(&["run", "--batch", "compose/api"]).run().refuses("would share its data", "--replace");

    let mut terminal = project.gdbside(&["run", "compose/api"]).terminal(24, 120);
    terminal.expect("Stop it for this session").type_line("y").expect("(gdb) ");
    assert!(project.containers("api").len() == 1 && project.containers("api") != replica);
    terminal.type_line("quit").exits_with(0);
    assert_eq!(project.inventory(), before);

    let mut session = project.gdbside(&["run", "--replace", "compose/api"]).spawn();
    session.expect("main (").signal(Signal::SIGKILL);
    wait_until("the project to be as it was", || project.inventory() == before);
    assert_eq!(started(), database_started);
}

fn a_block_in_the_file_sets_defaults(version: Version) {
    let file = |block: Value| {
        let api = json!({"network_mode": "none", "command": ["sh", "-c", "sleep 1000 | /app/greeter & /app/ticker"], "x-gdbside": block});
        json!({"services": {"api": with(service_of(&assorted().build()), api)}})
    };
    let project = Project::of(version, &file(json!({"sources": "code", "process": "ticker", "breakpoints": ["tick"]})));
    project.write("code/ticker.c", std::fs::read(repository().join("tests/fixtures/ticker.c")).unwrap());
    project.compose(&["up", "--detach"]);
    project.wait_for_log("api", "tick 1\n");

    project
        .gdbside(&["attach", "compose/api", "--batch"])
        .run()
        .succeeds()
        .stdout_has("Breakpoint 1, tick (")
        .stdout_has("printf(\"tick");

    project.write("compose.yaml", file(json!({"privileged": true})).to_string());
    project
        .gdbside(&["attach", "compose/api", "--batch"])
        .run()
        .refuses("`privileged` cannot be set in a file", "command line");
}
