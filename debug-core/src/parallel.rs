//! Spreads work over a few threads: few, since the agent shares its CPUs with the target.

use std::sync::Mutex;

const WORKERS: usize = 4;

/// Maps the items, and keeps their order.
pub fn in_parallel<T: Send, U: Send>(items: Vec<T>, work: impl Fn(T) -> U + Sync) -> Vec<U> {
    let helpers = items.len().min(WORKERS).saturating_sub(1);
    let (queue, results) = (Mutex::new(items.into_iter().enumerate()), Mutex::new(Vec::new()));
    let next = || queue.lock().expect("no holder panics").next();
    let worker = || {
        while let Some((index, item)) = next() {
            let result = work(item);
            results.lock().expect("no holder panics").push((index, result));
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..helpers {
            // Where the limit on threads allows no helper, this thread does it all.
            let _ = std::thread::Builder::new().spawn_scoped(scope, worker);
        }
        worker();
    });
    let mut results = results.into_inner().expect("no holder panics");
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
