//! Counts how long the target has been kept from running, against `--max-pause`.

use std::time::{Duration, Instant};

pub struct PauseClock {
    budget: Option<Duration>,
    /// How long a probe needs the target to run before it forgets a pause.
    recovery: Option<Duration>,
    used: Duration,
    is_paused: bool,
    since: Instant,
}

impl PauseClock {
    pub fn paused_at(now: Instant, budget: Option<Duration>) -> Self {
        Self { budget, recovery: None, used: Duration::ZERO, is_paused: true, since: now }
    }

    pub fn under_probe(self, recovery: Option<Duration>) -> Self {
        Self { recovery, ..self }
    }

    pub fn set_paused(&mut self, now: Instant, is_paused: bool) {
        let elapsed = now - self.since;
        match (self.is_paused, is_paused) {
            (true, false) => self.used += elapsed,
            // A step is no relief to whoever waits for the program; only a good run is.
            (false, true)
                if self.recovery.or(self.budget.map(|budget| budget / 2)).is_some_and(|good| elapsed >= good) =>
            {
                self.used = Duration::ZERO
            }
            (false, true) => {}
            _ => return,
        }
        (self.is_paused, self.since) = (is_paused, now);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.since.checked_add(self.budget.filter(|_| self.is_paused)?.saturating_sub(self.used))
    }

    /// Gives the next pause the whole budget, unless a probe is counting.
    pub fn forgive(&mut self, now: Instant) {
        if self.recovery.is_none() {
            (self.used, self.since) = (Duration::ZERO, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stepping_does_not_renew_the_budget_but_running_does() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut clock = PauseClock::paused_at(start, Some(Duration::from_secs(20)));
        clock.set_paused(at(15), false);
        assert_eq!(clock.deadline(), None);
        clock.set_paused(at(16), true);
        assert_eq!(clock.deadline(), Some(at(21)));
        clock.set_paused(at(17), false);
        clock.set_paused(at(30), true);
        assert_eq!(clock.deadline(), Some(at(50)));
    }

    #[test]
    fn under_a_probe_only_a_run_that_lets_it_pass_renews_the_budget() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut clock =
            PauseClock::paused_at(start, Some(Duration::from_secs(18))).under_probe(Some(Duration::from_secs(11)));
        clock.set_paused(at(18), false);
        clock.forgive(at(18));
        clock.set_paused(at(28), true);
        assert_eq!(clock.deadline(), Some(at(28)));
        clock.set_paused(at(28), false);
        clock.set_paused(at(39), true);
        assert_eq!(clock.deadline(), Some(at(57)));
    }
}
