//! `doctor`, and a breakpoint in a kernel on a real NVIDIA GPU.

use std::time::Duration;

use gdbside_tests::fixtures::{start_ticker, ticker_image};
use gdbside_tests::gpu::{DEBUGGING_ON, I915, MadeUpMachine, NVIDIA_OPTIONS, cuda_image, nvidia_options};
use gdbside_tests::{Container, Engine, gdbside, needs, run};

use crate::Case;
use crate::measure::{RUNS, medians};
use crate::table::{Goal, Table};

pub const CASES: &[Case] = &[("gpu/doctor", doctor), ("gpu/cuda", cuda)];

fn doctor(table: &mut Table) {
    needs!(docker(), root());
    let (image, machine) = (ticker_image(), MadeUpMachine::arc(I915, "1"));
    let options = machine.options();
    let target = start_ticker(&image, &options.iter().map(String::as_str).chain(DEBUGGING_ON).collect::<Vec<_>>());
    let mut ours = || gdbside(&["doctor", target.name()]).run().succeeds().stdout_has("gpu-switch").elapsed;
    let mut floor =
        || run(&mut Engine::default().command(&["run", "--rm", image.name(), "sh", "-c", ":"])).succeeds().elapsed;
    let [ours, floor] = medians(RUNS, [&mut ours, &mut floor]);
    table.compare("`doctor TARGET`, made-up Intel GPU", ours, ("`docker run`", floor), Goal::AtMostTimes(2.0));
}

fn cuda(table: &mut Table) {
    needs!(variable(NVIDIA_OPTIONS).optional(), docker(), program("nvcc"));
    let options = nvidia_options();
    let options: Vec<&str> = options.iter().map(String::as_str).collect();
    let target = Container::start(&cuda_image(), &options, &["/app/array-transform", "0"]).ready("round 1:");
    let mut attach = || {
        let outcome = gdbside(&["attach", target.name(), "-b", "Transform", "--batch"]).run();
        outcome.succeeds().stdout_has("CUDA thread hit Breakpoint").elapsed
    };
    let [time] = medians(RUNS, [&mut attach]);
    table.bound("`attach`, to a breakpoint in a CUDA kernel", time, Duration::from_secs(2));
}
