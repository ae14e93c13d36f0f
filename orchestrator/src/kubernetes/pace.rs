//! Keeps requests to an API server within the rate that kubectl allows itself.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

/// Fifty requests a second.
const INTERVAL: Duration = Duration::from_millis(20);
const BURST: u32 = 300;

/// Holds the time at which all requests so far would have been sent, had there been no burst.
pub struct Pace(Mutex<Instant>);

impl Pace {
    pub fn new() -> Self {
        Self(Mutex::new(Instant::now()))
    }

    pub async fn wait(&self) {
        let now = Instant::now();
        let backlog = {
            let mut caught_up = self.0.lock().expect("no holder panics");
            *caught_up = now.max(*caught_up) + INTERVAL;
            *caught_up - now
        };
        if let Some(delay) = backlog.checked_sub(INTERVAL * BURST) {
            tokio::time::sleep(delay).await;
        }
    }
}

/// Waits between two looks at something that is starting: briefly at first, and then ever longer.
pub async fn pause(since: Instant) {
    tokio::time::sleep((since.elapsed() / 6).clamp(Duration::from_millis(40), Duration::from_secs(1))).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_passes_at_once_and_the_rest_at_fifty_a_second() {
        let (pace, start) = (Pace::new(), Instant::now());
        futures_util::future::join_all((0..BURST).map(|_| pace.wait())).await;
        assert_eq!(start.elapsed(), Duration::ZERO);
        futures_util::future::join_all((0..500).map(|_| pace.wait())).await;
        assert_eq!(start.elapsed(), Duration::from_secs(10));
    }
}
