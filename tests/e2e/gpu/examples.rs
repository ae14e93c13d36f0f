//! The examples, built by Intel's compilers and stopped inside their kernels on the CPU device.

use gdbside_tests::fixtures::sycl_image;
use gdbside_tests::{Image, Outcome, Program, cache, needs, repository};

use super::gdbside;

fn run_on_cpu(image: &Image, location: &str, commands: &[&str], program: &[&str]) -> Outcome {
    let commands = [commands, &["delete", "continue"]].concat();
    let session = gdbside(&["run", "--offload", "cpu", "-b", location]).batch(&commands);
    session.args(image.run_arguments()).args(program).run()
}

#[test]
fn the_sycl_array_transform() {
    needs!(docker(), conda("oneapi"));
    let outcome = run_on_cpu(&sycl_image(), "GetDim if dim == 0", &["p wi"], &["/app/array-transform"]);
    outcome.succeeds().stdout_has_in_order(&["return wi[dim];", "sycl::id"]).stdout_has("sum 40640");
}

#[test]
fn the_openmp_offload_loop() {
    let runtime = cache::environment("oneapi").join("lib/libomptarget.so");
    needs!(docker(), conda("oneapi"), file(runtime));
    let program = Program::new("cli/examples/openmp-offload.c").with_intel("icx");
    let image = Image::oneapi().app(program.flags(&["-fiopenmp", "-fopenmp-targets=spir64"]).build()).build();
    let outcome = run_on_cpu(&image, "scale_and_add if x == 7", &["p factor * x + y"], &["/app/openmp-offload"]);
    outcome.succeeds().stdout_has_in_order(&["return factor * x + y;", "= 121"]).stdout_has("on a device: sum 12448");
}

#[test]
fn the_opencl_median_filter() {
    needs!(docker(), conda("oneapi"));
    let [headers, libraries] =
        ["include", "lib"].map(|part| cache::environment("oneapi").join(part).display().to_string());
    let flags = ["-I", &headers, "-L", &libraries, "-lOpenCL"];
    let program = Program::new("cli/examples/median-filter.c").with_intel("icx").flags(&flags).build();
    let image = Image::oneapi().app(program).app(repository().join("cli/examples/median-filter.cl")).build();
    let (location, program) = ("median_of_nine if window[4] == 255", ["/app/median-filter", "/app/median-filter.cl"]);
    let outcome = run_on_cpu(&image, location, &["p/u *window@9"], &program);
    outcome.succeeds().stdout_has_in_order(&["median-filter.cl:4", ", 255, 40"]);
    outcome.stdout_has("11 specks before, 0 after");
}
