//! The SYCL program, built by Intel's compiler and run on its CPU device, stops inside its kernel.

use gdbside_tests::fixtures::{start_sycl, sycl_image};
use gdbside_tests::{backtraces, gdbside, needs};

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

#[test]
fn reading_symbols_lazily_changes_no_answer() {
    needs!(docker(), conda("oneapi"));
    let target = start_sycl();
    let questions = ["echo ==\\n", "thread apply all bt", "info address urQueueFinish", "echo ==\\n"];
    let commands = [&questions[..], &["sharedlibrary"], &questions].concat();

    let outcome = attach(&target, &[]).batch(&commands).run();

    let [_, lazy, _, eager, _] = outcome.succeeds().stdout.split("==\n").collect::<Vec<_>>()[..] else {
        panic!("expected two sets of answers\n{outcome}")
    };
    assert_eq!(lazy, eager);
    assert!(backtraces(lazy).iter().flatten().any(|function| function == "main"), "{outcome}");
}
