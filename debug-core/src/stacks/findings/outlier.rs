//! The rank or replica that is somewhere else than its peers.

use super::words::agree;
use super::{Finding, Seen, loader};
use crate::stacks::{State, WaitKind};

pub fn find<'a>(threads: &[Seen<'a>]) -> Vec<Finding<'a>> {
    let programs = threads.iter().copied().filter(|seen| seen.process.peers.is_program);
    let leaders = Seen::grouped(programs, Seen::process_id).into_iter().filter_map(|process| leader(&process));
    // A data loader's workers are meant to be at different places.
    let leaders = leaders.filter(|seen| !loader::is_worker(seen));
    let peers = Seen::grouped(leaders, |seen| {
        let peers = &seen.process.peers;
        (&peers.family, peers.generation, peers.rank.is_some())
    });
    peers.iter().filter_map(|peers| compare(peers)).collect()
}

fn waits_for(seen: &Seen, kinds: &[WaitKind]) -> bool {
    seen.thread.wait.as_ref().is_some_and(|wait| kinds.contains(&wait.kind))
}

/// The thread that stands for a process: the main one, unless that leaves the talking to another.
fn leader<'a>(process: &[Seen<'a>]) -> Option<Seen<'a>> {
    let known = || process.iter().copied().filter(|seen| !seen.thread.frames.is_empty());
    let delegates = |main: &Seen| waits_for(main, &[WaitKind::Thread, WaitKind::Condition]);
    let main = known().find(Seen::is_main);
    main.filter(|main| !delegates(main)).or_else(|| known().find(|seen| waits_for(seen, &[WaitKind::Ranks]))).or(main)
}

fn compare<'a>(peers: &[Seen<'a>]) -> Option<Finding<'a>> {
    let mut sides = Seen::grouped(peers.iter().copied(), |seen| seen.thread.outline());
    sides.sort_by_key(|side| std::cmp::Reverse(side.len()));
    let [largest, rest @ ..] = &sides[..] else { return None };
    let is_computing = |seen: &Seen| seen.thread.state == State::Running && seen.thread.wait.is_none();
    if rest.is_empty() || peers.iter().all(is_computing) {
        return None;
    }
    let is_rank = |seen: &Seen| seen.process.peers.rank.is_some() && seen.process.peers.generation == 0;
    let are_ranks = peers.iter().any(|seen| is_rank(seen) || waits_for(seen, &[WaitKind::Ranks]));
    let has_majority = largest.len() * 2 > peers.len();
    let odd = rest.concat();
    // Servers that share a port take turns: one waits for a connection, and the others for their turn.
    let takes_turns = odd.iter().all(|seen| waits_for(seen, &[WaitKind::Events]))
        && waits_for(&largest[0], &[WaitKind::Condition, WaitKind::Lock, WaitKind::FileLock]);
    // One that has gone on since was caught serving a request, unless it only sleeps between retries.
    let is_busy = odd.iter().all(|seen| seen.thread.has_moved && !waits_for(seen, &[WaitKind::Time]));
    if !are_ranks && (!has_majority || takes_turns || is_busy) {
        return None;
    }

    let describe = |side: &Vec<Seen>| {
        let doing = if side.iter().all(is_computing) { agree(side, "runs", "run") } else { agree(side, "is", "are") };
        format!("{} {doing} {}", Seen::processes_label(side), side[0].place())
    };
    let (count, name) = (peers.len(), &peers[0].process.name);
    let noun = if are_ranks { "ranks" } else { "processes" };
    if !has_majority {
        let message =
            format!("the {count} {noun} of `{name}` are at {} different places, with no majority", sides.len());
        return Some(Finding::new("outlier", message, sides.iter().map(describe).collect(), peers.to_vec()));
    }
    let (who, verb) = (Seen::processes_label(&odd), agree(&odd, "is", "are"));
    let message = format!("{who} {verb} somewhere else than the other {} {noun} of `{name}`", largest.len());
    let mut evidence: Vec<String> = rest.iter().chain([largest]).map(describe).collect();
    if let Some(fork) = parting(&odd[0], &largest[0]).filter(|_| odd[0].place() == largest[0].place()) {
        evidence.push(fork);
    }
    Some(Finding::new("outlier", message, evidence, odd))
}

/// Two threads in the same call may have come there by different ways.
fn parting(odd: &Seen, usual: &Seen) -> Option<String> {
    let mut pairs = odd.thread.frames.iter().rev().zip(usual.thread.frames.iter().rev());
    let (one, other) = pairs.find(|(one, other)| one != other)?;
    Some(format!("{} came there through {one}, and the others through {other}", odd.process_label()))
}
