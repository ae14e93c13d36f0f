//! Deadlocks: cycles in the graph of who waits for whom, locks whose owner is gone, and locks that name no owner.

use std::collections::{HashMap, HashSet};

use super::words::{agree, listed};
use super::{Finding, Seen};
use crate::stacks::{State, Wait, WaitKind};

pub fn find<'a>(threads: &[Seen<'a>]) -> Vec<Finding<'a>> {
    let next = edges(threads);
    let mut waiters = vec![Vec::new(); threads.len()];
    for (waiter, holder) in next.iter().enumerate().filter_map(|(waiter, holder)| Some((waiter, (*holder)?))) {
        waiters[holder].push(waiter);
    }
    let behind = |culprits: &[usize]| {
        let is_culprit: HashSet<&usize> = culprits.iter().collect();
        let mut queue: Vec<usize> =
            culprits.iter().flat_map(|&it| &waiters[it]).filter(|it| !is_culprit.contains(it)).copied().collect();
        let mut position = 0;
        while let Some(&waiter) = queue.get(position) {
            queue.extend(&waiters[waiter]);
            position += 1;
        }
        queue.into_iter().map(|index| threads[index]).collect::<Vec<_>>()
    };
    let mut findings = Vec::new();
    let mut add = |culprits: &[usize], message: &dyn Fn(&[Seen]) -> String| {
        let (members, queued): (Vec<Seen>, _) =
            (culprits.iter().map(|&index| threads[index]).collect(), behind(culprits));
        let mut finding = Finding::new("deadlock", message(&members), evidence(&members), members);
        if !queued.is_empty() {
            let name = |seen: &Seen| {
                if seen.process_id() == finding.threads[0].process_id() { seen.thread_label() } else { seen.label() }
            };
            finding.evidence.push(format!("queued behind: {}", listed(queued.iter().map(name).collect())));
        }
        findings.push(Finding { queued, ..finding });
    };
    for cycle in cycles(&next) {
        add(&cycle, &|members| match members {
            [only] => format!("{} waits for a lock that it holds itself", only.label()),
            _ => format!("{} wait for each other", Seen::threads_label(members)),
        });
    }
    let positions: HashMap<_, _> = threads.iter().enumerate().map(|(index, seen)| (seen.id(), index)).collect();
    let abandoned = threads.iter().copied().filter(|seen| endless(seen).is_some_and(|wait| wait.dead_owner.is_some()));
    for members in Seen::grouped(abandoned, |seen| (seen.process_id(), seen.awaited())) {
        add(&members.iter().map(|seen| positions[&seen.id()]).collect::<Vec<_>>(), &|members| {
            let (who, lock) = (Seen::threads_label(members), members[0].awaited().unwrap_or_default());
            format!("{who} {} for {lock}: it died or was left behind by a fork", agree(members, "waits", "wait"))
        });
    }
    let explained: HashSet<_> = findings.iter().flat_map(|finding| &finding.threads).map(Seen::process_id).collect();
    let unexplained = threads.iter().copied().filter(|seen| !explained.contains(&seen.process_id()));
    findings.extend(Seen::grouped(unexplained, Seen::process_id).iter().filter_map(|process| ownerless(process)));
    findings
}

fn endless<'a>(seen: &Seen<'a>) -> Option<&'a Wait> {
    seen.thread.wait.as_ref().filter(|wait| wait.is_endless)
}

/// For each thread, the one thread that must act before it can go on.
fn edges(threads: &[Seen]) -> Vec<Option<usize>> {
    let positions: HashMap<_, _> = threads.iter().enumerate().map(|(index, seen)| (seen.id(), index)).collect();
    let edge = |seen: &Seen| {
        let [holder] = &endless(seen)?.others[..] else { return None };
        let position = *positions.get(&(seen.process.target.as_str(), holder.tid.unwrap_or(holder.pid)))?;
        // Any thread of a process may release its file lock.
        (holder.tid.is_some() || threads[position].process.threads.len() == 1).then_some(position)
    };
    threads.iter().map(edge).collect()
}

/// Each cycle, from its first thread on.
fn cycles(next: &[Option<usize>]) -> Vec<Vec<usize>> {
    let mut reached_from = vec![None; next.len()];
    let mut cycles = Vec::new();
    for start in 0..next.len() {
        let mut at = Some(start);
        while let Some(index) = at.filter(|&index| reached_from[index].is_none()) {
            reached_from[index] = Some(start);
            at = next[index];
        }
        if let Some(entry) = at.filter(|&index| reached_from[index] == Some(start)) {
            let mut cycle: Vec<usize> =
                std::iter::successors(Some(entry), |&it| next[it].filter(|&it| it != entry)).collect();
            let first = (0..cycle.len()).min_by_key(|&position| cycle[position]).unwrap_or(0);
            cycle.rotate_left(first);
            cycles.push(cycle);
        }
    }
    cycles
}

fn evidence(members: &[Seen]) -> Vec<String> {
    let is_one_process = members.iter().all(|seen| seen.process_id() == members[0].process_id());
    let line = |seen: &Seen| {
        let who = if is_one_process { seen.thread_label() } else { seen.label() };
        format!("{who}, {}, waits for {}", seen.own_place(), seen.awaited().unwrap_or_default())
    };
    members.iter().map(line).collect()
}

/// Rust's, Python's and musl's locks do not record who holds them, so no cycle can be shown.
fn ownerless<'a>(process: &[Seen<'a>]) -> Option<Finding<'a>> {
    let is_stuck =
        |seen: &Seen| endless(seen).is_some_and(|wait| wait.kind == WaitKind::Lock && wait.others.is_empty());
    let stuck: Vec<Seen> = process.iter().copied().filter(is_stuck).collect();
    let locks: HashSet<_> = stuck.iter().map(Seen::awaited).collect();
    let is_parked = |seen: &Seen| {
        let kinds = [WaitKind::Lock, WaitKind::Thread, WaitKind::Condition];
        seen.thread.state == State::Dead || endless(seen).is_some_and(|wait| kinds.contains(&wait.kind))
    };
    let reason = match (locks.len(), process.iter().all(is_parked)) {
        (1.., true) => "and no thread of the process can run",
        (2.., false) if process.iter().all(|seen| seen.thread.state != State::Running) => "while nothing runs",
        _ => return None,
    };
    let (who, verb) = (Seen::threads_label(&stuck), agree(&stuck, "waits", "wait"));
    let what = if locks.len() == 1 { "a lock that records" } else { "locks that record" };
    Some(Finding::new(
        "likely-deadlock",
        format!("{who} {verb} for {what} no owner, {reason}"),
        evidence(&stuck),
        stuck,
    ))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

        #[test]
        fn exactly_the_threads_that_lead_back_to_themselves_are_in_a_cycle(
            next in prop::collection::vec(prop::option::of(0usize..12), 12),
        ) {
            let returns = |&start: &usize| std::iter::successors(next[start], |&it| next[it]).take(12).any(|it| it == start);
            let mut found = super::cycles(&next).concat();
            found.sort_unstable();
            prop_assert_eq!(found, (0..12).filter(returns).collect::<Vec<_>>());
        }
    }
}
