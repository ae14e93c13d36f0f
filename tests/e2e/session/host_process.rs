//! `pid/N`: a process of this host, with no engine.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use gdbside_tests::fixtures::{start_ticker, ticker, with_ticker};
use gdbside_tests::{Engine, Gdbside, Image, Outcome, Program, Running, gdbside, needs, process, run};
use nix::sys::signal::Signal;

use super::TICK_SOURCE;

const NOBODY: u32 = 65534;

fn start_as(user: u32) -> Running {
    let mut ticker = Running::spawn(Command::new(ticker().build()).uid(user).gid(user));
    ticker.expect("tick 1\n");
    ticker
}

fn attach(pid: i32) -> Gdbside {
    gdbside(&["attach", &format!("pid/{pid}"), "-b", "tick"]).engine(&Engine::at("unix:///nonexistent"))
}

#[track_caller]
fn assert_runs_on(ticker: &mut Running) {
    process::assert_released(ticker.pid());
    let ticks = ticker.stdout().lines().count();
    ticker.expect(&format!("tick {}\n", ticks + 3));
}

/// Attaches as nobody, in a mount namespace of its own whose `/proc` may say that Yama is at `yama`.
fn attach_as_nobody(pid: i32, yama: u8) -> Outcome {
    let home = tempfile::tempdir().unwrap();
    fs::set_permissions(&home, fs::Permissions::from_mode(0o777)).unwrap();
    fs::copy(Gdbside::executable(), home.path().join("gdbside")).unwrap();
    let script = format!(
        "mount -t tmpfs made-up /proc/sys/kernel && mkdir /proc/sys/kernel/yama
         echo {yama} >/proc/sys/kernel/yama/ptrace_scope
         exec setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups \
           ./gdbside attach pid/{pid} -b tick --batch --ex 'p per_thread'"
    );
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-ec", &script]).current_dir(&home);
    run(command.env_clear().env("HOME", home.path()).env("PATH", "/usr/bin:/bin"))
}

#[test]
fn a_process_is_debugged_with_no_engine() {
    needs!(root());
    let mut ticker = start_as(0);
    attach(ticker.pid()).batch(&["p per_thread"]).run().succeeds().stdout_has_in_order(&[TICK_SOURCE, "$1 = 100"]);
    assert_runs_on(&mut ticker);
}

#[test]
fn a_process_with_another_root_is_seen_through_its_own_files() {
    needs!(docker(), root(), conda("glibc-2.17"));
    let target = start_ticker(&with_ticker(Image::old_glibc(), &ticker().for_old_glibc()).build(), &[]);
    attach(target.pid()).batch(&["p per_thread"]).run().succeeds().stdout_has_in_order(&[TICK_SOURCE, "$1 = 100"]);
    target.assert_runs_on();
}

#[test]
fn a_process_survives_a_killed_client() {
    needs!(root());
    let mut ticker = start_as(0);
    let mut session = attach(ticker.pid()).spawn();
    session.expect(TICK_SOURCE).signal(Signal::SIGKILL);
    assert_runs_on(&mut ticker);
}

#[test]
fn a_user_debugs_their_own_process_whatever_yamas_setting_says() {
    needs!(root(), Need::new("a kernel that lets users trace their own processes", !yama_restricts()));
    let mut ticker = start_as(NOBODY);
    attach_as_nobody(ticker.pid(), 1).succeeds().stdout_has("$1 = 100").never_says("Yama");
    assert_runs_on(&mut ticker);
}

fn yama_restricts() -> bool {
    fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").is_ok_and(|scope| scope.trim() != "0")
}

#[test]
fn a_refused_ptrace_is_explained() {
    needs!(root());
    let mut ticker = start_as(0);
    attach_as_nobody(ticker.pid(), 0).refuses(&ticker.pid().to_string(), "sudo").never_says("Yama");
    assert_runs_on(&mut ticker);
}

#[test]
fn an_unknown_pid() {
    attach(i32::MAX).run().refuses("no process", "ps");
}

#[test]
fn a_host_with_no_gdb() {
    needs!(root());
    let ticker = start_as(0);
    attach(ticker.pid()).env("PATH", "/nonexistent").run().refuses("gdb", "install");
}

#[test]
fn capabilities_inside_a_user_namespace_are_not_given_to_gdb_outside_it() {
    needs!(root(), program("unshare"));
    let mut command = Command::new("unshare");
    let mut job = Running::spawn(command.arg("--map-root-user").arg(ticker().build()).uid(NOBODY).gid(NOBODY));
    job.expect("tick 1\n");
    let outcome = attach(job.pid()).batch(&["shell grep CapEff /proc/$PPID/status"]).run();
    outcome.succeeds().stdout_has("CapEff:\t0000000000000000");
    assert_runs_on(&mut job);
}

#[test]
fn a_gdb_with_more_power_than_the_target_reads_no_script_that_the_targets_user_owns() {
    needs!(root());
    let mut job = Running::spawn(Command::new(Program::fixture("quirky.c").build()).arg("change-user"));
    job.expect("tick 1\n");
    let outcome = attach(job.pid()).batch(&["shell stat -c 'owner %u' ../scripts ../scripts/gate"]).run();
    outcome.succeeds().stdout_has("owner 0\nowner 0\n").stderr_has("runs none of the target's code");
    assert_runs_on(&mut job);
}
