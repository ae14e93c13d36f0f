//! How a gdb command speaks to the agent, with or without Python: it changes a setting that a native session never
//! uses, and gdb reports the value on every MI interpreter, in order with its other records.

use crate::protocol::RunTo;

pub enum Marker {
    /// The step with this index begins. One past the last means that all are done.
    Begin(usize),
    End,
    Attached,
    Quit,
    Restart(RunTo),
    Kill,
    /// Sent by `prelude.py`.
    History(String),
}

/// gdb's commands that start a program, and how far each runs.
pub const RESTARTS: [(&str, RunTo); 3] =
    [("run", RunTo::FirstStop), ("start", RunTo::Main), ("starti", RunTo::FirstInstruction)];

impl Marker {
    pub fn command(&self) -> String {
        let words = match self {
            Self::Begin(index) => format!("begin:{index}"),
            Self::End => "end".into(),
            Self::Attached => "attached".into(),
            Self::Quit => "quit".into(),
            Self::Restart(run_to) => RESTARTS.iter().find(|(_, to)| to == run_to).expect("all are listed").0.into(),
            Self::Kill => "kill".into(),
            Self::History(line) => format!("history:{}", hex::encode(line)),
        };
        format!("with remote exec-file gdbside:{words} -- echo")
    }

    pub fn parse(value: &str) -> Option<Self> {
        let words = value.trim_end().strip_prefix("gdbside:")?;
        Some(match words.split_once(':').unwrap_or((words, "")) {
            ("begin", index) => Self::Begin(index.parse().ok()?),
            ("end", _) => Self::End,
            ("attached", _) => Self::Attached,
            ("quit", _) => Self::Quit,
            ("kill", _) => Self::Kill,
            ("history", line) => Self::History(String::from_utf8(hex::decode(line).ok()?).ok()?),
            (word, _) => Self::Restart(RESTARTS.iter().find(|(name, _)| *name == word)?.1),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_marker_is_read_back(index: usize, line in ".{0,20}", junk in "gdbside:(begin|history|run|[:0-9fé ]){0,6}") {
            for command in [Marker::Begin(index), Marker::History(line)].map(|marker| marker.command()) {
                let value = command.split(' ').nth(3).unwrap();
                prop_assert_eq!(&Marker::parse(value).unwrap().command(), &command);
            }
            Marker::parse(&junk);
        }
    }
}
