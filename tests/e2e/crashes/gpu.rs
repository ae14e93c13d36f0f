//! `--gpu`: a fault in a kernel on a real NVIDIA GPU, and what happens on the host while a debugger does the watching.

use std::process::Command;

use gdbside_tests::cache::{self, Key};
use gdbside_tests::gpu::{NVIDIA_OPTIONS, nvidia_options};
use gdbside_tests::{Container, Image, Outcome, docker, needs, repository, run};

use super::{Bundle, let_fail, recipe, start_failing};

const ON_THE_GPU: [&str; 3] = ["--gpu", "--source", "tests/fixtures"];

fn cuda_image() -> Image {
    let source = "tests/fixtures/gpu/failing-kernel.cu";
    let program = cache::entry("failing-kernel", Key::default().with_file(&repository().join(source)), |output| {
        run(Command::new("nvcc")
            .current_dir(repository())
            .args(["-g", "-G", "-arch=native", source, "-o"])
            .arg(output))
        .succeeds();
    });
    let util = "/lib/x86_64-linux-gnu/libutil.so.1";
    Image::distroless().file(util, util).app(program).build()
}

#[track_caller]
fn names_the_thread_and_line(outcome: &Outcome, bundle: &Bundle) {
    println!("{outcome}");
    outcome.stdout_has_in_order(&[
        "gpu-fault: CUDA_EXCEPTION",
        "block (1,0,0), thread (5,0,0)",
        "in `Scatter` (failing-kernel.cu:13)",
        "*place = position;",
        "position = 37",
    ]);
    let opened = bundle.open().batch(&["bt", "frame function main", "p fails"]).run();
    println!("{opened}");
    opened.succeeds().stdout_has("= true");
    // cuda-gdb kills a program whose kernel has faulted.
    outcome.exits_with(137);
}

#[test]
fn a_fault_in_a_cuda_kernel_is_caught_from_the_start() {
    needs!(variable(NVIDIA_OPTIONS).optional(), docker(), program("nvcc"));
    let bundle = Bundle::new();
    let command = [cuda_image().name().to_owned(), "/app/failing-kernel".into(), "2".into()];
    names_the_thread_and_line(
        &bundle.catch(&ON_THE_GPU).args(["--run"]).args(nvidia_options()).args(command).run(),
        &bundle,
    );
}

#[test]
fn a_fault_in_a_cuda_kernel_is_caught_in_a_running_container() {
    needs!(variable(NVIDIA_OPTIONS).optional(), docker(), program("nvcc"));
    let (gpu, bundle) = (nvidia_options(), Bundle::new());
    let options: Vec<&str> = gpu.iter().map(String::as_str).collect();
    let target = Container::start(&cuda_image(), &options, &["/app/failing-kernel"]).ready("round 1:");
    let mut watch = bundle.watch(&target, &ON_THE_GPU);
    let_fail(&target);
    names_the_thread_and_line(&watch.finish(), &bundle);
    assert_eq!(docker(&["wait", target.name()]), "137");
}

#[test]
fn a_crash_on_the_host_is_caught_too_and_a_handled_fault_is_not() {
    needs!(docker());
    let bundle = Bundle::new();
    let outcome = bundle.run(&recipe().build(), &["--gpu"], &["/app/failing", "handler-aborts"]);
    outcome.stderr_has("only CPU code can be debugged").stdout_has_in_order(&["crash: SIGABRT", "total"]);
    bundle.ask(&["frame function total", "p order->id", "p per_thread"]).stdout_has_in_order(&["= 7", "= 42"]);

    let (target, bundle) = (start_failing("pointer", &[]), Bundle::new());
    let mut watch = bundle.watch(&target, &["--gpu"]);
    let_fail(&target);
    watch.finish().exits_with(139).stdout_has("a null pointer was used");
    assert_eq!(docker(&["wait", target.name()]), "139");
}

#[test]
fn a_normal_exit_under_the_debugger_writes_nothing() {
    needs!(docker());
    let bundle = Bundle::new();
    bundle
        .run(&recipe().build(), &["--gpu"], &["sh", "-c", "/app/failing never; exit 0"])
        .succeeds()
        .stderr_has("no bundle");
    bundle.assert_absent();
}
