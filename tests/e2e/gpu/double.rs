//! Choosing gdb-oneapi and Intel's attach sequence, with a double: plain gdb under that name, and a gdbserver-ze whose
//! GPU has no kernels. `simulated.rs` has the same with Intel's real debugger.

use std::os::unix::fs::symlink;

use gdbside_tests::cache::{self, Key};
use gdbside_tests::gpu::{DEBUGGING_ON, I915, MadeUpMachine, NODE};
use gdbside_tests::{Container, Gdbside, Program, needs};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{LEVEL_ZERO, ON_THE_GPU, ONLY_CPU, gdbside, level_zero_image, start};

const SERVER: &str = "gdbserver-ze --multi --once -";
const DEVICE: &str = "device-double";

/// With the double installed on this machine.
pub fn with_double(arguments: &[&str]) -> Gdbside {
    let server = Program::fixture("gpu/gdbserver-ze-double.c").build();
    let folder = cache::entry("intel-double", Key::default().with_file(&server), |folder| {
        std::fs::create_dir(folder).unwrap();
        symlink(which::which("gdb").unwrap(), folder.join("gdb-oneapi")).unwrap();
        symlink(&server, folder.join("gdbserver-ze")).unwrap();
    });
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    gdbside(arguments).env("PATH", path).home_file(".gdbinit", include_str!("../../fixtures/gpu/gdb-oneapi-double.gdb"))
}

fn member(machine: &MadeUpMachine, arguments: &[&str]) -> Container {
    let options = ["-u", "1000", "--group-add", "105", "--read-only", "-e", "ZE_AFFINITY_MASK=0"];
    start(&level_zero_image(), machine, &[&DEBUGGING_ON[..], &options].concat(), arguments)
}

#[test]
fn a_running_driver_is_attached_with_the_targets_device_and_group() {
    needs!(docker(), root());
    let machine = MadeUpMachine::arc(I915, "1");
    let target = member(&machine, &[NODE]);
    let session = with_double(&["attach", target.name(), "-b", "tick"]).batch(&["info threads", "help gdbside"]).run();
    session.succeeds().stderr_has(ON_THE_GPU).stderr_has("with gdb-oneapi");
    session.stdout_has_in_order(&["Breakpoint 1, tick", DEVICE, "info devices", "$_workitem_global_id"]);
    target.assert_runs_on();
}

#[test]
fn a_driver_that_starts_later_is_attached_then_and_let_go_when_the_client_dies() {
    needs!(docker(), root());
    let machine = MadeUpMachine::arc(I915, "1");
    let target = member(&machine, &[NODE, "late", LEVEL_ZERO[0]]);
    let mut session = with_double(&["attach", target.name(), "-b", "driver_started"]).spawn();
    session.expect_stderr("not opened yet").expect("Breakpoint 1 at");
    kill(Pid::from_raw(target.pid()), Signal::SIGALRM).unwrap();
    session.expect("driver_started ()").send("info connections\n").expect(SERVER).signal(Signal::SIGKILL);
    target.assert_runs_on();
}

#[test]
fn run_chooses_the_debugger_by_the_devices_that_it_gives() {
    needs!(docker(), root());
    let machine = MadeUpMachine::arc(I915, "1");
    let session = with_double(&["run", "-b", "tick"]).batch(&["info connections"]).args(machine.options());
    let outcome = session.args([level_zero_image().name(), "/app/offloader", NODE, LEVEL_ZERO[0]]).run();
    outcome.succeeds().stderr_has(ON_THE_GPU).stdout_has_in_order(&["Breakpoint 1, tick", SERVER]);
}

#[test]
fn a_server_that_cannot_start_is_quoted_and_the_cpu_is_still_debugged() {
    needs!(docker(), root());
    // The double knows only the first node.
    let machine = MadeUpMachine::empty().card(1, 0, Some((I915, "1"))).give(1);
    let target = member(&machine, &["/dev/dri/renderD129"]);
    let session = with_double(&["attach", target.name(), "-b", "tick"]).batch(&["info inferiors"]).run();
    session.succeeds().stderr_has("the GPU is not attached").stderr_has("Failed to initialize level-zero: 78000001");
    session.stdout_has("Breakpoint 1, tick").never_says("<null>");
    target.assert_runs_on();
}

#[test]
fn a_toolkit_that_the_user_names_is_not_replaced() {
    needs!(docker(), root());
    let machine = MadeUpMachine::arc(I915, "1");
    let target = member(&machine, &[NODE]);
    let session = with_double(&["attach", target.name(), "--toolkit", "gdb"]).batch(&["info threads"]).run();
    session.succeeds().stderr_has(ONLY_CPU).stderr_has("gdb-oneapi is not in the toolkit").never_says(DEVICE);
}

#[test]
fn a_gpu_that_drives_a_display_is_stopped_only_with_consent() {
    needs!(docker(), root());
    let machine = MadeUpMachine::arc(I915, "1").file("/sys/class/drm/card1/card1-DP-2/status", "connected\n");
    let target = member(&machine, &[NODE]);
    let attach = |options: &[&str]| with_double(&["attach", target.name()]).args(options);
    attach(&[]).batch(&["info threads"]).run().succeeds().stderr_has("--freeze-display").never_says(DEVICE);
    attach(&["--freeze-display"]).batch(&["info threads"]).run().succeeds().stdout_has(DEVICE);

    let mut terminal = attach(&[]).terminal(40, 200);
    terminal.expect("Stop its kernels anyway? [y/N]").type_line("y").expect(ON_THE_GPU).expect("(gdb) ");
    terminal.type_line("info threads").expect(DEVICE).type_line("quit").exits_with(0);
    target.assert_runs_on();
}
