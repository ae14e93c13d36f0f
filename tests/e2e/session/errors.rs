//! What cannot work says why, and what to do next.

use std::process::Command;

use gdbside_tests::fixtures::{start_ticker, ticker, ticker_image, with_ticker};
use gdbside_tests::{Container, Engine, Image, Running, docker, gdbside, needs, process, unique_name, wait_until};

use super::{attach, running_ticker};

#[test]
fn bad_usage_is_status_2_and_names_the_word() {
    let cases: [(&[&str], &str); 7] = [
        (&["attach", "app", "--brake", "main"], "--break"),
        (&["run", "--no-such-option", "image"], "--no-such-option"),
        (&["attach"], "TARGET"),
        (&["attach", "pid/one"], "pid/one"),
        (&["attach", "app", "--timeout", "soon"], "soon"),
        (&["attach", "app", "--ex", "commands 1"], "source FILE"),
        (&["completions", "cmd.exe"], "bash"),
    ];
    for (arguments, word) in cases {
        let outcome = gdbside(arguments).run();
        outcome.exits_with(2).stderr_has(word).check(outcome.stdout.is_empty(), "nothing on stdout");
    }
}

#[test]
fn no_engine() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("absent.sock").display().to_string();
    gdbside(&["attach", "app"]).engine(&Engine::at(format!("unix://{socket}"))).run().refuses(&socket, "");
}

#[test]
fn an_unknown_container() {
    needs!(docker());
    let name = unique_name();
    gdbside(&["attach", &name]).run().refuses(&name, "");
}

#[test]
fn a_stopped_container() {
    needs!(docker());
    let target = running_ticker();
    docker(&["kill", target.name()]);
    docker(&["wait", target.name()]);
    attach(&target, &[]).run().refuses(target.name(), "start");
}

#[test]
fn a_missing_folder_of_sources_or_symbols() {
    needs!(docker());
    let target = running_ticker();
    for option in ["--source", "--symbols"] {
        let outcome = attach(&target, &[option, "no/such/folder"]).batch(&[]).run();
        outcome.stderr_has("no/such/folder").check(!outcome.status.success(), "a failure");
    }
}

#[test]
fn a_toolkit_with_no_gdb() {
    needs!(docker());
    let target = running_ticker();
    attach(&target, &["--toolkit", ticker_image().name()]).batch(&[]).run().refuses("gdb", "--toolkit");
    target.assert_runs_on();
}

#[test]
fn a_tracer_inside_the_container_is_named() {
    needs!(docker(), program("strace"));
    let image = with_ticker(Image::distroless().host_program("strace"), &ticker()).build();
    let target = start_ticker(&image, &["--cap-add=SYS_PTRACE"]);
    docker(&["exec", "--detach", target.name(), "strace", "-o", "/dev/null", "-p", "1"]);
    wait_until("strace to attach", || process::tracer(target.pid()).is_some());

    attach(&target, &[]).batch(&[]).run().refuses("`strace`", "stop");
}

#[test]
fn a_tracer_outside_the_container_is_named() {
    needs!(docker(), root(), program("strace"));
    let target = running_ticker();
    let strace = Running::spawn(Command::new("strace").args(["-o", "/dev/null", "-p", &target.pid().to_string()]));
    wait_until("strace to attach", || process::tracer(target.pid()).is_some());

    attach(&target, &[]).batch(&[]).run().refuses("`strace`", "stop").stderr_has(&strace.pid().to_string());

    drop(strace);
    target.assert_runs_on();
}

#[test]
fn a_second_session_is_refused_and_leaves_the_first_alone() {
    needs!(docker());
    let target = running_ticker();
    let mut first = attach(&target, &["-b", "tick"]).spawn();
    first.expect("Breakpoint 1, ");

    attach(&target, &[]).batch(&[]).run().refuses("`gdb`", "stop");

    first.send("continue\n").expect("Breakpoint 1, ").finish().succeeds();
    target.assert_runs_on();
}

#[test]
fn an_emulated_program_is_called_so() {
    needs!(docker(), program("qemu-x86_64-static"));
    let image = Image::distroless().host_program("qemu-x86_64-static").app(ticker().build()).build();
    let target = Container::start(&image, &[], &["/bin/qemu-x86_64-static", "/app/ticker"]).ready("tick 1\n");

    attach(&target, &["-b", "tick"]).batch(&[]).run().refuses("emulat", "");
    target.assert_runs_on();
}
