//! `catch`: what watching costs a busy server, and how long a capture stalls a large process, beside `gcore`.

use std::cell::{Cell, RefCell};
use std::process::Command;
use std::time::{Duration, Instant};

use gdbside_tests::{Container, Image, Program, Running, cache, docker, gdbside, needs, process, run, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::Case;
use crate::measure::{median, medians};
use crate::table::{Figure, Goal, Table};

pub const CASES: &[Case] = &[("catch/redis", redis), ("catch/stall", stall)];

const MEBIBYTES: &str = "4096";

/// On a disk, since /tmp may be memory.
fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(cache::root()).expect("create a folder")
}

fn redis(table: &mut Table) {
    needs!(docker(), program("redis-server"), program("redis-benchmark"));
    let image = Image::with_shell().host_program("redis-server").host_program("redis-benchmark").build();
    let target = Container::start(&image, &[], &["redis-server", "--save", ""]).ready("Ready to accept");
    let (folder, network) = (scratch(), format!("--network=container:{}", target.name()));
    let load = || {
        let requests = ["redis-benchmark", "--csv", "-n", "100000", "-t", "set"];
        let results = docker(&[&["run", "--rm", &network, image.name()], &requests[..]].concat());
        let rate = results.lines().last().and_then(|row| row.split(',').nth(1)?.trim_matches('"').parse::<f64>().ok());
        Duration::from_secs_f64(100_000.0 / rate.expect("a rate"))
    };
    let mut watched = || {
        let mut watch = gdbside(&["catch", target.name(), "-o"]).args([folder.path().join("never")]).spawn();
        watch.expect_stderr("watching");
        let time = load();
        assert!(process::tracer(target.pid()).is_some(), "the watch has ended");
        watch.signal(Signal::SIGINT);
        target.assert_released();
        time
    };
    let [watched, alone] = medians(21, [&mut watched, &mut || load()]);
    table.compare(
        "`catch`, 100,000 requests to a watched redis",
        watched,
        ("unwatched", alone),
        Goal::AtMostTimes(1.02),
    );
}

/// The longest stall that the hoarder notices during `work`.
fn stall_during(target: &Container, work: impl FnOnce()) -> Duration {
    let before = target.logs().len();
    work();
    target.assert_runs_on();
    let logs = target.logs();
    let stalls =
        logs[before..].lines().filter_map(|line| line.strip_prefix("stalled ")?.strip_suffix(" ms")?.parse().ok());
    Duration::from_millis(stalls.max().unwrap_or(0))
}

/// Follows the sidecar's processes until the command ends, and returns the most that one of them had in memory.
fn agents_memory(target: &Container, command: &mut Running) -> u64 {
    command.expect_stderr("Capturing");
    let table = docker(&["top", &target.sidecars()[0], "-o", "pid"]);
    let agents: Vec<_> =
        table.lines().filter_map(|line| procfs::process::Process::new(line.trim().parse().ok()?).ok()).collect();
    let mut most = 0;
    wait_until("the agent's end", || {
        let peaks = agents.iter().filter_map(|agent| agent.status().ok()?.vmhwm);
        peaks.max().inspect(|&peak| most = most.max(peak * 1024)).is_none()
    });
    most
}

fn stall(table: &mut Table) {
    needs!(docker(), program("gcore"));
    let image = Image::distroless().app(Program::fixture("hoarder.c").flags(&["-O1"]).build()).build();
    let start = |last: &[&str]| {
        Container::start(&image, &[], &[&["/app/hoarder", MEBIBYTES], last].concat()).ready("turn 100\n")
    };
    // gcore would write out the reserved terabyte, so its target has none.
    let (target, gcores_target) = (start(&["reserve"]), start(&[]));
    let (memory, wholes) = (Cell::new(0), RefCell::new(Vec::new()));
    let mut ours = || {
        let folder = scratch();
        stall_during(&target, || {
            let mut catch =
                gdbside(&["catch", target.name(), "--now", "-o"]).args([folder.path().join("bundle")]).spawn();
            memory.set(memory.get().max(agents_memory(&target, &mut catch)));
            wholes.borrow_mut().push(catch.finish().succeeds().never_says("partial").elapsed);
        })
    };
    let mut theirs = || {
        let folder = scratch();
        stall_during(&gcores_target, || {
            run(Command::new("gcore").arg("-o").arg(folder.path().join("core")).arg(gcores_target.pid().to_string()))
                .succeeds();
        })
    };
    let [ours, theirs] = medians(3, [&mut ours, &mut theirs]);
    let whole = median(wholes.take().split_off(1));
    table.compare("`catch --now`, the stall of a 4 GiB process", ours, ("`gcore`", theirs), Goal::TimesBetter(2.0));
    table.compare("`catch --now`, the whole command, 4 GiB", whole, ("`gcore`'s stall", theirs), Goal::None);
    table.bound("`catch --now`, the agent's memory, 4 GiB", Figure::Bytes(memory.get()), Figure::Bytes(200_000_000));

    let (folder, pid) = (scratch(), target.pid());
    let mut watch = gdbside(&["catch", target.name(), "-o"]).args([folder.path().join("bundle")]).spawn();
    watch.expect_stderr("watching");
    let crashed = Instant::now();
    kill(Pid::from_raw(pid), Signal::SIGUSR1).expect("signal the target");
    wait_until("its end", || !process::is_alive(pid));
    let delay = crashed.elapsed();
    watch.finish().exits_with(139);
    table.compare("`catch`, from a crash of 4 GiB to its exit", delay, ("`gcore`'s stall", theirs), Goal::None);
}
