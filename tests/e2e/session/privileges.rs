//! The sidecar and the debugger get no more power than they need.

use gdbside_tests::fixtures::{start_ticker, ticker, ticker_image, with_ticker};
use gdbside_tests::{Container, Image, Running, docker, needs, process};
use serde_json::Value;

use super::{TICK_SOURCE, attach, running_quirky, running_ticker};

const DAC_OVERRIDE: u64 = 1 << 1;
const SYS_PTRACE: u64 = 1 << 19;

/// A session that waits at its prompt, and the engine's `HostConfig` of its sidecar.
fn open_session(target: &Container, options: &[&str]) -> (Running, Value) {
    let mut session = attach(target, options).args(["-b", "tick"]).spawn();
    session.expect(TICK_SOURCE);
    let config = docker(&["inspect", "--format", "{{json .HostConfig}}", &target.sidecars()[0]]);
    (session, serde_json::from_str(&config).unwrap())
}

fn debugger_of(target: &Container) -> i32 {
    process::tracer(target.pid()).expect("a debugger")
}

#[test]
fn the_sidecar_joins_the_targets_namespaces_with_six_capabilities() {
    needs!(docker());
    let target = running_ticker();
    let (mut session, config) = open_session(&target, &[]);

    let namespace = format!("container:{}", target.id());
    assert_eq!([&config["PidMode"], &config["NetworkMode"]], [&namespace, &namespace]);
    let added = config["CapAdd"].as_array().unwrap().iter();
    let mut added: Vec<&str> = added.map(|name| name.as_str().unwrap().trim_start_matches("CAP_")).collect();
    added.sort_unstable();
    assert_eq!(added, ["DAC_OVERRIDE", "KILL", "SETGID", "SETUID", "SYS_CHROOT", "SYS_PTRACE"]);
    assert_eq!(config["CapDrop"][0], "ALL");
    assert_eq!(config["Privileged"], false);
    assert!(!config["SecurityOpt"].to_string().contains("unconfined"), "{config}");
    session.finish().succeeds();
}

#[test]
fn the_debugger_has_the_targets_user_and_groups_and_at_most_ptrace() {
    needs!(docker());
    let target = start_ticker(&ticker_image(), &["--user=1000:1001", "--group-add=105"]);
    let (mut session, _) = open_session(&target, &[]);

    let (debugger, program) = (process::status(debugger_of(&target)), process::status(target.pid()));
    assert_eq!((debugger.euid, debugger.egid, debugger.nonewprivs), (1000, 1001, Some(1)));
    assert_eq!(debugger.groups, program.groups);
    assert_eq!(debugger.capprm & !SYS_PTRACE, 0);
    session.finish().succeeds();
}

#[test]
fn a_process_that_changed_its_user_can_be_debugged() {
    needs!(docker());
    let target = running_quirky(&["change-user"]);
    let (mut session, _) = open_session(&target, &[]);

    let debugger = process::status(debugger_of(&target));
    assert_eq!((debugger.euid, debugger.capprm & !(SYS_PTRACE | DAC_OVERRIDE)), (1000, 0));
    session.finish().succeeds();
    target.assert_runs_on();
}

#[test]
fn in_the_hosts_pid_namespace_the_targets_script_runs_with_no_capability_that_the_target_lacks() {
    needs!(docker());
    let script = r#"print("script has", *[line.split()[1] for line in open("/proc/self/status") if "CapPrm" in line])"#;
    let image = with_ticker(Image::distroless(), &ticker()).text("/app/ticker-gdb.py", script).build();
    let target = start_ticker(&image, &["--pid=host"]);

    let outcome = attach(&target, &["-b", "tick"]).batch(&["info inferiors"]).run();

    outcome.succeeds().stdout_has(TICK_SOURCE).stdout_has(&format!("process {}", target.pid()));
    let reported = outcome.stdout_has("script has ").stdout.split("script has ").nth(1).unwrap();
    let capabilities = u64::from_str_radix(&reported[..16], 16).unwrap();
    assert_eq!(capabilities & !process::status(target.pid()).capprm, 0, "{outcome}");
    target.assert_runs_on();
}
