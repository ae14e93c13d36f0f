//! The harness itself: its checks must be able to fail, or the tests that rely on them prove nothing.

use std::process::Command;

use gdbside_tests::fixtures::{start_ticker, ticker_image};
use gdbside_tests::{Running, Terminal, docker, keys, needs, process, run, wait_until};

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

#[test]
#[should_panic(expected = "exit status: 3")]
fn a_failed_check_shows_how_the_command_ended() {
    run(&mut shell("exit 3")).succeeds();
}

#[test]
#[should_panic(expected = "expected \"one\" on stdout")]
fn output_is_matched_only_once() {
    Running::spawn(&mut shell("echo one two")).expect("one").expect("two").expect("one");
}

#[test]
fn the_terminal_has_a_size_and_sends_signals() {
    let script = "trap 'stty size; exit 7' INT; stty size; while :; do sleep 0.02; done";
    let mut terminal = Terminal::spawn(&mut shell(script), 50, 200);
    terminal.expect("50 200").resize(30, 90).press(keys::CTRL_C).expect_on_screen("30 90").exits_with(7);
}

#[test]
fn a_stopped_target_is_seen_as_stopped() {
    needs!(docker());
    let target = start_ticker(&ticker_image(), &[]);
    docker(&["kill", "--signal", "STOP", target.name()]);
    wait_until("the stop", || process::is_stopped(target.pid()));
    docker(&["kill", "--signal", "CONT", target.name()]);
    target.assert_runs_on();
}

#[test]
#[should_panic(expected = "has died")]
fn a_dead_process_does_not_count_as_released() {
    let child = Running::spawn(&mut shell("exit"));
    wait_until("the exit", || !process::is_alive(child.pid()));
    process::assert_released(child.pid());
}
