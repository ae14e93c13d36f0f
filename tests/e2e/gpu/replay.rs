//! The MI of cuda-gdb 13.0 stopping in a kernel on an H100, replayed by a double in the target's image.

use gdbside_tests::gpu::{MadeUpMachine, offloader};
use gdbside_tests::{Program, needs, repository};

use super::{gdbside, start};

#[test]
fn a_recorded_cuda_session_reaches_a_tool_whole() {
    needs!(docker(), root());
    let recording = repository().join("tests/fixtures/gpu/cuda-gdb-13.0-h100.mi");
    let image = offloader(&["libcuda.so.1", "libcudadebugger.so.1"]).file("/recording", &recording);
    let image = image.file("/usr/local/cuda/bin/cuda-gdb", Program::fixture("gpu/cuda-gdb-double.c").build());
    let machine = MadeUpMachine::empty().device("/dev/nvidiactl").device("/dev/nvidia0");
    let target = start(&image.build(), &machine, &[], &["/dev/nvidia0"]);

    let mut session = gdbside(&["attach", "--mi", target.name()]).spawn();
    session.expect_stderr("with cuda-gdb").expect(r#"signal-meaning="Signal 0""#);
    session.send("1-break-insert Transform\n").expect("1^done").send("2-exec-continue\n");
    session.expect(r#"*stopped,CudaFocus={device="0",sm="124""#).send("3-stack-list-frames\n").expect("3^done");
    session.send("4-data-evaluate-expression threadIdx\n").expect("4^done").send("5-gdb-exit\n");
    let outcome = session.wait();
    let recorded = std::fs::read_to_string(recording).unwrap();
    // The source's path becomes the user's own, and a tool is spared the news of each thread that the attach runs.
    let source = "examples/array-transform.cu";
    let expected =
        recorded.replace(&format!("/build/{source}"), repository().join("cli").join(source).to_str().unwrap());
    let is_passed_on = |line: &&str| !line.starts_with("*running") || line.contains("all");
    outcome.succeeds().stdout_has_in_order(&expected.lines().filter(is_passed_on).collect::<Vec<_>>());
    target.assert_runs_on();
}
