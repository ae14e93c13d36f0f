//! One table of promises, kept through Docker, both versions of Compose and a real cluster.

use gdbside_tests::cluster::{Namespace, pod_of, with_tar};
use gdbside_tests::compose::{Project, Version, service_of};
use gdbside_tests::fixtures::{start_ticker, ticker, ticker_image, with_ticker};
use gdbside_tests::{Container, Gdbside, Image, gdbside, needs, repository};
use nix::sys::signal::Signal;
use serde_json::json;

/// A ticker, wherever it runs.
struct Deployed<'a> {
    target: &'a str,
    gdbside: &'a dyn Fn(&[&str]) -> Gdbside,
    assert_runs_on: &'a dyn Fn(),
}

impl Deployed<'_> {
    fn command(&self, subcommand: &str) -> Gdbside {
        (self.gdbside)(&[subcommand, self.target])
    }
}

type Row = (&'static str, fn(&Deployed));

const TABLE: [Row; 6] = [
    ("breakpoint", |ticker| {
        let outcome =
            ticker.command("attach").args(["-b", "tick if round % 2 == 0"]).batch(&["p round % 2", "bt"]).run();
        outcome.succeeds().stdout_has_in_order(&["Breakpoint 1, tick (round=", "$1 = 0", " in main ("]);
    }),
    ("thread-local variable", |ticker| {
        let outcome = ticker.command("attach").batch(&["thread apply all p per_thread"]).run();
        outcome.succeeds().stdout_has(" = 100\n").stdout_has(" = 101\n").stdout_has(" = 102\n");
    }),
    ("sources", |ticker| {
        let mut attach = ticker
            .command("attach")
            .args(["--source"])
            .args([repository().join("tests/fixtures")])
            .batch(&["list tick"]);
        attach.run().succeeds().stdout_has(r#"printf("tick %ld\n", round);"#);
    }),
    ("stacks", |ticker| {
        let stacks = ticker.command("stacks").args(["--json"]).run().succeeds().json();
        let [process] = &stacks["processes"].as_array().unwrap()[..] else { panic!("not one process: {stacks}") };
        assert_eq!(process["target"], ticker.target);
        let frames =
            process["threads"].as_array().unwrap().iter().flat_map(|thread| thread["frames"].as_array().unwrap());
        assert_eq!(frames.filter(|frame| frame["function"] == "worker" && frame["line"] == 18).count(), 2, "{stacks}");
    }),
    ("doctor", |ticker| {
        let report = ticker.command("doctor").args(["--json"]).run().succeeds().json();
        assert_eq!(report["ready"], true, "{report}");
    }),
    ("killed client", |ticker| {
        let mut session = ticker.command("attach").args(["-b", "tick"]).spawn();
        session.expect("Breakpoint 1, ").send("p 6 * 7\n").expect("$1 = 42").signal(Signal::SIGKILL);
    }),
];

fn check(ticker: &Deployed) {
    for (name, row) in TABLE {
        println!("row: {name}");
        row(ticker);
        (ticker.assert_runs_on)();
    }
}

#[test]
fn through_docker() {
    needs!(docker());
    let container = start_ticker(&ticker_image(), &[]);
    check(&Deployed { target: container.name(), gdbside: &gdbside, assert_runs_on: &|| container.assert_runs_on() });
}

fn through_compose(version: Version) {
    let project = Project::of(version, &json!({"services": {"api": service_of(&ticker_image())}}));
    project.compose(&["up", "--detach"]);
    project.wait_for_log("api", "tick 1\n");
    let container = Container::adopt(&project.containers("api")[0]);
    check(&Deployed {
        target: "compose/api",
        gdbside: &|arguments| project.gdbside(arguments),
        assert_runs_on: &|| container.assert_runs_on(),
    });
}

#[test]
fn through_compose_v1() {
    needs!(docker(), file(Version::V1.executable()));
    through_compose(Version::V1);
}

#[test]
fn through_compose_v2() {
    needs!(docker(), conda("compose-v2"));
    through_compose(Version::V2);
}

#[test]
fn through_kubernetes_with_one_ephemeral_container() {
    needs!(cluster());
    let (namespace, image) = (Namespace::create(), with_ticker(with_tar(Image::with_shell()), &ticker()).build());
    namespace.start_pod("api", pod_of(&image));
    check(&Deployed {
        target: "pod/api",
        gdbside: &|arguments| namespace.gdbside(arguments),
        assert_runs_on: &|| namespace.assert_runs_on("api", "app"),
    });

    let carriers = &namespace.get("pod/api")["spec"]["ephemeralContainers"];
    assert_eq!((carriers.as_array().unwrap().len(), &carriers[0]["image"]), (1, &json!(image.name())), "{carriers}");
}
