//! The SYCL program, built by Intel's compiler and run on its CPU device, stops inside its kernel.

use gdbside_tests::fixtures::{start_sycl, sycl_image};
use gdbside_tests::{Container, Image, Program, docker, gdbside, needs, wait_until};

use super::{PROMPT, attach};

#[test]
fn run_stops_in_the_kernel() {
    needs!(docker(), conda("oneapi"));
    gdbside(&["run", "-b", "GetDim", "--ex", "p wi", "--ex", "bt", "--batch"])
        .args(sycl_image().run_arguments())
        .args(["/app/array-transform"])
        .run()
        .succeeds()
        .stdout_has_in_order(&[
            "GetDim (wi=",
            "return wi[dim];",
            "$1 = sycl::id = ",
            "#0",
            "GetDim",
            "#1",
            "Transform",
        ]);
}

#[test]
fn attach_stops_in_the_kernel() {
    needs!(docker(), conda("oneapi"));
    let target = start_sycl();
    let mut terminal = attach(&target, &["-b", "GetDim"]).terminal(50, 200);
    terminal.expect("GetDim (wi=").expect("return wi[dim];").expect(PROMPT);
    terminal.type_line("p wi").expect("$1 = sycl::id = ").expect(PROMPT).type_line("quit").exits_with(0);
    target.assert_runs_on();
}

/// A batch of nothing but backtraces reads only the libraries that it needs. Any other command has it read them all.
#[test]
fn reading_symbols_lazily_changes_no_answer_even_in_a_kernel() {
    needs!(docker(), conda("oneapi"));
    let program = Program::fixture("stacks/kernel.cpp").with_intel("icpx").flags(&["-fsycl"]).build();
    let target = Container::start(&Image::oneapi().app(program).build(), &[], &["/app/kernel"]).ready("ready");
    let stacks = |first: &[&str]| {
        let outcome = attach(&target, first).batch(&["info threads", "thread apply all bt"]).run();
        let lines = outcome.succeeds().stdout.lines().filter(|line| line.contains("(LWP ") || line.starts_with('#'));
        lines.collect::<Vec<_>>().join("\n")
    };

    // Both must see the same moment, and that must be one inside the kernel.
    wait_until("the kernel to run", || gdbside(&["stacks", target.name()]).run().stdout.contains("wait_for_flag"));
    docker(&["kill", "--signal", "STOP", target.name()]);

    let eager = stacks(&["--ex", "echo"]);

    assert!(eager.contains("wait_for_flag"), "{eager}");
    assert_eq!(stacks(&[]), eager);
}
