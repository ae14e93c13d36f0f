//! The prompt is gdb's own, on a real terminal.

use gdbside_tests::keys::{CTRL_A, CTRL_C, CTRL_D, CTRL_P, CTRL_U, ENTER, LEFT, TAB, UP};
use gdbside_tests::{Container, Terminal, docker, needs, process, wait_until};
use nix::sys::signal::Signal;

use super::{PROMPT, attach, running_quirky, running_ticker};

fn at_prompt(target: &Container) -> Terminal {
    let mut terminal = attach(target, &["-b", "tick"]).terminal(30, 100);
    terminal.expect("Breakpoint 1, ").expect(PROMPT);
    terminal
}

fn in_tui(target: &Container) -> Terminal {
    let mut terminal = at_prompt(target);
    terminal.type_line("tui enable").expect_on_screen("void tick(long round) {");
    terminal.expect_screen("the alternate screen", |screen| screen.alternate_screen());
    terminal
}

#[test]
fn lines_are_edited_recalled_and_completed() {
    needs!(docker());
    let target = running_ticker();
    let mut terminal = at_prompt(&target);

    terminal.press("junk").press(CTRL_U).press("13").press(LEFT).press("2").press(CTRL_A).type_line("p ");
    terminal.expect("$1 = 123").expect(PROMPT).press(UP).type_line("4").expect("$2 = 1234");
    // Docker's own client holds Ctrl-P back, as the start of its detach sequence.
    terminal.expect(PROMPT).press(CTRL_P).expect("p 1234").press(CTRL_P).press(ENTER).expect("$3 = 123\r");
    terminal.expect(PROMPT).press("p per_thr").press(TAB).expect("ead").press(ENTER).expect("$4 = 100");

    terminal.expect(PROMPT).press(CTRL_D).exits_with(0);
    target.assert_runs_on();
}

#[test]
fn the_size_is_right_from_the_start_and_follows_the_window() {
    needs!(docker());
    let target = running_ticker();
    let mut terminal = attach(&target, &["--ex", "show width", "--ex", "show height"]).terminal(50, 200);
    terminal.expect("a line is 200.").expect("a page is 50.").expect(PROMPT).resize(30, 90);

    wait_until("gdb to learn the size", || {
        terminal.type_line("python print('size', gdb.parameter('height'), gdb.parameter('width'))").expect(PROMPT);
        terminal.transcript().contains("size 30 90")
    });
    terminal.type_line("quit").exits_with(0);
}

#[test]
fn the_tui_shows_the_source_and_follows_the_program() {
    needs!(docker());
    let target = running_ticker();
    let mut terminal = in_tui(&target);
    terminal.type_line("next").expect_on_screen("L24");
    terminal.type_line("quit").exits_with(0);
    target.assert_runs_on();
}

#[test]
fn ctrl_c_stops_a_program_that_blocks_sigint_without_its_seeing_a_signal() {
    needs!(docker());
    let target = running_quirky(&["signalfd"]);
    let (mut terminal, pid) = (at_prompt(&target), target.pid());
    terminal.type_line("disable").expect(PROMPT);

    // Many times, since one key must never leave a second stop behind.
    for _ in 0..50 {
        terminal.type_line("continue").expect("Continuing.").until("the target to run", || !process::is_stopped(pid));
        terminal.press(CTRL_C).expect(PROMPT).type_line("bt").expect("in main").expect(PROMPT);
    }

    terminal.type_line("quit").exits_with(0);
    target.assert_runs_on();
}

#[test]
fn ctrl_c_at_the_prompt_drops_the_line_and_keeps_the_session() {
    needs!(docker());
    let target = running_ticker();
    let mut terminal = at_prompt(&target);
    terminal.press("junk").expect("junk").press(CTRL_C).expect("Quit").expect(PROMPT);
    terminal.type_line("p 1").expect("$1 = 1").expect(PROMPT).type_line("quit").exits_with(0);
}

#[test]
fn the_users_gdbinit_is_read_with_what_it_sources() {
    needs!(docker());
    let target = running_ticker();
    let mut terminal = attach(&target, &[])
        .home_file(".gdbinit", "set prompt (mine) \nsource ~/.gdb/macros.gdb\n")
        .home_file(".gdb/macros.gdb", "define answer\n  p 6 * 7\nend\n")
        .terminal(30, 100);
    terminal.expect("(mine)").type_line("answer").expect("$1 = 42").expect("(mine)").type_line("quit").exits_with(0);
}

#[test]
fn a_session_works_whatever_language_expressions_are_in() {
    needs!(docker());
    let target = running_ticker();
    for language in ["fortran", "pascal"] {
        let session = attach(&target, &["-b", "tick"]).home_file(".gdbinit", format!("set language {language}\n"));
        let outcome = session.batch(&["show language", "kill"]).run();
        outcome.succeeds().stdout_has_in_order(&["Breakpoint 1, tick", language, "leaves an attached program"]);
    }
}

#[test]
fn history_is_kept_between_sessions_if_the_gdbinit_asks_for_it() {
    needs!(docker());
    let (target, state) = (running_ticker(), tempfile::tempdir().unwrap());
    let session = || {
        attach(&target, &[])
            .env("XDG_STATE_HOME", state.path())
            .home_file(".gdbinit", "set history save on\n")
            .terminal(30, 100)
    };
    session().expect(PROMPT).type_line("p 6 * 7").expect(PROMPT).press(CTRL_D).exits_with(0);
    session().expect(PROMPT).type_line("show commands").expect("p 6 * 7").expect(PROMPT).press(CTRL_D).exits_with(0);
}

#[test]
fn it_is_restored_when_the_client_is_terminated_in_the_tui() {
    needs!(docker());
    let target = running_ticker();
    let mut terminal = in_tui(&target);
    terminal.signal(Signal::SIGTERM);
    terminal.wait();
    terminal.assert_restored();
    target.assert_runs_on();
}

#[test]
fn it_is_restored_when_the_target_dies_in_the_tui() {
    needs!(docker());
    let target = running_ticker();
    let mut terminal = in_tui(&target);
    docker(&["kill", target.name()]);
    terminal.exits_with(0).expect_on_screen("SIGKILL");
}
