//! `attach --mi` in the place of gdb.

use gdbside_tests::fixtures::{assorted, ticker_image};
use gdbside_tests::{Container, Gdbside, Running, cache, gdbside, needs, process, run};
use nix::sys::signal::Signal;

use super::{in_tick, python, running_ticker};

#[test]
fn pygdbmi_drives_a_session() {
    needs!(docker(), file(cache::environment("python")));
    let (target, mut user, (path, line)) = (running_ticker(), gdbside(&[]), in_tick());
    let mut script = python("pygdbmi_session.py", &mut user);
    run(script.arg(Gdbside::executable()).args([target.name(), &path, &line.to_string()])).succeeds();
    target.assert_runs_on();
}

#[test]
fn piped_commands_wait_for_each_stop_as_with_gdb() {
    needs!(docker());
    let target = running_ticker();
    let commands =
        "1-break-insert tick\r\n2-exec-continue\n3-exec-next\n4-data-evaluate-expression per_thread\n5-nonsense\n";

    let outcome = gdbside(&["attach", "--mi", target.name()]).spawn().send(commands).finish();

    let expected =
        ["*stopped", "(gdb) \n1^done", "2^running", "breakpoint-hit", "3^running", "4^done,value=\"100\"", "5^error"];
    outcome.succeeds().stdout_has_in_order(&expected).never_says("cmd-param-changed");
    let is_mi = |line: &str| {
        line == "(gdb) " || line.trim_start_matches(char::is_numeric).starts_with(['^', '*', '=', '~', '&'])
    };
    outcome.check(outcome.stdout.lines().all(is_mi), "nothing but MI on stdout");
    target.assert_runs_on();
}

/// What MIEngine sends to attach through a `pipeTransport`.
fn attach_as_cppdbg(target: &Container) -> Running {
    let mut gdb = gdbside(&["attach", "--mi", target.name(), "/usr/bin/gdb --interpreter=mi"]).spawn();
    assert!(!gdb.expect("(gdb) ").stdout().contains("*stopped"), "{}", gdb.stdout());
    let setup = [
        "-gdb-set mi-async on",
        "-list-features",
        "-interpreter-exec console \"set pagination off\"",
        "-gdb-set auto-solib-add on",
        "-gdb-set solib-search-path /home/user/build:",
        "-file-exec-and-symbols /home/user/build/app",
        "-interpreter-exec console \"show architecture\"",
    ];
    for (token, command) in (1001..).zip(setup) {
        gdb.send(format!("{token}{command}\n")).expect(&format!("{token}^done"));
    }
    gdb.send("1-target-attach 1\n")
        .expect("=thread-group-started,id=\"i1\",pid=\"1\"")
        .expect("*stopped")
        .expect("1^done");
    gdb
}

#[test]
fn cppdbg_pauses_with_a_second_command_that_neither_attaches_nor_signals() {
    needs!(docker());
    let target = Container::start(&assorted().build(), &[], &["/app/quirky", "signalfd"]).ready("tick 1\n");
    let mut pause = gdbside(&["attach", "--mi", target.name(), "kill -5 1"]);
    pause.run().refuses("is debugging pid 1", "sends no signal");
    let mut gdb = attach_as_cppdbg(&target);
    let (debugger, sidecars) = (process::tracer(target.pid()), target.sidecars());

    gdb.send("-exec-continue\n").expect("*running");
    pause.run().succeeds();
    gdb.expect("*stopped,reason=\"signal-received\",signal-name=\"SIGTRAP\"");
    assert_eq!((process::tracer(target.pid()), target.sidecars()), (debugger, sidecars));

    // Other tools send the debugger a SIGINT.
    gdb.send("-exec-continue\n").expect("*running").signal(Signal::SIGINT);
    gdb.expect("*stopped,reason=\"signal-received\",signal-name=\"SIGINT\"");
    gdb.send("-exec-continue\n").expect("*running").finish().succeeds();
    target.assert_runs_on();
}

#[test]
fn the_exit_of_a_program_that_takes_gdb_with_it_is_reported() {
    needs!(docker());
    let target = Container::start(&ticker_image(), &[], &["/app/ticker", "0", "9"]).ready("tick 1\n");
    let mut gdb = gdbside(&["attach", "--mi", target.name(), "-b", "tick"]).spawn();
    gdb.send("-data-evaluate-expression \"main::rounds = round\"\n-exec-continue\n");
    gdb.expect("*stopped,reason=\"exited\",exit-code=\"011\"").wait().succeeds();
}
