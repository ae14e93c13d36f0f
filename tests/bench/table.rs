//! The one table of results, in Markdown.

use std::fmt;
use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Figure {
    Time(Duration),
    Bytes(u64),
}

/// What ours must be, beside a peer.
#[derive(Clone, Copy)]
pub enum Goal {
    /// The peer takes at least this many times as much.
    TimesBetter(f64),
    /// Ours takes at most this many times as much.
    AtMostTimes(f64),
    /// The row is there to inform.
    None,
}

#[derive(Default)]
pub struct Table {
    rows: Vec<[String; 5]>,
    missed: bool,
}

impl Table {
    pub fn compare<F: Into<Figure>>(&mut self, case: &str, ours: F, (peer_name, peer): (&str, F), goal: Goal) {
        let (ours, peer) = (ours.into(), peer.into());
        let share = ours.value() / peer.value();
        let ratio = if share <= 1.0 { format!("{:.1}× less", 1.0 / share) } else { format!("{share:.2}× as much") };
        let goal = match goal {
            Goal::TimesBetter(times) => self.judge(format!("{times}× less"), share * times <= 1.0),
            Goal::AtMostTimes(times) => self.judge(format!("at most {times}×"), share <= times),
            Goal::None => String::new(),
        };
        self.rows.push([case.into(), ours.to_string(), format!("{peer} ({peer_name})"), ratio, goal]);
    }

    /// A row with no peer, whose goal is a limit.
    pub fn bound<F: Into<Figure>>(&mut self, case: &str, ours: F, limit: F) {
        let (ours, limit) = (ours.into(), limit.into());
        let goal = self.judge(format!("under {limit}"), ours.value() < limit.value());
        self.rows.push([case.into(), ours.to_string(), String::new(), String::new(), goal]);
    }

    pub fn meets_every_goal(&self) -> bool {
        !self.missed
    }

    fn judge(&mut self, goal: String, met: bool) -> String {
        self.missed |= !met;
        format!("{goal}: {}", if met { "met" } else { "MISSED" })
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = ["Case", "Ours", "Peer", "Ratio", "Goal"].map(String::from);
        let widths: [usize; 5] = std::array::from_fn(|column| {
            self.rows.iter().chain([&heading]).map(|row| row[column].chars().count()).max().unwrap_or(0)
        });
        for row in [&heading, &widths.map(|width| "-".repeat(width))].into_iter().chain(&self.rows) {
            for (cell, width) in row.iter().zip(widths) {
                write!(formatter, "| {cell:width$} ")?;
            }
            writeln!(formatter, "|")?;
        }
        Ok(())
    }
}

impl Figure {
    fn value(self) -> f64 {
        match self {
            Self::Time(time) => time.as_secs_f64(),
            Self::Bytes(bytes) => bytes as f64,
        }
    }
}

impl From<Duration> for Figure {
    fn from(time: Duration) -> Self {
        Self::Time(time)
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.value()) {
            (Self::Time(_), seconds @ 0.1..) => write!(formatter, "{seconds:.2} s"),
            (Self::Time(_), seconds @ 0.01..) => write!(formatter, "{:.0} ms", seconds * 1e3),
            (Self::Time(_), seconds) => write!(formatter, "{:.2} ms", seconds * 1e3),
            (Self::Bytes(_), bytes) => write!(formatter, "{:.0} MB", bytes / 1e6),
        }
    }
}
