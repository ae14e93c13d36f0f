//! Replays what the debuggers printed: cuda-gdb on an H100, and gdb-oneapi over a simulated driver.

use debug_core::stacks::Kernel;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{cuda, intel};

const CUDA: &str = include_str!("cuda-gdb.txt");
const INTEL: &str = include_str!("gdb-oneapi.txt");

fn told(kernels: Vec<Kernel>) -> Vec<String> {
    kernels.iter().flat_map(|it| [vec![format!("{}: {}", it.name, it.launch)], it.whereabouts()].concat()).collect()
}

#[test]
fn cuda_threads_are_counted_by_line_across_blocks() {
    let expected = [
        "handshake: device 0, grid (2,1,1), blocks of (128,1,1)",
        "192 threads at handshake.cu:8, first block (0,0,0) thread (32,0,0)",
        "64 threads at handshake.cu:6, first block (0,0,0) thread (0,0,0)",
    ];
    assert_eq!(told(cuda::parse(CUDA)), expected);
    let optimised = told(cuda::parse(include_str!("cuda-gdb-optimised.txt")));
    assert_eq!(optimised[1..], ["256 threads in code with no line information, first block (0,0,0) thread (0,0,0)"]);
}

#[test]
fn of_intels_threads_only_the_gpus_count() {
    let expected = ["kernel: the GPU of inferior 2", "1 thread in `kernel` (kernel.c:5), first thread 2.1"];
    assert_eq!(told(intel::parse(INTEL)), expected);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

    #[test]
    fn output_that_is_cut_short_never_shows_more_threads(end in 0usize..1000, tail in ".{0,8}") {
        let count = |kernels: Vec<Kernel>| kernels.iter().flat_map(|it| &it.places).map(|it| it.threads).sum::<u64>();
        let cut = |text: &str| format!("{}\n{tail}", &text[..end.min(text.len())]);
        prop_assert!(count(cuda::parse(&cut(CUDA))) <= 256 && count(intel::parse(&cut(INTEL))) <= 1);
    }
}
