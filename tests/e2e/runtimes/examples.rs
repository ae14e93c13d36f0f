//! The projects in `compose/`. Their Dockerfiles need a registry, so each test puts an image of its own in their place.

use gdbside_tests::compose::{Project, Version};
use gdbside_tests::fixtures::debian_with_gdb;
use gdbside_tests::{Container, Image, Program, needs, repository};
use serde_json::{Value, json};

fn example(name: &str, images: &[(&str, &Image)]) -> Project {
    let project = Project::empty(Version::V2);
    for file in std::fs::read_dir(repository().join("compose").join(name)).unwrap().flatten() {
        project.write(file.file_name(), std::fs::read(file.path()).unwrap());
    }
    let stand_in = |image: &Image| {
        let mounts: Vec<_> = image.run_arguments().into_iter().filter(|word| word.ends_with(":ro")).collect();
        json!({"image": image.name(), "volumes": mounts, "environment": {"HOME": "/tmp"}})
    };
    let services: Value = images.iter().map(|&(service, image)| (service, stand_in(image))).collect();
    project.write("compose.override.yaml", json!({"services": services}).to_string());
    project
}

#[test]
fn the_oneapi_service_stops_in_its_kernel() {
    needs!(docker(), conda("compose-v2"), conda("oneapi"));
    let program = Program::new("compose/oneapi/scale.cpp").with_intel("icpx").flags(&["-fsycl"]);
    let project = example("oneapi", &[("scale", &Image::oneapi().app(program.build()).build())]);

    let outcome = project.gdbside(&["run", "--batch", "--ex", "p index", "compose/scale"]).run();

    outcome.succeeds().stdout_has_in_order(&["scaled (index=", "return factor * index[0];", "$1 = sycl::id"]);
    assert!(project.compose(&["-f", "compose.yaml", "-f", "gpu.yaml", "config"]).contains("/dev/dri"));
}

#[test]
fn the_mpi_job_shows_both_sides_of_its_hang() {
    needs!(docker(), conda("compose-v2"), program("mpirun.openmpi"), program("mpicc.openmpi"));
    let program = Program::new("compose/mpi-hang/converge.c").compiler(&["mpicc.openmpi"]);
    let project = example("mpi-hang", &[("job", &Image::host_programs().app(program.build()).build())]);
    project.compose(&["up", "--detach"]);
    project.wait_for_log("job", "rank 1: error 0.125");

    gdbside_tests::wait_until("both ranks to wait", || {
        let stacks = project.gdbside(&["stacks", "--json", "compose/job"]).run().succeeds().json();
        ["MPI_Allreduce", "MPI_Barrier"].iter().all(|call| stacks["findings"].to_string().contains(call))
    });
}

#[test]
fn the_plain_sidecar_debugs_its_service() {
    needs!(docker(), conda("compose-v2"), program("mmdebstrap"));
    let debian = debian_with_gdb().build();
    let project = example("sidecar", &[("app", &debian), ("debugger", &debian)]);
    project.compose(&["up", "--detach"]);

    let backtrace = project.compose(&["run", "--rm", "-T", "debugger", "-batch", "-ex", "bt"]);

    assert!(backtrace.contains("in pause ()"), "{backtrace}");
    Container::adopt(&project.containers("app")[0]).assert_released();
}
