//! Judgements that need more processes than a test should start, on made-up reports.

use std::sync::Arc;

use super::findings;
use crate::stacks::{Frame, Peers, ProcessStacks, Report, State, Thread, Wait, WaitKind};

/// A replica whose `main` has called `function` at `line`, and waits there or else runs.
fn replica(number: i32, function: &str, line: u32, kind: Option<WaitKind>) -> ProcessStacks {
    let frame = |function: &str, line| {
        let (function, file, module) = (Some(function.into()), Some("app.c".into()), Some("/app".into()));
        Arc::new(Frame { function, file, line: Some(line), module, ..Frame::default() })
    };
    let thread = Thread {
        tid: 1,
        state: if kind.is_some() { State::Sleeping } else { State::Running },
        frames: vec![frame(function, 1), frame("main", line)],
        wait: kind.map(|kind| Wait::idle(kind, "something")),
        ..Thread::default()
    };
    let peers = Peers { is_program: true, ..Peers::default() };
    ProcessStacks {
        target: format!("app-{number}"),
        pid: 1,
        name: "app".into(),
        peers,
        threads: vec![thread],
        ..Default::default()
    }
}

fn rank(number: i32, function: &str, line: u32, kind: Option<WaitKind>) -> ProcessStacks {
    let mut process = replica(number, function, line, kind);
    process.peers.rank = Some(number.cast_unsigned());
    process
}

fn told(processes: impl IntoIterator<Item = ProcessStacks>) -> String {
    let report = Report { processes: processes.into_iter().collect(), excerpts: Vec::new() };
    findings(&report).iter().map(|finding| format!("{}\n{}", finding.message, finding.evidence.join("\n"))).collect()
}

const EVENTS: Option<WaitKind> = Some(WaitKind::Events);
const CONDITION: Option<WaitKind> = Some(WaitKind::Condition);

#[test]
fn a_thousand_ranks_take_three_lines() {
    let ranks =
        (0..1000).map(|it| if it == 417 { rank(it, "save", 9, CONDITION) } else { rank(it, "sum", 8, CONDITION) });
    assert_eq!(
        told(ranks),
        "rank 417 (pid 1 in `app-417`) is somewhere else than the other 999 ranks of `app`\n\
         rank 417 (pid 1 in `app-417`) is in `save` (app.c:1)\n\
         ranks 0-416, 418-999 are in `sum` (app.c:1)"
    );
}

#[test]
fn the_same_call_reached_by_another_way_is_an_outlier() {
    let told = told([8, 8, 9].into_iter().zip(0..).map(|(line, number)| rank(number, "sum", line, CONDITION)));
    assert!(told.ends_with("through `main` (app.c:9), and the others through `main` (app.c:8)"), "{told}");
}

#[test]
fn ranks_that_all_compute_are_healthy_wherever_they_are() {
    assert_eq!(told([rank(0, "solve", 7, None), rank(1, "solve", 7, None), rank(2, "refine", 8, None)]), "");
}

#[test]
fn two_replicas_prove_nothing_and_three_do() {
    let (idle, stuck) = (|number| replica(number, "serve", 7, EVENTS), || replica(9, "flush", 8, CONDITION));
    assert_eq!(told([idle(0), stuck()]), "");
    assert!(told([idle(0), idle(1), stuck()]).starts_with("`app` (pid 1 in `app-9`) is somewhere else"));
}

#[test]
fn a_replica_that_was_caught_at_work_is_healthy() {
    let (idle, mut busy) = (|number| replica(number, "serve", 7, EVENTS), replica(2, "answer", 8, None));
    busy.threads[0].has_moved = true;
    assert_eq!(told([idle(0), idle(1), busy]), "");
}

#[test]
fn workers_that_take_turns_to_accept_are_healthy() {
    let queued = |number| replica(number, "await_turn", 7, CONDITION);
    assert_eq!(told([queued(0), queued(1), replica(2, "listen", 8, EVENTS)]), "");
}
