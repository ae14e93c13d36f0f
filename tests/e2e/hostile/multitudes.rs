//! More threads than a person can read, and processes that end faster than they can be read.

use gdbside_tests::{needs, process};

use super::Target;
use crate::stacks::support::list;

#[test]
fn ten_thousand_threads_are_all_read_and_shown_as_one() {
    needs!(docker(), root());
    let target = Target::unruly("crowded", &[]);
    let stacks =
        target.stacks_when(|stacks| stacks.threads().all(|it| it["wait"].is_object() || it["name"] == "unruly"));
    assert_eq!(stacks.threads().count(), 10_000);
    assert_eq!(stacks.of_kind("deadlock").map(|it| list(&it["threads"]).len()).collect::<Vec<_>>(), [1000]);

    let (text, page) = target.text_and_page();
    text.stdout_has("idle ×8998").check(text.stdout.lines().count() < 60, "one screen");
    assert!(page.contains("idle ×8998") && page.len() < 1 << 20);
    target.assert_caught_with(&["10000 threads in 1 process"]);

    // gdb's time grows with the square of the threads, so what matters is that it can be left at any moment.
    let attached = target.command("attach").args(["--timeout", "1s"]).batch(&["thread apply all bt"]).run();
    attached.exits_with(124).stderr_has("timed out");
    target.assert_healthy();
}

#[test]
fn a_fork_storm_hides_nothing_of_the_process_that_lasts() {
    needs!(docker(), root());
    let target = Target::unruly("forking", &["--pids-limit", "48", "--cpus", "0.3"]);
    for _ in 0..5 {
        let stacks = target.stacks_when(|_| true);
        stacks.has_frames(&["rest", "bystander"]).outcome.check(stacks.outcome.stderr.is_empty(), "no complaint");
    }
    let (text, page) = target.text_and_page();
    assert!(text.stdout.contains("bystander") && page.contains("bystander"), "{text}");

    for _ in 0..3 {
        let _ = std::fs::remove_file(target.folder.path().join("now.tar.zst"));
        target.assert_caught_with(&["bystander"]).never_says("cannot").never_says("deleted");
    }
    let attached = target.command("attach").args(["--process", "1"]).batch(&["thread apply all bt"]).run();
    attached.succeeds().stdout_has("in bystander ()");
    target.command("doctor").args(["--process", "1"]).run().succeeds();
    process::assert_released(target.container.pid());
    target.container.assert_runs_on();
}
