//! Every command on every runtime, on a small program, beside the usual way to get gdb to it there.

use std::process::Command;
use std::time::{Duration, Instant};

use gdbside_tests::cluster::{Namespace, load};
use gdbside_tests::compose::{Project, Version, service_of};
use gdbside_tests::dap::Editor;
use gdbside_tests::fixtures::{debian_with_gdb, line_of, start_sycl, start_ticker, ticker_image};
use gdbside_tests::{Container, Engine, Gdbside, Outcome, distant_engine, gdbside, needs, run};
use serde_json::json;

use crate::Case;
use crate::kubernetes::{self, kubectl_debug, ticker_pod};
use crate::measure::medians;
use crate::recipe::{ALL_THREADS, Recipe};
use crate::table::{Goal, Table};

pub const CASES: &[Case] = &[
    ("runtimes/docker", docker),
    ("runtimes/compose", compose),
    ("runtimes/host", host),
    ("runtimes/pod", pod),
    ("runtimes/distant", distant),
];

pub const ROUND_TRIP: Duration = Duration::from_millis(50);
const RUNS: usize = 5;

/// A ticker, wherever it runs.
struct Deployed<'a> {
    runtime: &'a str,
    target: &'a str,
    gdbside: &'a dyn Fn(&[&str]) -> Gdbside,
    /// What a DAP configuration needs beside the target.
    namespace: Option<&'a str>,
    /// Its name, and its time to all threads' backtraces.
    peer: (&'a str, &'a dyn Fn() -> Duration),
}

fn answering(outcome: &Outcome, text: &str) -> Duration {
    outcome.succeeds().stdout_has(text).elapsed
}

fn compare(table: &mut Table, ticker: &Deployed) {
    let command = |subcommand, options: &[&str]| (ticker.gdbside)(&[subcommand, ticker.target]).args(options);
    let mut batch = || answering(&command("attach", &[]).batch(ALL_THREADS).run(), "in worker (");
    let mut terminal = || {
        let start = Instant::now();
        let mut terminal = command("attach", &[]).terminal(100, 200);
        terminal.expect("(gdb) ").type_line(ALL_THREADS[0]).expect("in main (").type_line("quit").exits_with(0);
        start.elapsed()
    };
    let mut mi = || {
        let commands = (1..=3).map(|thread| format!("-stack-list-frames --thread {thread}\n")).collect::<String>();
        answering(&command("attach", &["--mi"]).spawn().send(commands).finish(), r#"func="worker""#)
    };
    let mut dap = || {
        let start = Instant::now();
        let mut editor = Editor::start_with((ticker.gdbside)(&["dap"]));
        editor.begin("attach", json!({"target": ticker.target, "namespace": ticker.namespace}));
        editor.break_at(&line_of("tests/fixtures/ticker.c", "printf(\"tick"), json!({}));
        assert_eq!(editor.first_stop("breakpoint")["name"], "tick");
        editor.disconnect();
        start.elapsed()
    };
    let mut stacks = || answering(&command("stacks", &["--json"]).run(), "worker");
    let mut doctor = || answering(&command("doctor", &["--json"]).run(), "ptrace");
    let mut catch = || {
        let folder = tempfile::tempdir().expect("create a folder");
        answering(&command("catch", &["--now", "-o"]).args([folder.path().join("bundle")]).run(), "worker")
    };
    let (peer, mut theirs) = ticker.peer;
    let [theirs, ours @ ..] = medians(
        RUNS,
        [&mut theirs, &mut batch, &mut terminal, &mut mi, &mut dap, &mut stacks, &mut doctor, &mut catch],
    );
    let cases = [
        "`attach --batch`",
        "`attach` at a terminal",
        "`attach --mi`",
        "`dap`, to a breakpoint",
        "`stacks --json`",
        "`doctor --json`",
        "`catch --now`",
    ];
    for (case, ours) in cases.into_iter().zip(ours) {
        table.compare(&format!("{}: {case}", ticker.runtime), ours, (peer, theirs), Goal::None);
    }
}

fn by_recipe(recipe: &Recipe, target: &Container) -> Duration {
    answering(&recipe.run(target, ALL_THREADS), "in worker (")
}

fn through_engine(table: &mut Table, runtime: &str, engine: &Engine) {
    let (image, recipe) = (ticker_image(), Recipe::through(engine));
    let container = start_ticker(&image, &[]);
    let gdbside = &|arguments: &[&str]| gdbside(arguments).engine(engine);
    let peer = ("recipe", &(|| by_recipe(&recipe, &container)) as &dyn Fn() -> Duration);
    compare(table, &Deployed { runtime, target: container.name(), gdbside, namespace: None, peer });

    let mut ours = || answering(&gdbside(&["run", "-b", "tick", "--batch", image.name()]).run(), "tick (round=1)");
    let mut theirs = || {
        let (start, target) = (Instant::now(), Container::reserve(&Engine::default()));
        engine.docker(&["run", "--detach", "--name", target.name(), image.name()]);
        answering(&recipe.run(&target, &["b tick", "continue"]), "tick (round=");
        engine.docker(&["rm", "--force", target.name()]);
        start.elapsed()
    };
    let [ours, theirs] = medians(RUNS, [&mut ours, &mut theirs]);
    table.compare(&format!("{runtime}: `run -b --batch`"), ours, ("`docker run`, recipe", theirs), Goal::None);
}

fn docker(table: &mut Table) {
    needs!(docker(), program("mmdebstrap"));
    through_engine(table, "Docker", &Engine::default());
}

fn distant(table: &mut Table) {
    needs!(docker(), program("mmdebstrap"), conda("oneapi"));
    let engine = distant_engine(ROUND_TRIP);
    through_engine(table, "50 ms away", &engine);

    let (target, recipe) = (start_sycl(), Recipe::through(&engine));
    let timed = |outcome: Outcome| answering(&outcome, "array-transform.cpp:");
    let mut attach = || timed(gdbside(&["attach", target.name()]).engine(&engine).batch(ALL_THREADS).run());
    let mut stacks = || timed(gdbside(&["stacks", target.name()]).engine(&engine).run());
    let [attach, stacks, theirs] =
        medians(RUNS, [&mut attach, &mut stacks, &mut || timed(recipe.run(&target, ALL_THREADS))]);
    table.compare("50 ms away: `attach --batch`, SYCL", attach, ("recipe", theirs), Goal::TimesBetter(5.0));
    table.compare("50 ms away: `stacks`, SYCL", stacks, ("recipe", theirs), Goal::TimesBetter(6.0));
}

fn compose(table: &mut Table) {
    needs!(docker(), program("mmdebstrap"), conda("compose-v2"));
    let project = Project::of(Version::V2, &json!({"services": {"api": service_of(&ticker_image())}}));
    project.compose(&["up", "--detach"]);
    project.wait_for_log("api", "tick 1\n");
    let (container, recipe) = (Container::adopt(&project.containers("api")[0]), Recipe::prepare());
    let gdbside = &|arguments: &[&str]| project.gdbside(arguments);
    let peer = ("recipe", &(|| by_recipe(&recipe, &container)) as &dyn Fn() -> Duration);
    compare(table, &Deployed { runtime: "Compose", target: "compose/api", gdbside, namespace: None, peer });
}

fn host(table: &mut Table) {
    let mut ticker = gdbside_tests::Running::spawn(&mut Command::new(gdbside_tests::fixtures::ticker().build()));
    let pid = ticker.expect("tick 1\n").pid().to_string();
    let gdb = || {
        let mut gdb = Command::new("gdb");
        gdb.args(["-nx", "-batch", "-p", &pid, "-ex", ALL_THREADS[0]]).env_remove("DEBUGINFOD_URLS");
        answering(&run(&mut gdb), "in worker (")
    };
    let target = &format!("pid/{pid}");
    compare(
        table,
        &Deployed { runtime: "`pid/N`", target, gdbside: &gdbside, namespace: None, peer: ("`gdb -p`", &gdb) },
    );
}

fn pod(table: &mut Table) {
    needs!(cluster(), program("mmdebstrap"));
    let (namespace, image) = (Namespace::create(), load(&debian_with_gdb().build()));
    namespace.start_pod("api", ticker_pod());
    let gdbside = &|arguments: &[&str]| match arguments {
        ["dap"] => namespace.gdbside_anywhere(arguments),
        _ => namespace.gdbside(arguments),
    };
    let peer = (kubernetes::PEER, &(|| kubectl_debug(&namespace, "api", &image)) as &dyn Fn() -> Duration);
    compare(table, &Deployed { runtime: "Pod", target: "pod/api", gdbside, namespace: Some(namespace.name()), peer });
}
