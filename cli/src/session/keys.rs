//! Decides whether input is for the debugger or for a program that `run` started.
//!
//! At a terminal the program gets the keys while it runs. A key that is typed during a step is meant for the next
//! prompt, so keys wait until the program has either stopped again or run for a moment.

use std::time::Duration;

use bytes::Bytes;
use debug_core::protocol::{Console, Input};
use tokio::time::Instant;

const LONGEST_STEP: Duration = Duration::from_millis(300);
/// What is typed just after the command is meant for the first prompt, unless an entrypoint script keeps that away.
const LONGEST_START: Duration = Duration::from_secs(1);
const CONTROL_C: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    Debugger,
    Program,
}

pub struct Router {
    /// `None` where nobody reads, and once the input has ended.
    destination: Option<Destination>,
    follows_program: bool,
    decides_at: Option<Instant>,
    waiting: Vec<Bytes>,
}

impl Router {
    pub fn new(console: &Console, has_program: bool) -> Self {
        let destination = match console {
            Console::Batch => has_program.then_some(Destination::Program),
            _ => Some(Destination::Debugger),
        };
        let follows_program = has_program && matches!(console, Console::Terminal { .. });
        Self { destination, follows_program, decides_at: None, waiting: Vec::new() }
    }

    /// An entrypoint script may read its input before there is a debugger.
    pub fn wants_keys(&self, has_debugger: bool) -> bool {
        self.destination.is_some_and(|destination| has_debugger || destination == Destination::Program)
    }

    pub fn route(&mut self, keys: Option<Bytes>) -> Vec<(Destination, Input)> {
        let Some(keys) = keys else {
            return self.destination.take().map(|destination| (destination, Input::End)).into_iter().collect();
        };
        let interrupts = self.follows_program && keys.contains(&CONTROL_C);
        self.waiting.push(keys);
        match self.decides_at {
            _ if interrupts => self.release(Destination::Debugger),
            Some(_) => Vec::new(),
            None => self.release(self.destination.unwrap_or(Destination::Debugger)),
        }
    }

    /// The entrypoint has begun to run, and there is no debugger yet.
    pub fn start_entrypoint(&mut self, now: Instant) {
        self.decides_at = self.follows_program.then_some(now + LONGEST_START);
    }

    pub fn set_running(&mut self, is_running: bool, now: Instant) -> Vec<(Destination, Input)> {
        if !self.follows_program {
            return Vec::new();
        }
        if !is_running {
            return self.release(Destination::Debugger);
        }
        if self.destination == Some(Destination::Debugger) {
            self.decides_at.get_or_insert(now + LONGEST_STEP);
        }
        Vec::new()
    }

    pub fn decides_at(&self) -> Option<Instant> {
        self.decides_at
    }

    /// Call it when that time has come.
    pub fn decide(&mut self) -> Vec<(Destination, Input)> {
        self.release(Destination::Program)
    }

    fn release(&mut self, destination: Destination) -> Vec<(Destination, Input)> {
        self.decides_at = None;
        self.destination = self.destination.and(Some(destination));
        self.waiting.drain(..).map(|keys| (destination, Input::Data(keys))).collect()
    }
}

#[cfg(test)]
mod tests {
    use debug_core::protocol::WindowSize;

    use super::Destination::{Debugger, Program};
    use super::*;

    fn destinations(routed: Vec<(Destination, Input)>) -> Vec<Destination> {
        routed.into_iter().map(|(destination, _)| destination).collect()
    }

    #[test]
    fn keys_go_to_the_next_prompt_during_a_step_and_to_the_program_during_a_run() {
        let console = Console::Terminal { size: WindowSize { rows: 24, columns: 80 }, term: String::new() };
        let mut router = Router::new(&console, true);
        router.set_running(true, Instant::now());
        assert!(router.route(Some("next\r".into())).is_empty());
        assert_eq!(destinations(router.set_running(false, Instant::now())), [Debugger]);

        router.set_running(true, Instant::now());
        assert!(router.route(Some("Ada".into())).is_empty());
        assert_eq!(destinations(router.decide()), [Program]);
        assert_eq!(destinations(router.route(Some("\r".into()))), [Program]);
        assert_eq!(destinations(router.route(Some("\x03".into()))), [Debugger]);
        assert_eq!(destinations(router.route(Some("bt\r".into()))), [Debugger]);
    }
}
