//! What outlasts one debugger: the breakpoints, the history, and the commands that are still to run.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;

use debug_core::protocol::{RunTo, SessionEvent};

use super::settings;
use crate::files::Sources;
use crate::options::SessionOptions;

/// The agent is not trusted to stop adding either.
const MAX_BREAKPOINTS: usize = 10_000;
const MAX_HISTORY: usize = 1000;
const MAX_ENTRY_BYTES: usize = 8 << 10;

pub struct Memory {
    breakpoints: BTreeMap<u32, Vec<String>>,
    commands: VecDeque<String>,
    history: VecDeque<String>,
    pub has_bound: bool,
    pub has_failed: bool,
}

impl Memory {
    pub fn new(options: &SessionOptions, sources: &Sources) -> Self {
        let breakpoints =
            options.breakpoints.iter().map(|location| vec![format!("break {}", portable(location, sources))]);
        let saved =
            settings::history_file().filter(|_| !options.batch).and_then(|file| std::fs::read_to_string(file).ok());
        Self {
            breakpoints: (1..).zip(breakpoints).collect(),
            commands: options.commands.iter().cloned().collect(),
            history: saved.unwrap_or_default().lines().map(Into::into).collect(),
            has_bound: false,
            has_failed: false,
        }
    }

    pub fn first_stop(&self) -> RunTo {
        if self.breakpoints.is_empty() { RunTo::Main } else { RunTo::FirstStop }
    }

    pub fn breakpoints(&self) -> Vec<Vec<String>> {
        self.breakpoints.values().cloned().collect()
    }

    /// A debugger that has started reports each again, under its own number.
    pub fn forget_breakpoints(&mut self) {
        self.breakpoints.clear();
    }

    pub fn commands(&self) -> Vec<String> {
        self.commands.iter().cloned().collect()
    }

    pub fn history(&self) -> String {
        self.history.iter().flat_map(|line| [line, "\n"]).collect()
    }

    pub fn learn(&mut self, event: SessionEvent) {
        match event {
            SessionEvent::Breakpoint { number, commands, bound } if self.breakpoints.len() < MAX_BREAKPOINTS => {
                self.has_bound |= bound;
                if commands.iter().map(|command| command.len() + 1).sum::<usize>() <= MAX_ENTRY_BYTES {
                    self.breakpoints.insert(number, commands);
                }
            }
            SessionEvent::BreakpointDeleted { number } => drop(self.breakpoints.remove(&number)),
            SessionEvent::CommandBegun => drop(self.commands.pop_front()),
            SessionEvent::CommandFailed => self.has_failed = true,
            SessionEvent::History(line) if line.len() <= MAX_ENTRY_BYTES && !line.contains(char::is_control) => {
                self.history.push_back(line);
                self.history.drain(..self.history.len().saturating_sub(MAX_HISTORY));
            }
            _ => {}
        }
    }

    pub fn save_history(&self) {
        if let Some(file) = settings::history_file().filter(|_| !self.history.is_empty()) {
            let _ = std::fs::create_dir_all(file.parent().unwrap_or(&file))
                .and_then(|()| std::fs::write(file, self.history()));
        }
    }
}

/// The program may have been built elsewhere, so a path of the user's is cut down to its part inside the sources.
fn portable(location: &str, sources: &Sources) -> String {
    let inside = |(file, rest): (&str, &str)| {
        let file = Some(Path::new(file))
            .filter(|file| file.is_absolute() || file.starts_with(".") || file.starts_with(".."))?;
        Some(format!("{}:{rest}", sources.relative(&file.canonicalize().ok()?)?.display()))
    };
    location.split_once(':').and_then(inside).unwrap_or_else(|| location.into())
}
