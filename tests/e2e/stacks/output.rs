//! The text, the JSON and the page, and what is said of targets that fail.

use std::path::Path;
use std::process::Command;

use gdbside_tests::{gdbside, needs, run};

use super::support::{Job, Stacks, fixture, line_of, list, text};

const NO_SUCH_PROCESS: &str = "pid/2147483647";

fn deadlocked() -> Job {
    let job = Job::start(fixture("locks.c").build(), &["cycle"]);
    Stacks::when(job.stacks(), |stacks| stacks.names("deadlock", "queued").len() == 2 && stacks.reaches(&["rest"]));
    job
}

#[test]
fn findings_come_first_and_equal_stacks_are_merged() {
    let (locks, crowd) = (deadlocked(), Job::start(fixture("crowd.c").build(), &["65"]));
    Stacks::when(crowd.stacks(), |stacks| {
        stacks.threads().filter(|it| it["wait"]["kind"] == "condition").count() == 64
    });
    let outcome = gdbside(&["stacks", &crowd.target(), &locks.target()]).run();
    outcome.succeeds().stdout_has_in_order(&[
        "deadlock: ",
        "queued behind",
        "teller-1 (tid",
        "64 threads of `crowd`",
        "idle ×64",
    ]);
    outcome
        .check(outcome.stdout.starts_with("deadlock: "), "the finding first")
        .stdout_has("70 threads in 2 processes");
}

#[test]
fn the_json_has_the_promised_keys() {
    let job = deadlocked();
    let stacks = Stacks::take(job.stacks());
    let process = &stacks.processes()[0];
    assert_eq!((&stacks.json["version"], text(&process["target"])), (&1.into(), job.target().as_str()));
    assert!(
        process["pid"] == job.pid()
            && text(&process["command"]).ends_with("locks cycle")
            && process["pause_ms"].is_f64()
    );
    let thread = stacks.thread("teller-1");
    assert!(thread["tid"].is_i64() && thread["state"] == "sleeping");
    let frame = list(&thread["frames"]).iter().find(|frame| frame["function"] == "transfer").unwrap();
    assert_eq!(frame["file"], "/build/tests/fixtures/stacks/locks.c");
    assert!(frame["line"].is_u64() && text(&frame["module"]).ends_with("/locks"));
}

#[test]
fn a_target_that_fails_is_reported_and_the_others_are_shown() {
    let job = deadlocked();
    let stacks = Stacks::take(gdbside(&["stacks", NO_SUCH_PROCESS, &job.target(), &job.target()]));
    assert_eq!((stacks.kinds(), stacks.processes().len()), (vec!["deadlock"], 1));
    assert_eq!(stacks.json["errors"][0]["target"], NO_SUCH_PROCESS);
    stacks.outcome.stderr_has("no process 2147483647");
}

#[test]
fn bad_input_is_refused_with_the_next_step() {
    let job = super::findings::waits("pipe-read");
    Stacks::finding(job.stacks(), "pipe", &["partner"]);
    assert_eq!(Stacks::take(job.stacks().args(["--process", "partner"])).processes().len(), 1);

    gdbside(&["stacks", NO_SUCH_PROCESS]).run().refuses("no process", "ps");
    job.stacks().args(["--process", "nobody"]).run().refuses("waits pipe-read", "--process");
    job.stacks().args(["--html", "/no/such/folder/page.html"]).run().refuses("/no/such/folder", "--html");
    job.stacks().args(["--timeout", "1ns"]).run().exits_with(124).stderr_has("--timeout");
    job.stacks().args(["--samples", "0"]).run().exits_with(2);
    gdbside(&["stacks"]).run().exits_with(2);
}

/// The page as Chromium holds it once its script has run.
fn in_chromium(page: &Path, search: &str) -> String {
    let profile = tempfile::tempdir().unwrap();
    let mut command = Command::new("chromium");
    command.args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--no-first-run"]);
    command.args(["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", "--dump-dom"]);
    command.arg(format!("--user-data-dir={}", profile.path().display()));
    run(command.arg(format!("file://{}#{search}", page.display()))).succeeds().stdout.clone()
}

#[test]
fn the_page_has_findings_sources_and_a_search_that_works() {
    needs!(program("chromium"));
    let job = deadlocked();
    let page = job.folder.path().join("page.html");
    job.stacks().args(["--html"]).args([&page]).run().succeeds().stdout_has("deadlock: ");

    let dom = in_chromium(&page, "withdraw");
    let line = line_of("locks.c", "pthread_mutex_lock(second)").replace("locks.c:", "");
    for expected in
        ["<b>deadlock</b>", "5 threads of <code>locks</code>", &format!("{line}    pthread_mutex_lock(second);</mark>")]
    {
        assert!(dom.contains(expected), "expected {expected:?} in\n{dom}");
    }
    let is_hidden = |name: &str| {
        let heading = dom.find(&format!("): {name} (tid")).unwrap_or_else(|| panic!("no branch of {name} in\n{dom}"));
        dom[dom[..heading].rfind("<details").unwrap()..heading].contains("hidden")
    };
    assert_eq!(["teller-2", "teller-1", "auditor"].map(is_hidden), [false, true, true]);
    assert_eq!(dom.matches("frame own match").count(), 1);
}

#[test]
fn names_from_the_target_stay_text() {
    needs!(program("chromium"));
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("\"><img src=x>\x1b[2J\ndeadlock: ");
    run(Command::new("cp").arg(fixture("waits.c").flags(&["-s"]).build()).arg(&program)).succeeds();
    let job = Job::start(&program, &["spin"]);
    let page = job.folder.path().join("page.html");

    let outcome = job.stacks().args(["--html"]).args([&page]).env("CLICOLOR_FORCE", "1").run();
    outcome.succeeds().stdout_has("\"><img src=x>\\u{1b}[2J\\ndeadlock").never_says("\x1b[2J").never_says("\ndeadlock");
    let dom = in_chromium(&page, "");
    assert!(dom.contains("<i>\"&gt;&lt;img src=x&gt;") && !dom.contains("<img src=\"x\""), "{dom}");
    assert!(text(&Stacks::take(job.stacks()).processes()[0]["command"]).contains("\x1b[2J\n"));
}
