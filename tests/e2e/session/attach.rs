//! The course of an `attach`, its options and its exit statuses.

use std::fs;

use gdbside_tests::fixtures::{start_ticker, ticker, with_ticker};
use gdbside_tests::{FreshInstall, Image, backtraces, docker, gdbside, needs, process, wait_until};
use nix::sys::signal::Signal;

use super::{TICK_SOURCE, attach, running_ticker};

#[test]
fn a_batch_stops_at_the_breakpoint_and_leaves_the_target_as_it_was() {
    needs!(docker());
    let target = running_ticker();
    let code = process::code(target.pid());

    let outcome = attach(&target, &["-b", "tick"]).batch(&["p per_thread", "bt"]).run();

    outcome.succeeds().stdout_has_in_order(&["Breakpoint 1, tick (round=", TICK_SOURCE, "$1 = 100", "#0"]);
    assert_eq!(backtraces(&outcome.stdout), [["tick", "main"]], "{outcome}");
    outcome.never_says("warning").never_says("\x1b");
    target.assert_runs_on();
    assert_eq!(process::code(target.pid()), code);
}

#[test]
fn with_no_breakpoint_it_stops_where_the_program_is() {
    needs!(docker());
    let target = running_ticker();

    let outcome = gdbside(&["attach", &target.id()[..12]]).batch(&["thread apply all bt"]).run();

    let traces = backtraces(&outcome.succeeds().stdout);
    let threads_in = |function: &str| traces.iter().filter(|trace| trace.iter().any(|name| name == function)).count();
    assert_eq!((threads_in("main"), threads_in("worker")), (1, 2), "{outcome}");
    target.assert_runs_on();
}

#[test]
fn one_line_on_stderr_says_that_only_the_cpu_can_be_debugged_and_why() {
    needs!(docker());
    let outcome = attach(&running_ticker(), &[]).batch(&["p 1"]).run();
    let notes: Vec<&str> = outcome.succeeds().stderr.lines().filter(|line| !line.contains("first use")).collect();
    let is_verdict = |line: &str| line.contains("only CPU") && line.contains("/dev/dri");
    outcome.check(matches!(notes[..], [line] if is_verdict(line)), "one note, on the CPU and /dev/dri");
    outcome.check(!outcome.stdout.contains("CPU"), "no note on stdout");
}

#[test]
fn the_first_use_packs_this_hosts_gdb_and_later_ones_reuse_it() {
    needs!(docker());
    let (target, install) = (running_ticker(), FreshInstall::create());
    let session = || install.gdbside(&["attach", target.name(), "-b", "tick"]).batch(&[]).run();
    session().succeeds().stdout_has(TICK_SOURCE).stderr_has("acking");
    session().succeeds().stdout_has(TICK_SOURCE).never_says("acking");
    install.uninstall(&target);
}

#[test]
fn breakpoints_repeat_and_take_lines_and_conditions() {
    needs!(docker());
    let breakpoints = ["-b", "worker", "--break", "ticker.c:24 if round % 7 == 0"];
    attach(&running_ticker(), &breakpoints)
        .batch(&["p round % 7", "continue", "p round % 7"])
        .run()
        .succeeds()
        .stdout_has_in_order(&["Breakpoint 2, tick", "fflush(stdout);", "$1 = 0", "Breakpoint 2, tick", "$2 = 0"]);
}

#[test]
fn a_misspelt_breakpoint_stays_pending_with_near_matches_until_the_batch_is_interrupted() {
    needs!(docker());
    let target = running_ticker();
    let mut session = attach(&target, &["-b", "wroker"]).batch(&[]).spawn();
    session.expect_stderr("wroker").expect_stderr("pending").expect_stderr("worker").signal(Signal::SIGINT);
    session.wait().exits_with(128 + 2).never_says("Traceback");
    target.assert_runs_on();
}

#[test]
fn a_timeout_ends_a_busy_command_and_releases_the_target() {
    needs!(docker());
    let target = running_ticker();
    attach(&target, &["--timeout", "2s"]).batch(&["shell sleep 600"]).run().exits_with(124);
    target.assert_runs_on();
}

#[test]
fn a_failed_command_fails_the_batch_but_not_the_commands_after_it() {
    needs!(docker());
    let outcome = attach(&running_ticker(), &[]).batch(&["p no_such_variable", "p 6 * 7"]).run();
    outcome.exits_with(1).stderr_has("No symbol \"no_such_variable\"").stdout_has("= 42");
}

#[test]
fn a_command_can_source_a_script_of_the_users() {
    needs!(docker());
    let (target, folder) = (running_ticker(), tempfile::tempdir().unwrap());
    fs::write(folder.path().join("my steps.gdb"), "commands\n  p per_thread\nend\nsource more.py\n").unwrap();
    fs::write(folder.path().join("more.py"), "print(6 * 7)").unwrap();
    let mut command = attach(&target, &["-b", "tick"]).current_dir(&folder).batch(&["source my steps.gdb", "continue"]);
    command.run().succeeds().stdout_has_in_order(&["\n42\n", "Breakpoint 1, tick", "$1 = 100"]);
}

#[test]
fn after_a_timeout_a_batch_shows_its_stacks_and_changes_nothing() {
    needs!(docker());
    let target = running_ticker();
    // Packing must not use up the time.
    attach(&target, &[]).batch(&[]).run().succeeds();
    let outcome = attach(&target, &["-b", "worker", "--timeout", "8s"]).batch(&["call (void) exit(1)", "bt"]).run();
    outcome.exits_with(124).stdout_has("in main");
    target.assert_runs_on();
}

#[test]
fn the_prompt_reads_a_pipe_and_its_end_detaches() {
    needs!(docker());
    let target = running_ticker();
    let outcome = attach(&target, &["-b", "tick", "--ex", "p 1"]).spawn().send("p per_thread\nup\n").finish();
    outcome.succeeds().stdout_has_in_order(&["$1 = 1", "$2 = 100", "tick(round);"]);
    target.assert_runs_on();
}

#[test]
fn the_end_of_the_target_is_reported_and_is_no_failure() {
    needs!(docker());
    let target = running_ticker();
    let commands = ["up", "set var rounds = round + 1", "set var argc = 3", "set var argv[2] = \"7\"", "delete", "c"];
    attach(&target, &["-b", "tick"]).batch(&commands).run().succeeds().stderr_has("exited with status 7");
    wait_until("the sidecar to go", || target.sidecars().is_empty());
}

#[test]
fn a_pause_ends_when_its_budget_does() {
    needs!(docker());
    let target = running_ticker();
    let mut session = attach(&target, &["-b", "tick", "--max-pause", "6s"]).spawn();
    session.expect(TICK_SOURCE);

    let ticks = target.logs().lines().count();
    target.wait_for_log(&format!("tick {}\n", ticks + 3));

    session.finish().stderr_has("--max-pause");
    target.assert_runs_on();
}

#[test]
fn shell_commands_and_pipes_work_on_an_image_with_no_shell() {
    needs!(docker());
    let target = start_ticker(&with_ticker(Image::distroless(), &ticker()).build(), &[]);
    let commands = ["shell echo $((6 * 7))", "pipe info threads | grep -c pause", "| -d :: p 1 | 4 :: head -c 5"];
    let outcome = attach(&target, &[]).batch(&commands).run();
    outcome.succeeds().stdout_has("\n42\n2\n$1 = ").never_says("sh:");
}

#[test]
fn files_that_gdb_writes_come_back_in_a_new_folder_and_stay_out_of_the_target() {
    needs!(docker());
    let (target, folder) = (running_ticker(), tempfile::tempdir().unwrap());
    fs::write(folder.path().join("gdb.txt"), "mine").unwrap();

    let commands = ["set logging enabled on", "p 6 * 7", "set logging enabled off", "gcore ticker.core"];
    let outcome = attach(&target, &[]).current_dir(&folder).batch(&commands).run();

    outcome.succeeds();
    let mut entries = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let Some(returned) = entries.find(|path| path.is_dir()) else { panic!("expected a new folder\n{outcome}") };
    outcome.stderr_has(returned.file_name().unwrap().to_str().unwrap());
    assert_eq!(fs::read_to_string(returned.join("gdb.txt")).unwrap(), "$1 = 42\n");
    assert!(fs::read(returned.join("ticker.core")).unwrap().starts_with(b"\x7fELF"));
    assert_eq!(fs::read_to_string(folder.path().join("gdb.txt")).unwrap(), "mine");
    assert_eq!(docker(&["diff", target.name()]), "");
}

#[test]
fn a_log_that_grows_at_every_stop_comes_back_whole() {
    needs!(docker());
    let (target, folder) = (running_ticker(), tempfile::tempdir().unwrap());
    let commands = ["set logging enabled on", "p 1", "continue", "p 2", "continue", "p 3"];
    attach(&target, &["-b", "tick"]).batch(&commands).current_dir(&folder).run().succeeds();
    let files = std::fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    let log = std::fs::read_to_string(files.join("gdb.txt")).unwrap();
    assert_eq!(log.lines().filter(|line| line.starts_with('$')).collect::<Vec<_>>(), ["$1 = 1", "$2 = 2", "$3 = 3"]);
}

#[test]
fn after_a_detach_no_pause_is_counted() {
    needs!(docker());
    let commands = ["detach", "shell sleep 7", "p 1"];
    attach(&running_ticker(), &["--max-pause", "6s"]).batch(&commands).run().succeeds().stdout_has("$1 = 1");
}
