//! Debugger sessions, beside the recipe.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use gdbside_tests::fixtures::{start_sycl, start_ticker, sycl_image, ticker_image};
use gdbside_tests::{
    Container, FreshInstall, Gdbside, Outcome, Relay, Running, backtraces, docker, gdbside, needs, process, wait_until,
};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::Case;
use crate::measure::{RUNS, medians, peak_memory};
use crate::recipe::{ALL_THREADS, Recipe};
use crate::table::{Figure, Goal, Table};

pub const CASES: &[Case] = &[
    ("session/backtrace", backtrace),
    ("session/breakpoint", breakpoint),
    ("session/first-use", first_use),
    ("session/recovery", recovery),
];

fn attach(target: &Container) -> Gdbside {
    gdbside(&["attach", target.name()])
}

/// Counts the answers of one side. The program moves between runs, so sides are compared by their usual answer.
#[derive(Default)]
struct Answers(HashMap<Vec<Vec<String>>, usize>);

impl Answers {
    fn record(&mut self, outcome: Outcome) -> Duration {
        *self.0.entry(backtraces(&outcome.succeeds().stdout)).or_default() += 1;
        outcome.elapsed
    }

    fn usual(&self) -> &[Vec<String>] {
        self.0.iter().max_by_key(|(_, count)| **count).expect("a run").0
    }
}

fn backtrace(table: &mut Table) {
    needs!(docker(), conda("oneapi"), program("mmdebstrap"));
    let (target, recipe) = (start_sycl(), Recipe::prepare());
    let (mut our_answers, mut its_answers) = (Answers::default(), Answers::default());
    let mut ours = || our_answers.record(attach(&target).batch(ALL_THREADS).run());
    let mut theirs = || its_answers.record(recipe.run(&target, ALL_THREADS));

    let [ours, theirs] = medians(RUNS, [&mut ours, &mut theirs]);

    assert_eq!(our_answers.usual(), its_answers.usual(), "the frames differ");
    assert!(our_answers.usual().iter().flatten().any(|function| function == "main"));
    table.compare("`attach`, all threads' backtraces, SYCL", ours, ("recipe", theirs), Goal::TimesBetter(5.0));
    let mut at_terminal = || {
        let (start, mut terminal) = (Instant::now(), attach(&target).terminal(1000, 200));
        terminal.expect("(gdb) ").type_line(ALL_THREADS[0]).expect("in main (").type_line("quit").exits_with(0);
        start.elapsed()
    };
    let [ours, theirs] = medians(5, [&mut at_terminal, &mut || recipe.run(&target, ALL_THREADS).elapsed]);
    table.compare("The same at a terminal", ours, ("recipe", theirs), Goal::TimesBetter(5.0));
    let memory = peak_memory(attach(&target).batch(ALL_THREADS).command());
    table.bound("`attach`, the client's memory", Figure::Bytes(memory), Figure::Bytes(100_000_000));
}

fn breakpoint(table: &mut Table) {
    needs!(docker(), conda("oneapi"), program("mmdebstrap"));
    let (target, image, recipe) = (start_sycl(), sycl_image(), Recipe::prepare());
    let hit = |outcome: Outcome| outcome.succeeds().stdout_has("GetDim (wi=").elapsed;
    let mut attached = || hit(attach(&target).args(["-b", "GetDim", "--batch"]).run());
    let mut started = || {
        hit(gdbside(&["run", "-b", "GetDim", "--batch"])
            .args(image.run_arguments())
            .args(["/app/array-transform"])
            .run())
    };
    let mut theirs = || hit(recipe.run(&target, &["b GetDim", "continue"]));

    let [attached, theirs] = medians(5, [&mut attached, &mut theirs]);
    table.compare("`attach`, to a breakpoint in a SYCL kernel", attached, ("recipe", theirs), Goal::None);

    // The recipe needs a program that has been started first.
    let mut theirs = || {
        let start = Instant::now();
        let target = start_sycl();
        hit(recipe.run(&target, &["b GetDim", "continue"]));
        start.elapsed()
    };
    let [started, theirs] = medians(5, [&mut started, &mut theirs]);
    table.compare("`run`, to a breakpoint in a SYCL kernel", started, ("`docker run`, recipe", theirs), Goal::None);
}

fn first_use(table: &mut Table) {
    needs!(docker(), conda("oneapi"), program("mmdebstrap"));
    let (target, recipe) = (start_sycl(), Recipe::prepare());
    let mut ours = || {
        let install = FreshInstall::create();
        let elapsed = install.gdbside(&["attach", target.name()]).batch(ALL_THREADS).run().succeeds().elapsed;
        install.uninstall(&target);
        elapsed
    };
    let [ours, theirs] = medians(3, [&mut ours, &mut || recipe.run(&target, ALL_THREADS).elapsed]);
    table.compare("`attach`, first use, which packs the toolkit", ours, ("recipe", theirs), Goal::AtMostTimes(5.0));
}

/// From a fault until the target runs untraced and the sidecar is gone.
fn recovery(table: &mut Table) {
    needs!(docker());
    let target = start_ticker(&ticker_image(), &[]);
    let pid = target.pid();
    let signal = |pid: i32, signal| kill(Pid::from_raw(pid), signal).expect("send a signal");
    let mut row = |case: &str, limit: u64, fault: &dyn Fn(&mut Running, &Relay)| {
        let mut once = || {
            let relay = Relay::start();
            let mut session = attach(&target).engine(&relay.engine()).args(["-b", "tick"]).spawn();
            session.expect("Breakpoint 1, ").send("p 1\n").expect("$1 = 1");
            let start = Instant::now();
            fault(&mut session, &relay);
            wait_until("the release", || process::tracer(pid).is_none() && target.sidecars().is_empty());
            let elapsed = start.elapsed();
            target.assert_runs_on();
            elapsed
        };
        let [time] = medians(3, [&mut once]);
        table.bound(&format!("Target released and sidecar gone: {case}"), time, Duration::from_secs(limit));
    };
    row("client killed", 2, &|session, _| session.signal(Signal::SIGKILL));
    row("client hung up", 2, &|session, _| session.signal(Signal::SIGHUP));
    row("sidecar stopped", 2, &|_, _| drop(docker(&["stop", &target.sidecars()[0]])));
    row("gdb killed", 2, &|_, _| signal(process::tracer(pid).expect("a debugger"), Signal::SIGKILL));
    row("client killed while gdb is busy", 2, &|session, _| {
        session.send("python print('busy', flush=True); import time; time.sleep(60)\n").expect("busy\n");
        session.signal(Signal::SIGKILL);
    });
    row("silent link", 10, &|_, relay| relay.go_silent());
}
