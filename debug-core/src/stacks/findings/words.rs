//! How findings and listings name threads, processes and places.

use super::Seen;
use crate::stacks::{Origin, Party, ProcessStacks, WaitKind};

const MAX_LISTED: usize = 6;

impl Seen<'_> {
    /// "rank 2 (pid 9)" or "`server` (pid 1 in `api`)"
    pub fn process_label(&self) -> String {
        let ProcessStacks { target, pid, name, peers, .. } = self.process;
        let place =
            if self.names_target && !target.starts_with("pid/") { format!(" in `{target}`") } else { String::new() };
        match (peers.rank, peers.generation) {
            (Some(rank), 0) => format!("rank {rank} (pid {pid}{place})"),
            (Some(rank), _) => format!("a worker of rank {rank} (pid {pid}{place})"),
            (None, _) => format!("`{name}` (pid {pid}{place})"),
        }
    }

    /// "thread 8 `teller`"
    pub(super) fn thread_label(&self) -> String {
        format!("thread {} `{}`", self.thread.tid, self.thread.name)
    }

    pub(super) fn label(&self) -> String {
        if self.is_main() {
            self.process_label()
        } else {
            format!("{} of {}", self.thread_label(), self.process_label())
        }
    }

    /// "in `MPI_Barrier`, called from `main` (solver.c:20)"
    pub(super) fn place(&self) -> String {
        let outline = self.thread.outline().frames;
        let mut frames = outline.iter().filter(|frame| frame.origin != Origin::Interpreter);
        let Some(innermost) = frames.next() else { return "at an unknown place".into() };
        let own = crate::stacks::outline::own_frame(outline).map(|own| &outline[own]);
        match (own, innermost.function.is_some()) {
            (Some(own), true) if own != innermost => {
                let call = innermost.collective().map_or_else(|| innermost.short_name(), str::to_owned);
                format!("in `{call}`, called from {own}")
            }
            (own, _) => format!("in {}", own.unwrap_or(innermost)),
        }
    }

    /// "in `transfer` (bank.c:20)", leaving out the library call.
    pub(super) fn own_place(&self) -> String {
        self.thread.own_frame().map_or_else(|| self.place(), |own| format!("in {}", self.thread.frames[own]))
    }

    /// "mutex `a`, held by thread 9 `teller`"
    pub fn awaited(&self) -> Option<String> {
        let wait = self.thread.wait.as_ref()?;
        let party = |party: &Party| match party.tid {
            Some(tid) if tid == self.thread.tid => "itself".into(),
            Some(tid) if party.pid == self.process.pid => format!("thread {tid} `{}`", party.name),
            None if party.pid == self.process.pid => "its own process".into(),
            _ => format!("`{}` (pid {})", party.name, party.pid),
        };
        let (object, others) = (&wait.object, listed(wait.others.iter().map(party).collect()));
        Some(match (wait.kind, wait.dead_owner) {
            (_, Some(owner)) => format!("{object}, held by thread {owner}, which is gone"),
            _ if others.is_empty() => object.clone(),
            (WaitKind::Thread | WaitKind::Child, _) => format!("{others} to end"),
            (WaitKind::Pipe | WaitKind::Socket, _) => format!("{object}, whose other end is in {others}"),
            _ => format!("{object}, held by {others}"),
        })
    }

    /// The processes of some threads: "ranks 0-2, 5", "the workers of rank 1", or a list.
    pub fn processes_label(threads: &[Self]) -> String {
        let processes = Self::grouped(threads.iter().copied(), Self::process_id);
        let firsts: Vec<Self> = processes.into_iter().map(|threads| threads[0]).collect();
        let [first, _, ..] = firsts[..] else { return firsts.iter().map(Self::process_label).collect() };
        let generation = first.process.peers.generation;
        let rank = |seen: &Self| seen.process.peers.rank.filter(|_| seen.process.peers.generation == generation);
        if let Some(ranks) = firsts.iter().map(|seen| rank(seen).map(i64::from)).collect::<Option<Vec<_>>>() {
            let noun = if ranks.iter().all(|&rank| rank == ranks[0]) { "rank" } else { "ranks" };
            let workers = if generation == 0 { String::new() } else { format!("{} workers of ", firsts.len()) };
            return format!("{workers}{noun} {}", numbers(ranks));
        }
        let is_alike =
            |seen: &Self| (&seen.process.name, &seen.process.target) == (&first.process.name, &first.process.target);
        if firsts.iter().all(is_alike) && !first.names_target {
            return format!(
                "`{}` (pids {})",
                first.process.name,
                numbers(firsts.iter().map(|seen| seen.process.pid.into()))
            );
        }
        listed(firsts.iter().map(Self::process_label).collect())
    }

    /// One thread by its name, or several by their count.
    pub(super) fn threads_label(threads: &[Self]) -> String {
        match threads {
            [only] => only.label(),
            _ if threads.iter().all(Self::is_main) => Self::processes_label(threads),
            _ => format!("{} threads of {}", threads.len(), Self::processes_label(threads)),
        }
    }
}

/// "a, b and c", cut short if it is long.
pub fn listed(mut items: Vec<String>) -> String {
    if items.len() > MAX_LISTED {
        let more = items.drain(MAX_LISTED - 1..).count();
        items.push(format!("{more} more"));
    }
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} and {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// "0-2, 5"
pub fn numbers(numbers: impl IntoIterator<Item = i64>) -> String {
    let sorted: Vec<i64> = numbers.into_iter().collect::<std::collections::BTreeSet<_>>().into_iter().collect();
    let run = |run: &[i64]| match run {
        [first, second] => format!("{first}, {second}"),
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let runs: Vec<String> = sorted.chunk_by(|one, next| one + 1 == *next).map(run).collect();
    if runs.len() > 2 * MAX_LISTED { runs[..2 * MAX_LISTED].join(", ") + ", …" } else { runs.join(", ") }
}

/// The form of a verb for a subject of so many.
pub fn agree<'a, T>(subjects: &[T], one: &'a str, many: &'a str) -> &'a str {
    if subjects.len() == 1 { one } else { many }
}
