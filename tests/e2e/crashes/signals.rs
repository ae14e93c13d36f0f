//! Which signals count as a crash, which fault is blamed, and that the program ends as it would have.

use std::process::Command;

use gdbside_tests::{Container, Image, Program, Running, docker, needs};
use nix::sys::signal::Signal;

use super::{Bundle, LOCKED_DOWN, let_fail, recipe, start_failing};

#[test]
fn faults_that_are_handled_pass_untouched_and_a_normal_exit_writes_nothing() {
    needs!(docker());
    let (target, bundle) = (start_failing("survive", &[]), Bundle::new());
    let mut watch = bundle.watch(&target, &[]);
    let_fail(&target);
    watch.finish().exits_with(5).stderr_has("exited with status 5; no bundle was written");
    target.wait_for_log("survived 100 faults");
    bundle.assert_absent();
}

#[test]
fn a_fault_that_was_lived_through_is_not_blamed_for_a_later_crash() {
    needs!(docker());
    let outcome = Bundle::new().run(&recipe().build(), &[], &["sh", "-c", "/app/failing survive-then-abort; exit $?"]);
    outcome.exits_with(134).stdout_has("`abort` was called").never_says("SIGSEGV");
}

#[test]
fn the_first_fault_is_reported_however_its_handler_ends_the_process() {
    needs!(docker());
    for (way, status, end) in
        [("resend", 139, "SIGSEGV"), ("handler-aborts", 134, "SIGABRT"), ("handler-exits", 9, "9")]
    {
        let bundle = Bundle::new();
        let outcome = bundle.run(&recipe().build(), &[], &["sh", "-c", &format!("/app/failing {way}; exit $?")]);
        outcome.exits_with(status).stdout_has_in_order(&[
            "crash: SIGSEGV",
            "a null pointer",
            "its handler",
            end,
            "in `total`",
        ]);
        bundle.ask(&["p order->id", "p $_siginfo.si_signo", "bt"]).stdout_has_in_order(&[
            "= 7",
            "= 11",
            "<signal handler called>",
        ]);
    }
}

#[test]
fn redis_prints_its_own_report_and_its_first_fault_is_caught() {
    needs!(docker(), program("redis-server"), program("redis-cli"));
    let image = Image::with_shell().host_program("redis-server").host_program("redis-cli").build();
    // Its memory test scrambles what the kernel reads when it is preempted, which would cut the report short.
    let command = ["redis-server", "--enable-debug-command", "yes", "--crash-memcheck-enabled", "no"];
    let (target, bundle) = (Container::start(&image, &LOCKED_DOWN, &command).ready("Ready to accept"), Bundle::new());
    let mut watch = bundle.watch(&target, &[]);
    docker(&["exec", "--detach", target.name(), "redis-cli", "debug", "segfault"]);
    watch.finish().exits_with(139).stdout_has_in_order(&[
        "SIGSEGV",
        "is protected against this access",
        "debugCommand",
    ]);
    target.wait_for_log("REDIS BUG REPORT END");
    assert_eq!(docker(&["wait", target.name()]), "139");
}

#[test]
fn pythons_faulthandler_on_this_host_is_seen_through() {
    needs!(file("/usr/bin/python3"));
    let script = "import ctypes\ndef peek():\n    ctypes.string_at(8)\nprint('ready', flush=True)\ninput()\npeek()";
    let mut python =
        Running::spawn(Command::new("prlimit").args(["--core=0", "/usr/bin/python3", "-Xfaulthandler", "-c", script]));
    let (target, bundle) = (format!("pid/{}", python.expect("ready").pid()), Bundle::new());
    let mut watch = bundle.catch(&[&target]).spawn();
    watch.expect_stderr("watching");
    python.send("\n");
    watch.finish().exits_with(139).stdout_has_in_order(&["(address 0x8)", "its handler ran", "peek"]);
    python.finish().stderr_has("Fatal Python error");
}

#[test]
fn a_trap_and_a_seccomp_filter_kill_a_watched_pid_1_as_they_would_have() {
    needs!(docker());
    for (way, status, cause) in [("breakpoint", 133, "a breakpoint instruction"), ("forbidden-call", 159, "seccomp")] {
        let function = format!("in `{}`", way.replace('-', "_"));
        Bundle::new()
            .run(&recipe().build(), &[], &["/app/failing", way])
            .exits_with(status)
            .stdout_has_in_order(&[cause, &function]);
    }
}

#[test]
fn a_signal_that_pid_1_ignores_is_no_crash_and_ctrl_c_leaves_it_running() {
    needs!(docker());
    let (target, bundle) = (start_failing("pointer", &[]), Bundle::new());
    let mut watch = bundle.watch(&target, &[]);
    docker(&["kill", "--signal", "ABRT", target.name()]);
    gdbside_tests::wait_until("the signal", || gdbside_tests::process::status(target.pid()).shdpnd == 0);
    watch.signal(Signal::SIGINT);
    watch.finish().exits_with(130);
    target.assert_released();
    bundle.assert_absent();
}

#[test]
fn a_kill_for_memory_is_named() {
    needs!(docker());
    let (target, bundle) = (start_failing("greedy", &["--memory", "32m", "--memory-swap", "32m"]), Bundle::new());
    let mut watch = bundle.watch(&target, &[]);
    let_fail(&target);
    watch.finish().exits_with(137).stderr_has("`failing` (pid 1) was killed for want of memory");
    bundle.assert_absent();
}

#[test]
fn a_process_that_enters_later_is_watched_and_others_can_be_left_out() {
    needs!(docker());
    let image = recipe().app(Program::fixture("failing.c").named("other").build()).build();
    let (target, bundle) = (
        Container::start(&image, &[], &["sh", "-c", "echo up; /app/other pointer later; sleep 600"]).ready("ready"),
        Bundle::new(),
    );
    bundle.catch(&[target.name(), "--process", "absent"]).run().refuses("no process `absent`", "--process");
    docker(&["exec", "--detach", target.name(), "/app/failing", "spin"]);
    let named = |name: &str| {
        let is_named =
            |pid: &i32| std::fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|it| it.trim() == name);
        target.pids().into_iter().filter(is_named).collect::<Vec<_>>()
    };
    let first = gdbside_tests::wait_for("its start", || named("failing").pop());
    let mut watch = bundle.watch(&target, &["--process", "failing"]);
    let signal = |pid, signal| nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), signal).unwrap();
    signal(first, Signal::SIGKILL);
    signal(named("other")[0], Signal::SIGUSR1);
    gdbside_tests::wait_until("both ends", || named("other").is_empty() && named("failing").is_empty());

    docker(&["exec", "--detach", target.name(), "/app/failing", "abort", "later"]);
    let is_waiting =
        |pid: &i32| gdbside_tests::process::tracer(*pid).is_some() && gdbside_tests::process::status(*pid).threads == 4;
    signal(gdbside_tests::wait_for("the watch", || named("failing").into_iter().find(is_waiting)), Signal::SIGUSR1);
    watch.finish().exits_with(134).stdout_has("SIGABRT in `failing`");
    target.assert_released();
}
