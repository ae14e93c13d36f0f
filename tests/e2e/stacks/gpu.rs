//! `--gpu`

use std::process::Command;

use gdbside_tests::{needs, process, run};

use super::findings::waits;
use super::support::{Job, Stacks, line_of, source};

#[test]
fn a_process_with_no_gpu_gets_no_debugger() {
    let job = waits("none");
    let stacks = Stacks::at_rest(job.stacks().args(["--gpu"]), 1);
    stacks.outcome.stderr_has("`--gpu` adds nothing").never_says("attaching");
    assert!(stacks.processes()[0]["kernels"].is_null());
}

#[test]
fn a_hung_cuda_kernel_is_shown_with_the_lines_of_its_threads() {
    needs!(variable("GDBSIDE_TEST_NVIDIA").optional(), program("nvcc"), program("cuda-gdb"));
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("handshake");
    run(Command::new("nvcc").args(["-g", "-G", "-arch=native", "-o"]).arg(&program).arg(source("handshake.cu")))
        .succeeds();
    let job = Job::start(program, &[]);
    Stacks::finding(job.stacks(), "gpu", &[&line_of("handshake.cu", "cudaDeviceSynchronize")]);

    let spinning = format!("64 threads at {}", line_of("handshake.cu", "while (*flag"));
    let outcome = job.stacks().args(["--gpu"]).run();
    outcome.succeeds().stderr_has("pauses it for longer").stdout_has_in_order(&["kernel `handshake`", &spinning]);
    process::assert_released(job.pid());
}
