//! A report as bytes. Thousands of threads share a few hundred frames, so each distinct frame is sent once.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Frame, Report};

impl Report {
    pub fn encode(&self) -> Vec<u8> {
        let (mut table, mut numbers) = (Vec::new(), HashMap::new());
        let mut stacks: Vec<Vec<usize>> = Vec::new();
        for thread in self.processes.iter().flat_map(|process| &process.threads) {
            let number = |frame| {
                *numbers.entry(Arc::as_ptr(frame)).or_insert_with(|| {
                    table.push(Arc::as_ref(frame));
                    table.len() - 1
                })
            };
            stacks.push(thread.frames.iter().map(number).collect());
        }
        postcard::to_stdvec(&(self, table, stacks)).expect("a report holds only what postcard encodes")
    }

    /// `None` for bytes that are not a whole report.
    pub fn decode(bytes: &[u8], target: &str) -> Option<Self> {
        let (mut report, table, stacks): (Self, Vec<Frame>, Vec<Vec<usize>>) = postcard::from_bytes(bytes).ok()?;
        let table: Vec<Arc<Frame>> = table.into_iter().map(Arc::new).collect();
        let mut stacks = stacks.into_iter();
        for process in &mut report.processes {
            process.target = target.into();
            for thread in &mut process.threads {
                thread.frames =
                    stacks.next()?.into_iter().map(|number| table.get(number).cloned()).collect::<Option<_>>()?;
            }
        }
        Some(report)
    }
}
