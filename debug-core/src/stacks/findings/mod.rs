//! What the stacks mean. Each finding is one plain sentence with its evidence, and a healthy job gets none.

mod deadlock;
mod loader;
mod outlier;
mod state;
#[cfg(test)]
mod tests;
mod waiting;
mod words;

use std::collections::HashMap;
use std::hash::Hash;

pub use self::words::numbers;
use super::{ProcessStacks, Report, Thread};

pub struct Finding<'a> {
    pub kind: &'static str,
    pub message: String,
    pub evidence: Vec<String>,
    /// The culprits alone.
    pub threads: Vec<Seen<'a>>,
    /// Those that only wait behind the culprits.
    pub queued: Vec<Seen<'a>>,
}

/// A thread, with what it takes to name it.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub process: &'a ProcessStacks,
    pub thread: &'a Thread,
    /// The report covers several targets, so a pid does not say enough.
    names_target: bool,
}

impl Report {
    pub fn threads(&self) -> Vec<Seen<'_>> {
        let names_target = self.processes.iter().any(|process| process.target != self.processes[0].target);
        let threads =
            self.processes.iter().flat_map(|process| process.threads.iter().map(move |thread| (process, thread)));
        threads.map(|(process, thread)| Seen { process, thread, names_target }).collect()
    }
}

impl<'a> Seen<'a> {
    pub fn id(&self) -> (&'a str, i32) {
        (&self.process.target, self.thread.tid)
    }

    pub fn process_id(&self) -> (&'a str, i32) {
        (&self.process.target, self.process.pid)
    }

    fn is_main(&self) -> bool {
        self.thread.tid == self.process.pid
    }

    /// Sorts items by a key, and keeps the order in which keys and items first came.
    pub fn grouped<K: Hash + Eq>(threads: impl IntoIterator<Item = Self>, key: impl Fn(&Self) -> K) -> Vec<Vec<Self>> {
        let (mut groups, mut positions) = (Vec::<Vec<Self>>::new(), HashMap::new());
        for seen in threads {
            let position = *positions.entry(key(&seen)).or_insert(groups.len());
            groups.resize_with(groups.len().max(position + 1), Vec::new);
            groups[position].push(seen);
        }
        groups
    }
}

/// Causes come before their symptoms.
pub fn findings(report: &Report) -> Vec<Finding<'_>> {
    let threads = report.threads();
    let mut all = deadlock::find(&threads);
    all.extend(state::held_up(&threads));
    all.extend(loader::find(&threads));
    all.extend(outlier::find(&threads));
    all.extend(state::full_shared_memory(&threads));
    all.extend(state::spinning(&threads));
    all.extend(waiting::find(&threads, &all));
    all
}

impl<'a> Finding<'a> {
    fn new(kind: &'static str, message: String, evidence: Vec<String>, threads: Vec<Seen<'a>>) -> Self {
        const MAX_EVIDENCE: usize = 12;
        let mut evidence = evidence;
        if evidence.len() > MAX_EVIDENCE + 1 {
            let more = evidence.drain(MAX_EVIDENCE..).count();
            evidence.push(format!("and {more} more"));
        }
        Self { kind, message, evidence, threads, queued: Vec::new() }
    }
}
