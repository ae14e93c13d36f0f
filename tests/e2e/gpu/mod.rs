//! GPU debugging. `docs/gpu.md` says which parts meet real hardware, a simulated driver, or only a double.

mod doctor;
mod double;
mod examples;
mod images;
mod nvidia;
mod replay;
mod serve;
mod set_up;
mod simulated;
mod stand_in;

use gdbside_tests::gpu::{MadeUpMachine, offloader};
use gdbside_tests::{Container, Gdbside, Image};

const LEVEL_ZERO: [&str; 2] = ["libze_loader.so.1", "libze_intel_gpu.so.1"];
const ON_THE_GPU: &str = "GPU and CPU code can be debugged";
const ONLY_CPU: &str = "only CPU code can be debugged";

/// Finds no image that the developer has built.
fn gdbside(arguments: &[&str]) -> Gdbside {
    gdbside_tests::gdbside(arguments).env("GDBSIDE_IMAGE_PREFIX", "localhost/gdbside-test-none")
}

fn start(image: &Image, machine: &MadeUpMachine, options: &[&str], arguments: &[&str]) -> Container {
    let own = machine.options();
    let options: Vec<&str> = own.iter().map(String::as_str).chain(options.iter().copied()).collect();
    Container::start(image, &options, &[&["/app/offloader"], arguments].concat()).ready("tick 1\n")
}

fn level_zero_image() -> Image {
    offloader(&LEVEL_ZERO).build()
}
