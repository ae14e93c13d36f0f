//! `stacks`, beside the recipe and the tools that print stacks on a host, and how it grows with its work.

use std::cell::Cell;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use gdbside_tests::cache::{self, Key};
use gdbside_tests::{
    Container, Gdbside, Image, Outcome, Program, Running, backtraces, gdbside, needs, process, repository, run,
    wait_for,
};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::Case;
use crate::measure::{RUNS, medians};
use crate::recipe::{ALL_THREADS, Recipe};
use crate::table::{Figure, Goal, Table};

pub const CASES: &[Case] = &[
    ("stacks/sycl", sycl),
    ("stacks/stall", stall),
    ("stacks/native", native),
    ("stacks/python", python),
    ("stacks/threads", threads),
    ("stacks/debug-information", debug_information),
    ("stacks/containers", containers),
];

const AGENT_LIMIT: Figure = Figure::Bytes(200_000_000);

fn fixture(file: &str) -> Program {
    Program::fixture(&format!("stacks/{file}"))
}

fn start(program: impl AsRef<OsStr>, arguments: &[&str]) -> Running {
    let mut running = Running::spawn(Command::new(program).args(arguments));
    running.expect("ready");
    running
}

fn of_process(running: &Running) -> Gdbside {
    gdbside(&["stacks", &format!("pid/{}", running.pid())])
}

/// How long a command took whose answer holds each of the texts.
fn answering(outcome: Outcome, texts: &[&str]) -> Duration {
    texts.iter().fold(outcome.succeeds(), |outcome, text| outcome.stdout_has(text)).elapsed
}

/// Compares the longest stall that a target with `stall.h` notes while each side looks at it.
fn compare_stalls(table: &mut Table, case: &str, target: &Container, goal: f64) {
    let (recipe, pid, asked) = (Recipe::prepare(), Pid::from_raw(target.pid()), Cell::new(0));
    let longest = || {
        kill(pid, Signal::SIGUSR1).expect("signal the target");
        let prefix = format!("stall {} ", asked.replace(asked.get() + 1) + 1);
        let answer =
            wait_for("its answer", || target.logs().lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok()));
        Duration::from_secs_f64(answer) / 1000
    };
    let during = |look: &dyn Fn() -> Outcome| {
        longest();
        look().succeeds();
        longest()
    };
    let mut ours = || during(&|| gdbside(&["stacks", target.name()]).run());
    let [ours, theirs] = medians(RUNS, [&mut ours, &mut || during(&|| recipe.run(target, ALL_THREADS))]);
    table.compare(case, ours, ("recipe", theirs), Goal::TimesBetter(goal));
}

fn sycl(table: &mut Table) {
    needs!(docker(), conda("oneapi"), program("mmdebstrap"));
    let program = Program::new("cli/demo/array-transform.cpp").with_intel("icpx").flags(&["-fsycl"]);
    let stopwatch = fixture("stopwatch.c").shared_library("stopwatch.so");
    let image = Image::oneapi().app(program.build()).app(stopwatch.build()).build();
    let options = ["--env", "LD_PRELOAD=/app/stopwatch.so"];
    let target = Container::start(&image, &options, &["/app/array-transform", "0"]).ready("round 1:");
    let recipe = Recipe::prepare();

    let threads = format!("{} threads in 1 process", backtraces(&recipe.run(&target, ALL_THREADS).stdout).len());
    let mut ours = || answering(gdbside(&["stacks", target.name()]).run(), &["array-transform.cpp:", &threads]);
    let mut theirs = || answering(recipe.run(&target, ALL_THREADS), &["array-transform.cpp:"]);
    let [ours, theirs] = medians(RUNS, [&mut ours, &mut theirs]);
    table.compare("`stacks`, the whole command, SYCL", ours, ("recipe", theirs), Goal::TimesBetter(6.0));
    compare_stalls(table, "`stacks`, the target's longest stall, SYCL", &target, 100.0);
}

fn stall(table: &mut Table) {
    needs!(docker(), program("mmdebstrap"));
    let image = Image::distroless().app(fixture("crowd.c").build()).build();
    let target = Container::start(&image, &[], &["/app/crowd", "65"]).ready("ready");
    compare_stalls(table, "`stacks`, the target's longest stall, 65 threads", &target, 10.0);
}

fn peer(program: impl AsRef<OsStr>, arguments: &[&str], target: &Running) -> Outcome {
    run(Command::new(program).args(arguments).arg(target.pid().to_string()).env_remove("DEBUGINFOD_URLS"))
}

fn native(table: &mut Table) {
    needs!(program("eu-stack"));
    let crowd = ("65 threads of C", start(fixture("crowd.c").build(), &["65"]), "crowd.c:");
    let inlined = ("optimised C++", start(fixture("frames.cpp").flags(&["-O2"]).build(), &[]), "restock");
    for (name, target, text) in [crowd, inlined] {
        let mut ours = || answering(of_process(&target).args(["--full"]).run(), &[text]);
        let mut theirs = || answering(peer("eu-stack", &["-s", "-i", "-p"], &target), &[text]);
        let [ours, theirs] = medians(RUNS, [&mut ours, &mut theirs]);
        table.compare(
            &format!("`stacks --full pid/N`, {name}"),
            ours,
            ("`eu-stack -s -i`", theirs),
            Goal::TimesBetter(2.0),
        );
    }
}

fn python(table: &mut Table) {
    let tools = cache::environment("python").join("bin");
    needs!(file(tools.join("py-spy")), file(tools.join("pystack")), conda("python-3.12"));
    let script = repository().join("tests/fixtures/stacks/threads.py");
    let target = start(cache::environment("python-3.12").join("bin/python"), &[&script.to_string_lossy()]);
    let texts = ["sort_slowly", "nanosleep"];
    let mut ours = || answering(of_process(&target).run(), &texts);
    let mut py_spy = || answering(peer(tools.join("py-spy"), &["dump", "--native", "--pid"], &target), &texts);
    let mut pystack = || answering(peer(tools.join("pystack"), &["remote", "--native"], &target), &texts);
    let [ours, py_spy, pystack] = medians(RUNS, [&mut ours, &mut py_spy, &mut pystack]);
    for peer in [("`py-spy dump --native`", py_spy), ("`pystack remote --native`", pystack)] {
        table.compare("`stacks pid/N`, Python", ours, peer, Goal::TimesBetter(2.0));
    }
}

/// The agent's peak resident bytes, read from `/proc` for as long as it lives.
fn agent_memory(mut command: Gdbside) -> Figure {
    let mut client = command.spawn();
    let child = |pid: i32| -> Option<i32> {
        std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).ok()?.trim().parse().ok()
    };
    let mut kibibytes = 0;
    while process::is_alive(client.pid()) {
        // The client's child is the agent's guardian.
        let agent = child(client.pid()).and_then(child).and_then(|pid| procfs::process::Process::new(pid).ok());
        kibibytes = kibibytes.max(agent.and_then(|agent| agent.status().ok()?.vmhwm).unwrap_or(0));
    }
    client.finish().succeeds().check(kibibytes > 0, "an agent");
    Figure::Bytes(kibibytes * 1024)
}

/// Compares a large job with one an eighth of its size.
fn compare_growth(table: &mut Table, [large, small]: [&str; 2], time: impl Fn(usize) -> Duration) {
    let [of_large, of_small] = medians(5, [&mut || time(0), &mut || time(1)]);
    table.compare(&format!("`stacks`, {large}"), of_large, (small, of_small), Goal::AtMostTimes(8.0));
}

fn threads(table: &mut Table) {
    let counts = ["2000", "250"];
    let targets = counts.map(|count| start(fixture("crowd.c").build(), &[count]));
    let time = |side: usize| answering(of_process(&targets[side]).run(), &[&format!("{} threads in", counts[side])]);
    compare_growth(table, ["2,000 threads", "250 threads"], time);
    table.bound("`stacks`, the agent's memory, 2,000 threads", agent_memory(of_process(&targets[0])), AGENT_LIMIT);
}

/// A program of so many copies of one unit that it has this much debug information.
fn bulky(megabytes: u64) -> PathBuf {
    let unit = fixture("bulky.cpp").flags(&["-c", "-fno-eliminate-unused-debug-types"]).build();
    cache::entry("bulky", Key::default().with_file(&unit).with(megabytes.to_string()), |output| {
        let sizes = run(Command::new("size").arg("-A").arg(&unit)).stdout;
        let size =
            sizes.lines().find_map(|line| line.strip_prefix(".debug_info")?.split_whitespace().next()?.parse().ok());
        let copies = (megabytes * 1_000_000).div_ceil(size.expect("a size")) as usize;
        let mut link = Command::new("g++");
        link.args(vec![&unit; copies]).args(["-pthread", "-o"]).arg(output);
        Running::spawn(&mut link).finish_within(Duration::from_secs(900)).succeeds();
    })
}

fn debug_information(table: &mut Table) {
    let targets = [504, 63].map(|megabytes| start(bulky(megabytes), &[]));
    let time = |side: usize| answering(of_process(&targets[side]).run(), &["in_this_unit", "bulky.cpp:"]);
    compare_growth(table, ["504 MB of debug information, all of it needed", "63 MB"], time);
    table.bound("`stacks`, the agent's memory, 504 MB", agent_memory(of_process(&targets[0])), AGENT_LIMIT);
}

fn containers(table: &mut Table) {
    needs!(docker());
    let image = Image::distroless().app(fixture("waits.c").build()).build();
    let all: Vec<Container> =
        (0..32).map(|_| Container::start(&image, &[], &["/app/waits", "none"]).ready("ready")).collect();
    let time = |side: usize| {
        let targets = &all[..[32, 4][side]];
        let outcome = gdbside(&["stacks"]).args(targets.iter().map(Container::name)).run();
        targets.iter().for_each(Container::assert_released);
        answering(outcome, &[&format!("of {} targets", targets.len())])
    };
    compare_growth(table, ["32 containers", "4 containers"], time);
}
