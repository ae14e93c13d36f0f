//! Waits that a healthy program does not sit in: for the GPU, a file lock, a full pipe, or an answer.

use std::collections::{HashMap, HashSet};

use super::state::places;
use super::words::agree;
use super::{Finding, Seen};
use crate::stacks::{Origin, WaitKind};

/// Leaves out the threads that `earlier` findings explain.
pub fn find<'a>(threads: &[Seen<'a>], earlier: &[Finding]) -> Vec<Finding<'a>> {
    let causes = earlier.iter().filter(|finding| ["deadlock", "data-loader"].contains(&finding.kind));
    let explained: HashSet<_> = causes.flat_map(|it| it.threads.iter().chain(&it.queued)).map(Seen::id).collect();
    let kind = |seen: &Seen| {
        let wait = seen.thread.wait.as_ref().filter(|wait| !wait.is_idle)?;
        // A shell reads the output of whatever it runs.
        let is_notable = seen.process.peers.is_program || !wait.object.starts_with("data from");
        match wait.kind {
            WaitKind::Gpu => Some("gpu"),
            _ if seen.thread.has_moved => None,
            WaitKind::FileLock => Some("file-lock"),
            WaitKind::Pipe if is_notable => Some("pipe"),
            WaitKind::Socket if is_notable => Some("socket"),
            _ => None,
        }
    };
    let by_id: HashMap<_, _> = threads.iter().map(|seen| (seen.id(), *seen)).collect();
    let finding = |members: Vec<Seen<'a>>| {
        let first = members[0];
        let message =
            format!("{} {} for {}", Seen::threads_label(&members), agree(&members, "waits", "wait"), first.awaited()?);
        let mut evidence = places(&members);
        let others =
            first.thread.wait.iter().flat_map(|wait| &wait.others).filter(|other| other.pid != first.process.pid);
        let others = others.filter_map(|other| by_id.get(&(first.process.target.as_str(), other.pid)));
        evidence.extend(others.map(|other| format!("{} is {}", other.label(), other.place())));
        if kind(&first) == Some("gpu") {
            let kernels = first.process.kernels.iter().flatten();
            evidence.extend(
                kernels.filter_map(|it| Some(format!("kernel `{}` has {}", it.name, it.whereabouts().first()?))),
            );
            evidence.extend(kernels_on_the_cpu(threads, &members));
        }
        Some(Finding::new(kind(&first)?, message, evidence, members))
    };
    let waiting = threads.iter().copied().filter(|seen| kind(seen).is_some() && !explained.contains(&seen.id()));
    Seen::grouped(waiting, Seen::awaited).into_iter().filter_map(finding).collect()
}

/// On the CPU device a kernel is compiled at run time, and runs on threads of the process itself.
fn kernels_on_the_cpu(threads: &[Seen], waiters: &[Seen]) -> Vec<String> {
    let processes: HashSet<_> = waiters.iter().map(Seen::process_id).collect();
    let kernel =
        |seen: &Seen| seen.thread.frames.iter().rfind(|frame| frame.origin == Origin::Jit).map(|it| it.short_name());
    let running =
        threads.iter().copied().filter(|seen| processes.contains(&seen.process_id()) && kernel(seen).is_some());
    let line = |group: Vec<Seen>| {
        let (name, noun) = (kernel(&group[0]).unwrap_or_default(), agree(&group, "thread", "threads"));
        format!("kernel `{name}` runs on {} {noun} of the CPU device, {}", group.len(), group[0].own_place())
    };
    Seen::grouped(running, |seen| (kernel(seen), seen.own_place())).into_iter().map(line).collect()
}
