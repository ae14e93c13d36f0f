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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::stacks::{ProcessStacks, Thread, findings};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_report_is_read_back_and_a_damaged_one_is_refused_or_can_be_judged(
            stacks in prop::collection::vec(prop::collection::vec("[a-c]{0,2}", 0..4), 0..4),
            damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
        ) {
            let frame = |name| Arc::new(Frame { function: Some(name), ..Frame::default() });
            let thread = |names: Vec<String>| Thread { frames: names.into_iter().map(frame).collect(), ..Thread::default() };
            let process = ProcessStacks { threads: stacks.into_iter().map(thread).collect(), ..ProcessStacks::default() };
            let mut bytes = Report { processes: vec![process], excerpts: Vec::new() }.encode();
            prop_assert_eq!(&Report::decode(&bytes, "api").unwrap().encode(), &bytes);
            prop_assert!(Report::decode(&bytes[..damage[0].0.index(bytes.len())], "api").is_none());

            damage.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
            Report::decode(&bytes, "api").inspect(|report| drop(findings(report)));
        }
    }
}
