//! The checks as text and as JSON.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use debug_core::protocol::{Check, Status};
use serde_json::json;

use super::{Dialect, Report};
use crate::report::{printable, printable_json};

impl Report {
    pub fn json(&self, dialect: Dialect) -> String {
        let check = |Check { id, status, detail, fix }: &Check| json!({"id": id, "status": status, "detail": detail, "fix": fix.as_ref().map(|fix| dialect.word(fix))});
        let checks: Vec<_> = self.checks.iter().map(check).collect();
        let whole = json!({"version": 1, "ready": self.is_ready(), "gpu": self.reaches_gpu, "checks": checks});
        printable_json(format!("{whole:#}\n"))
    }

    pub fn text(&self, dialect: Dialect) -> String {
        let line = |text: &str| printable(&text.replace('\n', " "));
        let width = self.checks.iter().map(|check| check.id.len()).max().unwrap_or_default().min(20);
        let mut text = String::new();
        for Check { id, status, detail, fix } in &self.checks {
            let (label, style) = match status {
                Status::Ok => ("ok", AnsiColor::Green.on_default()),
                Status::Warn => ("warn", AnsiColor::Yellow.on_default().bold()),
                Status::Fail => ("FAIL", AnsiColor::Red.on_default().bold()),
                Status::Skip => ("skip", Style::new().dimmed()),
            };
            let _ = writeln!(text, "{style}{label:4}{style:#}  {:width$}  {}", line(id), line(detail));
            if let Some(fix) = fix {
                let style = AnsiColor::Cyan.on_default();
                let _ = writeln!(text, "      {:width$}  {style}fix:{style:#} {}", "", line(&dialect.word(fix)));
            }
        }
        let verdict = match self.checks.iter().filter(|check| check.failed()).count() {
            0 if self.reaches_gpu => "Ready to debug GPU and CPU code.".into(),
            0 => "Ready to debug CPU code.".into(),
            1 => "Not ready: 1 check failed.".into(),
            failures => format!("Not ready: {failures} checks failed."),
        };
        format!("{text}\n{verdict}\n")
    }
}
