//! A PyTorch training loop that waits for a batch, and the workers that have not delivered it.

use std::collections::HashMap;

use super::words::agree;
use super::{Finding, Seen};
use crate::stacks::State;

pub fn find<'a>(threads: &[Seen<'a>]) -> Vec<Finding<'a>> {
    let fetches = |seen: &Seen| is_worker(seen) && is_in(seen, "utils/data/_utils/fetch.py", "fetch");
    let mut fetching: HashMap<_, Vec<Seen>> = HashMap::new();
    for worker in threads.iter().copied().filter(fetches) {
        fetching.entry((worker.process.target.as_str(), worker.process.parent)).or_default().push(worker);
    }
    let (mut starved, mut culprits) = (Vec::new(), Vec::new());
    for &seen in threads.iter().filter(|seen| is_in(seen, "utils/data/dataloader.py", "_try_get_data")) {
        if let Some(workers) = fetching.remove(&seen.process_id()) {
            starved.push(seen);
            culprits.extend(workers);
        }
    }
    if starved.is_empty() {
        return Vec::new();
    }
    let describe = |workers: Vec<Seen>| {
        let doing = match workers[0].awaited() {
            Some(what) => format!("{} for {what}", agree(&workers, "waits", "wait")),
            None if workers[0].thread.state == State::Running => agree(&workers, "runs", "run").into(),
            None => agree(&workers, "sleeps", "sleep").into(),
        };
        format!("{}, {}, {doing}", Seen::processes_label(&workers), workers[0].own_place())
    };
    let places = Seen::grouped(culprits.iter().copied(), |seen| seen.thread.outline());
    let mut evidence: Vec<String> = places.into_iter().map(describe).collect();
    evidence.push(format!("the batch was asked for {}", starved[0].own_place()));
    let (who, verb) = (Seen::processes_label(&starved), agree(&starved, "waits", "wait"));
    let workers = if culprits.len() == 1 { "1 worker is".into() } else { format!("{} workers are", culprits.len()) };
    let message = format!("{who} {verb} for a batch from a PyTorch data loader, where {workers} still fetching");
    vec![Finding { queued: starved, ..Finding::new("data-loader", message, evidence, culprits) }]
}

pub fn is_worker(seen: &Seen) -> bool {
    is_in(seen, "utils/data/_utils/worker.py", "_worker_loop")
}

fn is_in(seen: &Seen, file: &str, function: &str) -> bool {
    let mut frames = seen.thread.frames.iter();
    frames.any(|frame| frame.name().ends_with(function) && frame.file.as_ref().is_some_and(|path| path.ends_with(file)))
}
