//! Waiting for a condition.

use std::thread;
use std::time::{Duration, Instant};

/// How long anything may take. It only ends a test that hangs, so it is generous: a loaded machine must pass too.
pub const DEADLINE: Duration = Duration::from_secs(90);

/// Polls until `probe` gives a value, or gives up at the deadline.
pub(crate) fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < DEADLINE {
        if let Some(value) = probe() {
            return Some(value);
        }
        // Backing off keeps a probe that starts a process from slowing down what it waits for.
        thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(200)));
    }
    None
}

/// Waits until `probe` gives a value. `what` completes "timed out waiting for".
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(value) = poll(probe) else { panic!("timed out waiting for {what}") };
    value
}

/// Waits until `condition` holds. `what` completes "timed out waiting for".
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}
