//! `doctor`, on made-up `/sys` and `/dev` trees.

use std::process::Command;

use gdbside_tests::fixtures::{start_sycl, start_ticker, ticker, ticker_image, with_ticker};
use gdbside_tests::gpu::{DEBUGGING_ON, I915, MadeUpMachine, NODE, XE, XE_BACKPORT, offloader};
use gdbside_tests::{Container, Engine, Image, Outcome, Running, cache, docker, needs, process, wait_until};

use super::{LEVEL_ZERO, ONLY_CPU, gdbside, level_zero_image, start};

fn doctor(target: &Container) -> Outcome {
    gdbside(&["doctor", "--json", target.name()]).run()
}

/// The check must have this status, and mention `text` in its detail or its fix.
#[track_caller]
fn expect(outcome: &Outcome, id: &str, status: &str, text: &str) {
    let report = outcome.json();
    let checks = report["checks"].as_array().expect("a list of checks");
    let is_it = |check: &serde_json::Value| {
        check["id"] == id
            && check["status"] == status
            && ["detail", "fix"].iter().any(|key| check[key].as_str().is_some_and(|words| words.contains(text)))
    };
    outcome.check(checks.iter().any(is_it), format_args!("`{id}` to be {status}, with {text:?}"));
    let is_ready = checks.iter().all(|check| check["status"] != "fail");
    outcome.check(report["version"] == 1 && report["ready"] == is_ready, "`ready` to mean that nothing failed");
    outcome.exits_with(i32::from(!is_ready));
}

#[test]
fn an_engine_is_examined_with_no_target() {
    needs!(docker());
    expect(&gdbside(&["doctor", "--json"]).run(), "ptrace", "ok", "may trace");
    let nowhere = Engine::at("unix:///nonexistent/docker.sock");
    expect(&gdbside(&["doctor", "--json"]).engine(&nowhere).run(), "engine", "fail", "/nonexistent/docker.sock");
}

#[test]
fn a_program_without_a_gpu_is_ready_and_stays_unchanged() {
    needs!(docker());
    let target = start_ticker(&ticker_image(), &[]);
    gdbside(&["doctor", target.name()]).run().succeeds().stdout_has_in_order(&["ok", "ptrace", "Ready to debug CPU"]);
    assert_eq!(docker(&["diff", target.name()]), "");
    target.assert_runs_on();
}

#[test]
fn a_stripped_program_and_another_tracer_are_reported() {
    needs!(docker(), root(), program("strace"));
    let target = start_ticker(&with_ticker(Image::with_shell(), &ticker().flags(&["-s"])).build(), &[]);
    let _strace = Running::spawn(Command::new("strace").args(["-o/dev/null", "-p", &target.pid().to_string()]));
    wait_until("strace", || process::tracer(target.pid()).is_some());
    let outcome = doctor(&target);
    expect(&outcome, "debug-info", "warn", "--symbols");
    expect(&outcome, "ptrace", "fail", "already tracing");
}

#[test]
fn a_switch_that_is_off_fails_with_its_path_for_each_driver_and_stays_off() {
    needs!(docker(), root());
    for switch in [I915, XE_BACKPORT, XE] {
        let (machine, path) = (MadeUpMachine::arc(switch, "0"), format!("/sys/class/drm/card1/{switch}"));
        let target = start(&level_zero_image(), &machine, &DEBUGGING_ON, &[NODE]);
        expect(&doctor(&target), "gpu-switch", "fail", &format!("echo 1 | sudo tee {path}"));
        assert_eq!(std::fs::read_to_string(machine.path(&path)).unwrap(), "0\n");

        let _machine = machine.file(&path, "1\n");
        let outcome = doctor(&target);
        expect(outcome.succeeds(), "gpu-family", "ok", "DG2");
    }
}

#[test]
fn the_card_in_use_is_judged_and_a_session_says_the_same() {
    needs!(docker(), root());
    let machine = MadeUpMachine::arc(I915, "1").card(1, 0, Some((I915, "0"))).give(1);
    let target = start(&level_zero_image(), &machine, &[], &["/dev/dri/renderD129"]);
    let outcome = doctor(&target);
    expect(&outcome, "gpu-switch", "fail", "/sys/class/drm/card0/prelim_enable_eu_debug");
    expect(&outcome, "gpu-variable", "fail", "-e ZET_ENABLE_PROGRAM_DEBUGGING=1");

    let session = gdbside(&["attach", target.name(), "-b", "tick"]).batch(&[]).run();
    session.succeeds().stdout_has("Breakpoint 1, tick").stderr_has(ONLY_CPU);
    session.stderr_has("card0/prelim_enable_eu_debug is off; ZET_ENABLE_PROGRAM_DEBUGGING is not set");
}

#[test]
fn access_to_the_node_is_judged_as_the_targets_user() {
    needs!(docker(), root());
    let (machine, user) = (MadeUpMachine::arc(I915, "1"), [&DEBUGGING_ON[..], &["-u", "1000"]].concat());
    let outsider = start(&level_zero_image(), &machine, &user, &["-"]);
    expect(&doctor(&outsider), "gpu-access", "fail", "--group-add 105");
    let member = start(&level_zero_image(), &machine, &[&user[..], &["--group-add", "105"]].concat(), &["-"]);
    expect(&doctor(&member), "gpu-access", "ok", "user 1000");
}

#[test]
fn under_wsl_the_cpu_device_is_offered() {
    needs!(docker(), root());
    let target = start(&level_zero_image(), &MadeUpMachine::empty().device("/dev/dxg"), &[], &["/dev/dxg"]);
    let outcome = doctor(&target);
    expect(&outcome, "gpu-device", "fail", "WSL");
    expect(&outcome, "gpu-device", "fail", "-e ONEAPI_DEVICE_SELECTOR=opencl:cpu");
}

#[test]
fn without_nvidias_debugging_library_a_session_names_it_and_goes_on_with_the_cpu() {
    needs!(docker(), root());
    let machine = MadeUpMachine::empty().device("/dev/nvidiactl").device("/dev/nvidia0");
    let target = start(&offloader(&["libcuda.so.1"]).build(), &machine, &[], &["/dev/nvidia0", "libcuda.so.1"]);
    expect(&doctor(&target), "cuda-driver", "fail", "libcudadebugger.so.1 is missing");
    let session = gdbside(&["attach", target.name(), "-b", "tick"]).batch(&[]).run();
    session.succeeds().stderr_has(ONLY_CPU).stderr_has("libcudadebugger.so.1").stdout_has("Breakpoint 1, tick");
}

#[test]
fn the_needs_of_oneccl_and_a_display_are_flagged() {
    needs!(docker(), root());
    let machine = MadeUpMachine::arc(I915, "1").file("/sys/class/drm/card1/card1-DP-2/status", "connected\n");
    let image = offloader(&[&LEVEL_ZERO[..], &["libccl.so.1"]].concat()).build();
    let outcome = doctor(&start(&image, &machine, &DEBUGGING_ON, &[NODE, "libccl.so.1"]));
    expect(&outcome, "oneccl-by-path", "warn", "-v /dev/dri/by-path:/dev/dri/by-path:ro");
    expect(&outcome, "oneccl-ptrace", "warn", "--cap-add SYS_PTRACE");
    expect(&outcome, "gpu-display", "warn", "DP-2");
}

#[test]
fn the_targets_own_sycl_ls_is_run_in_its_view() {
    needs!(docker(), conda("oneapi"));
    expect(&doctor(&start_sycl()), "sycl-ls", "skip", "no sycl-ls");
    let path = format!("PATH={}/bin", cache::environment("oneapi").display());
    let target =
        Container::start(&with_ticker(Image::oneapi(), &ticker()).build(), &["-e", &path], &[]).ready("tick 1");
    expect(&doctor(&target), "sycl-ls", "ok", "opencl:cpu");
    expect(&gdbside(&["doctor", "--json", "--no-sycl-ls", target.name()]).run(), "sycl-ls", "skip", "as asked");
}
