//! How long a capture may wait for the link, and when it must give up on the rest to let a held process go.

use std::time::{Duration, Instant};

/// This much of a process's memory, and as much of its files, is sent however late it is. A backtrace needs no more.
pub const ESSENTIAL_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub struct Pace {
    /// How many bytes may be queued before the sender waits for the link.
    pub backlog: usize,
    pub deadline: Option<Instant>,
    is_essential: bool,
}

impl Pace {
    pub const UNHURRIED: Self = Self { backlog: 4 << 20, deadline: None, is_essential: false };

    /// For a process that is held until all has arrived. A quarter of the budget is kept for what is then on its way.
    pub fn until_received(held_since: Instant, budget: Option<Duration>) -> Self {
        Self { deadline: budget.and_then(|budget| held_since.checked_add(budget / 4 * 3)), ..Self::UNHURRIED }
    }

    /// For a process that is held only until all is queued, and so need not wait for a slow link.
    pub fn until_queued(held_since: Instant, budget: Option<Duration>) -> Self {
        Self { backlog: 64 << 20, ..Self::until_received(held_since, budget) }
    }

    /// For what is to be sent after the deadline too.
    pub fn essential(self, is_essential: bool) -> Self {
        Self { is_essential, ..self }
    }

    pub fn is_too_late(&self) -> bool {
        !self.is_essential && self.time_left().is_zero()
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()))
    }
}
