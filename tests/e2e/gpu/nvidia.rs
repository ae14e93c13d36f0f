//! cuda-gdb on a real NVIDIA GPU, in an image with no shell.

use gdbside_tests::dap::{Editor, named};
use gdbside_tests::fixtures::line_of;
use gdbside_tests::gpu::{NVIDIA_OPTIONS, cuda_image, nvidia_options};
use gdbside_tests::{Container, Outcome, docker, keys, repository};
use nix::sys::signal::Signal;
use serde_json::json;

use super::{ON_THE_GPU, gdbside};

const PROMPT: &str = "(cuda-gdb) ";
const STOP: &str = "CUDA thread hit Breakpoint 1";
const THREAD_5: &[&str] = &["cuda thread 5", "next", "next", "p element"];

macro_rules! needs_gpu {
    () => {
        gdbside_tests::needs!(variable(NVIDIA_OPTIONS).optional(), docker(), program("nvcc"))
    };
}

fn start(options: &[&str]) -> Container {
    let gpu = nvidia_options();
    let options: Vec<&str> = gpu.iter().map(String::as_str).chain(options.iter().copied()).collect();
    Container::start(&cuda_image(), &options, &["/app/array-transform", "0"]).ready("round 1:")
}

#[track_caller]
fn shows_thread_5(outcome: &Outcome) {
    println!("{outcome}");
    outcome.succeeds().stderr_has(ON_THE_GPU).stdout_has_in_order(&[STOP, "int position =", "$1 = 5"]);
}

fn attach(target: &Container) -> gdbside_tests::Gdbside {
    gdbside(&["attach", target.name(), "--source", "cli/examples", "-b", "Transform"])
}

#[test]
fn attach_stops_in_a_running_kernel_and_leaves_nothing() {
    needs_gpu!();
    let target = start(&[]);
    gdbside(&["doctor", target.name()]).run().succeeds().stdout_has("Ready to debug GPU and CPU code");
    for _ in 0..2 {
        shows_thread_5(&attach(&target).batch(THREAD_5).run());
        target.assert_runs_on();
    }
    let changes = docker(&["diff", target.name()]);
    assert!(!changes.contains("A /tmp/"), "{changes}");
}

#[test]
fn attach_needs_no_root_and_no_capability() {
    needs_gpu!();
    let target = start(&["--read-only", "--tmpfs", "/tmp:exec", "-u", "1000", "--cap-drop", "ALL"]);
    shows_thread_5(&attach(&target).batch(THREAD_5).run());
    target.assert_runs_on();
}

#[test]
fn run_stops_in_the_first_kernel_even_with_a_read_only_root() {
    needs_gpu!();
    for options in [&[][..], &["--read-only", "-u", "1000"]] {
        let session = gdbside(&["run", "--source", "cli/examples", "-b", "Transform"]).batch(THREAD_5).args(options);
        let outcome = session.args(nvidia_options()).args([cuda_image().name(), "/app/array-transform"]).run();
        shows_thread_5(outcome.never_says("round 1"));
    }
}

#[test]
fn the_target_survives_a_client_that_is_killed_at_a_stop_or_while_it_runs() {
    needs_gpu!();
    let target = start(&[]);
    for (input, output) in
        [("p 1\n", "$1 = 1"), ("disable\ncontinue\n", "Continuing"), ("ignore 1 999999\nc\n", "Continuing")]
    {
        let mut session = attach(&target).spawn();
        session.expect(STOP).send(input).expect(output).signal(Signal::SIGKILL);
        target.assert_runs_on();
    }
}

#[test]
fn at_a_terminal_the_program_is_interrupted_and_left_running() {
    needs_gpu!();
    let target = start(&[]);
    let mut terminal = attach(&target).terminal(50, 200);
    terminal.expect(STOP).expect(PROMPT).type_line("disable").expect(PROMPT).type_line("continue").expect("Continuing");
    let rounds = target.logs().lines().count();
    terminal.until("another round", || target.logs().lines().count() > rounds);
    terminal.press(keys::CTRL_C).expect(PROMPT).type_line("enable").expect(PROMPT).type_line("continue");
    terminal.expect(STOP).expect(PROMPT).type_line("quit").exits_with(0);
    target.assert_runs_on();
}

/// The program's thread then waits inside the driver's debugging library, which the detach unloads.
#[test]
fn the_target_survives_a_detach_straight_after_the_attach() {
    needs_gpu!();
    let target = start(&[]);
    for commands in [&["bt"][..], &["quit"], &["detach"]].repeat(2) {
        gdbside(&["attach", target.name()]).batch(commands).run().succeeds();
        target.assert_runs_on();
    }
    let over_mi = || gdbside(&["attach", "--mi", target.name()]).spawn();
    for _ in 0..3 {
        over_mi().expect_stderr(ON_THE_GPU).signal(Signal::SIGKILL);
        target.assert_runs_on();
        over_mi().expect("(gdb)").signal(Signal::SIGKILL);
        target.assert_runs_on();
        over_mi().send("1-target-detach\n").expect("1^done").finish().succeeds();
        target.assert_runs_on();
    }
}

#[test]
fn an_editor_steps_in_a_kernel_and_leaves_the_program_running() {
    needs_gpu!();
    let (target, line) = (start(&[]), line_of("cli/examples/array-transform.cu", "int position ="));
    for leaves_while_it_runs in [false, true, false, true] {
        let mut editor = Editor::start();
        editor.begin("attach", json!({"target": target.name(), "source": [repository().join("cli/examples")]}));
        editor.break_at(&line, json!({}));
        let thread = editor.first_stop("breakpoint")["threadId"].take();
        editor.run_to("next", &thread, "step");
        let frame = editor.run_to("next", &thread, "step");
        assert_eq!(frame["line"], line.1 + 2);
        let locals = editor.locals(&frame);
        assert_eq!(named(&locals, "element")["value"], named(&locals, "position")["value"]);
        if leaves_while_it_runs {
            editor.ask("setBreakpoints", json!({"source": {"path": line.0}, "breakpoints": []}));
            editor.ask("continue", json!({"threadId": thread}));
        }
        editor.disconnect();
        target.assert_runs_on();
    }
}
