//! The text form: findings first, then the merged stacks. It carries colour codes, which `anstream` strips for a pipe.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use debug_core::stacks::{Finding, Report, Seen};

use super::Detail;
use super::labels::{activity, heading, kernels, summary};
use super::merge::{Group, Line, groups};
use crate::report::printable;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const ALERT: Style = AnsiColor::Red.on_default().bold();
/// Longer names push their own location to the right, and not everyone's.
const MAX_ALIGNED: usize = 44;
const MAX_NAME: usize = 140;

pub fn render(report: &Report, findings: &[Finding], detail: Detail) -> String {
    let mut text = String::new();
    for finding in findings {
        let _ = writeln!(text, "{ALERT}{}:{ALERT:#} {BOLD}{}{BOLD:#}", finding.kind, one_line(&finding.message));
        finding.evidence.iter().for_each(|line| text += &format!("    {}\n", one_line(line)));
        text.push('\n');
    }
    if findings.is_empty() {
        text += "No findings.\n\n";
    }
    for (heading, places) in kernels(report) {
        let _ = writeln!(text, "{BOLD}{}{BOLD:#}", one_line(&heading));
        places.iter().for_each(|line| text += &format!("    {}\n", one_line(line)));
        text.push('\n');
    }
    text + &stacks(report, findings, detail)
}

/// The merged stacks, with the findings' culprits first, and a line that sums them up.
pub fn stacks(report: &Report, findings: &[Finding], detail: Detail) -> String {
    let has_programs = report.processes.iter().any(|process| process.peers.is_program);
    let is_shown = |group: &Group| {
        detail == Detail::Full || !has_programs || group.is_culprit || group.threads[0].process.peers.is_program
    };
    let (shown, hidden): (Vec<_>, Vec<_>) = groups(report, findings, detail).into_iter().partition(is_shown);
    let mut text = String::new();
    for group in &shown {
        let _ = writeln!(text, "{BOLD}{}{BOLD:#}", one_line(&heading(&group.threads)));
        let activity = activity(&group.threads);
        if !activity.is_empty() {
            let _ = writeln!(text, "  {}", one_line(&activity.join("; ")));
        }
        text += &frames(&group.lines(detail), detail);
        text.push('\n');
    }
    if !hidden.is_empty() {
        let alike = Seen::grouped(hidden.into_iter().flat_map(|group| group.threads), |seen| &seen.process.name);
        let names: Vec<String> = alike.iter().map(|threads| Seen::processes_label(threads)).collect();
        let _ = writeln!(text, "{DIM}Shown only with --full: {}{DIM:#}", one_line(&names.join(", ")));
    }
    let _ = writeln!(text, "{DIM}{}{DIM:#}", summary(report));
    text
}

fn frames(lines: &[Line], detail: Detail) -> String {
    let name = |line: &Line| match (line, detail) {
        (Line::Frame(frame), Detail::Full) => one_line(frame.name()),
        (Line::Frame(frame), Detail::Brief) => shortened(one_line(&frame.short_name())),
        (Line::Folded(_), _) => String::new(),
    };
    let names: Vec<String> = lines.iter().map(name).collect();
    let width = names.iter().map(|name| name.chars().count()).filter(|&width| width <= MAX_ALIGNED).max().unwrap_or(0);
    let show = |(line, name): (&Line, &String)| match line {
        Line::Folded(note) => format!("    {DIM}{}{DIM:#}\n", one_line(note)),
        Line::Frame(frame) => {
            let style = if frame.is_own() { Style::new() } else { DIM };
            let inlined = if frame.inlined { " (inlined)" } else { "" };
            let line = format!("{name:width$}  {}{inlined}", one_line(&frame.location()));
            format!("    {style}{}{style:#}\n", line.trim_end())
        }
    };
    lines.iter().zip(&names).map(show).collect()
}

fn shortened(name: String) -> String {
    let length = name.chars().count();
    if length <= MAX_NAME {
        return name;
    }
    name.chars().take(MAX_NAME / 2).chain(['…']).chain(name.chars().skip(length - MAX_NAME / 2)).collect()
}

/// A name with a line break in it could otherwise pass for a finding.
pub(super) fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n")
}
