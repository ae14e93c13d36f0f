//! What `run` gives a GPU program, on made-up `/sys` and `/dev` trees.

use gdbside_tests::fixtures::assorted;
use gdbside_tests::gpu::{I915, MadeUpMachine, NODE, XE, offloader};
use gdbside_tests::{Image, Outcome, needs};

use super::{LEVEL_ZERO, ONLY_CPU, gdbside, level_zero_image};

const DEBUGGING: &str = "ZET_ENABLE_PROGRAM_DEBUGGING";

/// Runs the program past opening `node`, and shows its environment and status.
fn run(image: &Image, machine: &MadeUpMachine, options: &[&str], node: &str) -> Outcome {
    let show = "pipe info proc | read -r _ pid; cat /proc/$pid/environ /proc/$pid/status";
    let session = gdbside(&["run", "-b", "tick"]).batch(&[show]).args(machine.options()).args(options);
    let mut outcome = session.args([image.name(), "/app/offloader", node]).run();
    outcome.succeeds().stdout_has("Breakpoint 1, tick").stdout_has("CapEff");
    outcome.stdout = outcome.stdout.replace('\0', "\n");
    outcome
}

#[track_caller]
fn lacks(outcome: &Outcome, variable: &str) {
    outcome.check(!outcome.stdout.contains(variable), format_args!("no {variable} in the program's environment"));
}

#[test]
fn a_read_only_non_root_program_gets_its_group_its_variable_and_tmp_but_no_capability() {
    needs!(docker(), root());
    let outcome = run(&level_zero_image(), &MadeUpMachine::arc(XE, "1"), &["--read-only", "-u", "1000"], NODE);
    outcome.stdout_has(&format!("{DEBUGGING}=1\n")).stdout_has(" 105").stdout_has("CapBnd:\t00000000a80425fb");
    outcome.stderr_has(&format!("the program gets group 105, a writable /tmp, {DEBUGGING}=1"));
}

#[test]
fn the_variable_is_not_set_where_it_would_hide_a_gpu() {
    needs!(docker(), root());
    let one_of_two_off = MadeUpMachine::arc(I915, "1").card(1, 0, Some((I915, "0"))).give(1);
    for machine in [MadeUpMachine::arc(I915, "0"), one_of_two_off] {
        lacks(run(&level_zero_image(), &machine, &[], NODE).stderr_has(ONLY_CPU), DEBUGGING);
    }
}

#[test]
fn the_values_of_the_user_and_of_the_image_stay() {
    needs!(docker(), root());
    let image = offloader(&LEVEL_ZERO).change("ENV OMP_TARGET_OFFLOAD=DEFAULT").build();
    let options = ["--offload", "gpu", "-e", "ZET_ENABLE_PROGRAM_DEBUGGING=0"];
    let outcome = run(&image, &MadeUpMachine::arc(I915, "1"), &options, NODE);
    outcome.stdout_has("OMP_TARGET_OFFLOAD=DEFAULT\n").stdout_has(&format!("{DEBUGGING}=0\n")).never_says("MANDATORY");
    outcome.stdout_has("ONEAPI_DEVICE_SELECTOR=level_zero:gpu\n").stdout_has("LIBOMPTARGET_DEVICETYPE=GPU\n");
}

#[test]
fn the_cpu_device_needs_nothing_of_the_gpu() {
    needs!(docker(), root());
    let outcome = run(&level_zero_image(), &MadeUpMachine::arc(I915, "1"), &["--offload", "cpu"], "-");
    lacks(outcome.stdout_has("ONEAPI_DEVICE_SELECTOR=opencl:cpu\n").stderr_has(ONLY_CPU), DEBUGGING);
}

/// As under Docker in Docker, where `/sys` shows cards whose nodes the engine does not have.
#[test]
fn a_render_node_is_asked_for_and_the_program_still_starts_if_the_engine_lacks_it() {
    let lacks_node = !std::path::Path::new("/dev/dri/renderD129").exists();
    needs!(docker(), root(), Need::new("a machine with no second GPU", lacks_node));
    let machine = MadeUpMachine::empty().card(0, 0, None).card(1, 1, Some((I915, "1")));
    let outcome = run(&level_zero_image(), &machine, &[], "-");
    lacks(outcome.stderr_has("/dev/dri/renderD129").never_says("renderD128").stderr_has(ONLY_CPU), DEBUGGING);
}

#[test]
fn input_waits_for_the_start_that_counts() {
    needs!(docker());
    let image = assorted().build();
    let mut session =
        gdbside(&["run", "--offload", "cpu"]).batch(&["continue"]).args([image.name(), "/app/greeter"]).spawn();
    session.send("Ada\n").finish().stdout_has("Ada");
}
