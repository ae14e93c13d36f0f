//! Merges the threads that are at the same place, and chooses which of their frames to show.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use debug_core::stacks::{Finding, Frame, Origin, Outline, Report, Seen, State, Thread, WaitKind};

use super::Detail;

/// Of a longer run of library frames, only the two innermost and the outermost are shown.
const MAX_LIBRARY_RUN: usize = 4;
const MAX_PERIOD: usize = 4;

/// Threads of peer processes with equal stacks.
pub struct Group<'a> {
    pub threads: Vec<Seen<'a>>,
    /// What all their stacks share, innermost first.
    pub frames: Vec<&'a Frame>,
    /// Some go deeper than the shared frames.
    pub varies: bool,
    pub is_culprit: bool,
}

pub enum Line<'a> {
    Frame(&'a Frame),
    Folded(String),
}

/// Culprits first, then the threads that are in the program's own code.
pub fn groups<'a>(report: &'a Report, findings: &[Finding], detail: Detail) -> Vec<Group<'a>> {
    let mut blame = HashMap::new();
    for (position, finding) in findings.iter().enumerate().rev() {
        blame.extend(finding.threads.iter().map(|seen| (seen.id(), position)));
    }
    let key = |seen: &Seen<'a>| {
        let (thread, peers) = (seen.thread, &seen.process.peers);
        let place = steady(thread, detail);
        // An outline ignores the line of its innermost frame, which matters in the program's own code.
        let line = place.frames.first().filter(|frame| frame.is_own() || detail == Detail::Full).and_then(|it| it.line);
        let family = (&peers.family, peers.generation, peers.rank.is_some());
        (family, place, line, &thread.remark, thread.holds_gil, blame.get(&seen.id()).copied())
    };
    let group = |threads: Vec<Seen<'a>>| {
        let visible = |seen: &Seen<'a>| visible(&seen.thread.frames, detail);
        let mut frames = visible(&threads[0]);
        let mut varies = false;
        for other in threads[1..].iter().map(visible) {
            let same = |(one, other): &(&&Frame, &&Frame)| {
                (one.name(), one.module_name()) == (other.name(), other.module_name())
            };
            let shared = frames.iter().rev().zip(other.iter().rev()).take_while(same).count();
            varies |= shared < frames.len().max(other.len());
            frames.drain(..frames.len() - shared);
        }
        Group { is_culprit: blame.contains_key(&threads[0].id()), threads, frames, varies }
    };
    let mut groups: Vec<Group> = Seen::grouped(report.threads(), key).into_iter().map(group).collect();
    groups.sort_by_key(|group| {
        let first = group.threads[0];
        let rank = blame.get(&first.id()).copied().unwrap_or(usize::MAX);
        (rank, !first.process.peers.is_program, first.process.peers.generation, first.thread.own_frame().is_none())
    });
    groups
}

/// The part of a stack that would be the same a moment later.
pub fn steady(thread: &Thread, detail: Detail) -> Outline<'_> {
    let polls = thread.wait.as_ref().is_some_and(|wait| [WaitKind::Ranks, WaitKind::Gpu].contains(&wait.kind));
    let runs_a_kernel = thread.frames.iter().any(|frame| frame.origin == Origin::Jit);
    let moves = detail == Detail::Brief && !runs_a_kernel && (polls || thread.state == State::Running);
    if moves { thread.outline() } else { Outline { frames: &thread.frames } }
}

/// Python's frames say what the interpreter's would, so those are shown only where there are no others.
pub fn visible(frames: &[Arc<Frame>], detail: Detail) -> Vec<&Frame> {
    let hides = detail == Detail::Brief && frames.iter().any(|frame| frame.origin == Origin::Python);
    frames.iter().map(Arc::as_ref).filter(|frame| !hides || frame.origin != Origin::Interpreter).collect()
}

impl<'a> Group<'a> {
    pub fn lines(&self, detail: Detail) -> Vec<Line<'a>> {
        let mut lines = Vec::new();
        if self.varies {
            lines.push(Line::Folded("… at different places inside".into()));
        }
        if detail == Detail::Full {
            lines.extend(self.frames.iter().map(|frame| Line::Frame(frame)));
            return lines;
        }
        let matters = |frame: &Frame| frame.is_own() || [Origin::Python, Origin::Marker].contains(&frame.origin);
        // How a thread was started is the same everywhere.
        let end = self.frames.iter().rposition(|frame| matters(frame) && frame.function.is_some()).map(|last| last + 1);
        let end = end.or_else(|| Some(self.frames.iter().rposition(|it| !it.module_name().starts_with("libc."))? + 1));
        for run in self.frames[..end.unwrap_or(self.frames.len())].chunk_by(|one, next| matters(one) == matters(next)) {
            match run {
                _ if matters(run[0]) => fold_recursion(run, &mut lines),
                [first, second, inner @ .., last] if run.len() > MAX_LIBRARY_RUN => {
                    lines.extend([
                        Line::Frame(first),
                        Line::Frame(second),
                        Line::Folded(folded(inner)),
                        Line::Frame(last),
                    ]);
                }
                _ => lines.extend(run.iter().map(|frame| Line::Frame(frame))),
            }
        }
        lines
    }
}

fn folded(frames: &[&Frame]) -> String {
    let mut seen = HashSet::new();
    let modules = frames.iter().map(|frame| frame.module_name()).filter(|name| !name.is_empty() && seen.insert(*name));
    let modules: Vec<&str> = modules.collect();
    let more = if modules.len() > 3 { ", …" } else { "" };
    let place = if modules.is_empty() {
        String::new()
    } else {
        format!(" in {}{more}", modules[..modules.len().min(3)].join(", "))
    };
    format!("… {} frames{place}", frames.len())
}

fn fold_recursion<'a>(mut frames: &[&'a Frame], lines: &mut Vec<Line<'a>>) {
    while !frames.is_empty() {
        let repeats = |period| frames.chunks_exact(period).take_while(|&chunk| chunk == &frames[..period]).count();
        let (period, count) =
            (1..=MAX_PERIOD).map(|period| (period, repeats(period))).find(|it| it.1 > 3).unwrap_or((1, 1));
        lines.extend(frames[..period].iter().map(|frame| Line::Frame(frame)));
        if count > 1 {
            let what = if period == 1 { "that frame".into() } else { format!("those {period} frames") };
            lines.push(Line::Folded(format!("… {what} {} more times", count - 1)));
        }
        frames = &frames[period * count..];
    }
}
