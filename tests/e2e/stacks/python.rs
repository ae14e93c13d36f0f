//! Python frames beside the native ones.

use std::path::PathBuf;
use std::process::Command;

use gdbside_tests::{cache, needs};

use super::support::{Job, Stacks, frames, line_of, list, source, text};

/// One for each way that CPython has laid out its frames. Debian's is static and stripped.
const VERSIONS: [&str; 6] = ["python-3.8", "python-3.10", "python-3.12", "pytorch", "python-3.14", "python-3.15"];
const DEBIAN: &str = "/usr/bin/python3";

fn python(environment: &str) -> PathBuf {
    cache::environment(environment).join("bin/python")
}

fn threads(python: impl Into<PathBuf>, mode: &str) -> Job {
    Job::ready(Command::new(python.into()).arg(source("threads.py")).arg(mode))
}

#[test]
fn every_version_gives_its_frames_in_their_place_and_the_holder_of_the_gil() {
    needs!(file(DEBIAN));
    for environment in VERSIONS {
        needs!(conda(environment));
    }
    let at = |function, comment| format!("{function} {}", line_of("threads.py", comment));
    for python in VERSIONS.map(python).into_iter().chain([DEBIAN.into()]) {
        let job = threads(&python, "gil");
        let waits_for_gil = |stacks: &Stacks| stacks.threads().any(|thread| thread["wait"]["kind"] == "gil");
        let stacks =
            Stacks::when(job.stacks(), |it| waits_for_gil(it) && it.reaches(&["ffi_call"]) && it.reaches(&["größe"]));

        // `sorted` is native, and lies between the two.
        let between = [&at("größe", "in the key"), "_PyEval_EvalFrameDefault", &at("sort_slowly", "in sorted")];
        stacks.has_frames(&between).has_frames(&["ffi_call", &at("hog_the_gil", "with the GIL"), "main", "<module>"]);
        let holders: Vec<_> =
            stacks.threads().filter(|thread| thread["holds_gil"] == true).map(|it| &it["tid"]).collect();
        assert_eq!(holders, [job.pid()], "{}", python.display());
    }
}

#[test]
fn threads_that_wait_on_an_event_are_healthy_and_on_crossed_locks_are_not() {
    needs!(file(DEBIAN));
    let job = threads(DEBIAN, "idle");
    let idle = Stacks::when(job.stacks(), |it| it.reaches(&["Event.wait"]) && it.reaches(&["größe"]));
    idle.outcome.check(idle.kinds().is_empty(), "no finding");
    let place = line_of("threads.py", "with second");
    Stacks::finding(threads(DEBIAN, "locks").stacks(), "likely-deadlock", &["2 threads", "Python lock", &place]);
}

#[test]
fn a_stuck_data_loader_is_traced_to_its_worker_and_line() {
    needs!(conda("pytorch"));
    let job = Job::ready(Command::new(python("pytorch")).arg(source("loader.py")));
    let place = format!("`Samples.__getitem__` ({})", line_of("loader.py", "os.read"));
    let stacks = Stacks::finding(job.stacks(), "data-loader", &[&place, "1 worker", "`train`"]);

    assert_eq!(stacks.kinds(), ["data-loader"]);
    let [(worker, thread)] = stacks.members("data-loader", "threads")[..] else { panic!("{}", stacks.outcome) };
    assert_eq!(worker["parent"], job.pid());
    assert!(frames(thread).iter().any(|frame| frame.starts_with("_worker_loop")));
    assert!(list(&thread["frames"]).iter().any(|frame| text(&frame["origin"]) == "native"));
}
