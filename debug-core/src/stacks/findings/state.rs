//! Findings from the state of a thread or its surroundings: held up by the kernel, spinning, or out of shared memory.

use super::words::agree;
use super::{Finding, Seen};
use crate::stacks::{State, Usage};

/// Threads that are stopped, or in a sleep that no signal ends.
pub fn held_up<'a>(threads: &[Seen<'a>]) -> Vec<Finding<'a>> {
    let states = [State::Uninterruptible, State::Stopped, State::Traced];
    let has_woken = |seen: &Seen| seen.thread.state == State::Uninterruptible && seen.thread.has_moved;
    let held = threads.iter().copied().filter(|seen| states.contains(&seen.thread.state) && !has_woken(seen));
    let finding = |members: Vec<Seen<'a>>| {
        let kind = if members[0].thread.state == State::Uninterruptible { "uninterruptible" } else { "stopped" };
        let remark = members[0].thread.remark.as_deref().unwrap_or_default();
        let message = format!("{} {} {remark}", Seen::threads_label(&members), agree(&members, "is", "are"));
        Finding::new(kind, message, places(&members), members)
    };
    Seen::grouped(held, |seen| &seen.thread.remark).into_iter().map(finding).collect()
}

pub fn spinning<'a>(threads: &[Seen<'a>]) -> Vec<Finding<'a>> {
    let frame = |seen: &Seen<'a>| seen.thread.frames.get(seen.thread.spin.as_ref()?.frame);
    let finding = |members: Vec<Seen<'a>>| {
        let (spin, function) = (members[0].thread.spin.as_ref()?, frame(&members[0])?.short_name());
        let message = format!(
            "{} {} in `{function}`: there in all {} samples, and never asleep in {:.1} s",
            Seen::threads_label(&members),
            agree(&members, "spins", "spin"),
            spin.samples,
            spin.watched.as_secs_f64(),
        );
        Some(Finding::new("spinning", message, places(&members), members))
    };
    let spinners = threads.iter().copied().filter(|seen| frame(seen).is_some());
    Seen::grouped(spinners, |seen| frame(seen).map(|frame| frame.name())).into_iter().filter_map(finding).collect()
}

pub fn full_shared_memory<'a>(threads: &[Seen<'a>]) -> Vec<Finding<'a>> {
    let full = |seen: &Seen| seen.process.shared_memory.filter(|it| it.size > 0 && it.used >= it.size - it.size / 20);
    let finding = |members: Vec<Seen>| {
        let Usage { size, used } = full(&members[0])?;
        let (size, used, target) = (mebibytes(size), mebibytes(used), &members[0].process.target);
        let advice = "MPI, NCCL, oneCCL and data loaders hang or die when it fills; give the container a larger \
                      `--shm-size`, or in a pod mount an `emptyDir` with `medium: Memory` there";
        let message = format!("`/dev/shm` of `{target}` is full: {used} of {size} used");
        Some(Finding::new("shared-memory", message, vec![advice.into()], Vec::new()))
    };
    let affected = threads.iter().copied().filter(|seen| full(seen).is_some());
    Seen::grouped(affected, |seen| &seen.process.target).into_iter().filter_map(finding).collect()
}

fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

/// A line for each place that some of the threads are at.
pub fn places(threads: &[Seen]) -> Vec<String> {
    let groups = Seen::grouped(threads.iter().copied(), |seen| seen.thread.outline());
    let line = |group: &Vec<Seen>| match groups.len() {
        1 => group[0].place(),
        _ => format!("{} {}", Seen::threads_label(group), group[0].place()),
    };
    groups.iter().map(line).collect()
}
