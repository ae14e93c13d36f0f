//! The commands of the README and of `docs/` are run as they are written. `docs/testing.md` says how to add one.

mod pages;
mod stage;

use std::sync::Mutex;

use gdbside_tests::{gdbside, needs};
use nix::sys::signal::Signal;

use self::pages::Line;
use self::stage::{Stage, is_for_cluster};

const WORKERS: usize = 3;

#[test]
fn the_commands_for_an_engine_work() {
    needs!(docker(), root(), conda("compose-v2"), program("gdbserver"), program("zstd"));
    run_all(|line| !is_for_cluster(line));
}

#[test]
fn the_commands_for_a_cluster_work() {
    needs!(cluster());
    run_all(is_for_cluster);
}

#[test]
fn the_commands_that_cannot_run_here_are_understood() {
    let folder = tempfile::tempdir().unwrap();
    let nowhere = folder.path().join("nothing");
    for line in pages::blocks().iter().flatten().filter(|line| line.is_marked && line.words[0] == "gdbside") {
        let command = gdbside(&[]).args(&line.words[1..]).current_dir(&folder).env("KUBECONFIG", &nowhere);
        let outcome = command.env("DOCKER_HOST", format!("unix://{}", nowhere.display())).run();
        outcome.check(matches!(outcome.status.code(), Some(0 | 125)), format_args!("right usage in {line}"));
    }
}

fn run_all(is_chosen: fn(&Line) -> bool) {
    let mut blocks = pages::blocks();
    blocks.iter_mut().for_each(|block| block.retain(|line| !line.is_marked && is_chosen(line)));
    assert!(blocks.iter().any(|block| !block.is_empty()));
    let waiting = Mutex::new(blocks.iter());
    let work = || {
        for block in std::iter::from_fn(|| waiting.lock().unwrap().next()) {
            let stage = Stage::new();
            block.iter().for_each(|line| run(&stage, line));
        }
    };
    std::thread::scope(|scope| (0..WORKERS).for_each(|_| _ = scope.spawn(work)));
}

/// Waits for what the command is for, and then ends it as its user would.
fn run(stage: &Stage, line: &Line) {
    println!("{line}");
    let mut scene = stage.set(line);
    let mut running = scene.command.spawn();
    let (sign, statuses): (&str, &[i32]) = match (&*line.words[0], &*line.words[1]) {
        ("gdb", _) => ("in handle_request", &[0]),
        (_, "catch") if line.has("--now") => ("server", &[0]),
        (_, "catch") => ("in `handle_request`", &[139]),
        (_, "serve") => ("target remote", &[130]),
        // This machine may have no GPU.
        (_, "doctor") => ("GPU", &[0, 1]),
        _ if line.has("--mi") => ("(gdb)", &[0]),
        _ if line.has("-b") || line.has("demo") => ("Breakpoint 1, ", &[0]),
        (_, "open") => ("handle_request", &[0]),
        (_, "attach" | "run") if !line.has("--batch") => ("(gdb)", &[0]),
        (_, "attach" | "run" | "stacks") => ("main", &[0]),
        _ => ("", &[0]),
    };
    if !sign.is_empty() {
        running.expect(sign);
    }
    if line.has("serve") {
        running.signal(Signal::SIGINT);
    }
    let outcome = running.finish();
    let is_right = outcome.status.code().is_some_and(|status| statuses.contains(&status));
    outcome.check(is_right, format_args!("a status among {statuses:?} of {line}"));
}
