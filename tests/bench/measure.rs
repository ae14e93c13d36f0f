//! Side-by-side measurement.

use std::process::{Command, Stdio};
use std::time::Duration;

/// How many runs a median is taken from, where a run is short.
pub const RUNS: usize = 11;

/// The median of each side's `runs` results. The sides take turns, so that a change in load weighs on all alike, and
/// a first turn is not counted, since it fills caches.
pub fn medians<const SIDES: usize>(runs: usize, mut sides: [&mut dyn FnMut() -> Duration; SIDES]) -> [Duration; SIDES] {
    let turns: Vec<[Duration; SIDES]> = (0..=runs).map(|_| sides.each_mut().map(|side| side())).collect();
    std::array::from_fn(|side| median(turns[1..].iter().map(|turn| turn[side]).collect()))
}

pub fn median(mut results: Vec<Duration>) -> Duration {
    results.sort_unstable();
    results[results.len() / 2]
}

/// Runs a command that must succeed, and returns the peak resident bytes of it or its largest child.
#[expect(clippy::zombie_processes, reason = "`wait4` reaps it")]
pub fn peak_memory(command: &mut Command) -> u64 {
    let child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("start it");
    let mut status = -1;
    // SAFETY: `rusage` is plain numbers, for which zeroes are valid, and `wait4` writes only to the two arguments.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id().cast_signed(), &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "{command:?} failed");
    usage.ru_maxrss.cast_unsigned() * 1024
}
