//! Judges whether a target gets anywhere. It does while any of its programs
//!
//! - reads or writes, starts or ends, or
//! - has a busy thread in a state that it was not in before,
//!
//! and while it is a server with nothing to do.
//!
//! A thread that spins keeps coming back to the same registers and stack. One that polls in MPI or a GPU's driver is
//! judged by its caller's stack alone, since those libraries count and read the clock as they wait.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::ptrace::{self, regset};
use nix::unistd::Pid;
use procfs::process::{Io, Stat};

use super::fault::is_crash;
use super::idle::is_idle_server;
use super::tracer::Tracer;
use super::{Catch, live};
use crate::snapshot::{AddressSpace, Binaries, caller_outside};
use crate::target::{Process, Tracee, parse_proc, threads};

const LOOKS: u32 = 10;
const INTERVALS: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(5));
/// A thread is busy if it has used this much CPU time, and a hundredth of the time that has passed. Timers use less.
const MIN_BUSY: Duration = Duration::from_millis(20);
const POLLING_LIBRARIES: [&str; 9] =
    ["libmpi", "libopen-pal", "libnccl", "libccl", "libcuda", "libze_", "libamdhip", "libgomp", "libiomp"];
/// Enough to take in the counters of the loops around.
const STACK_BYTES: usize = 4096;
/// Below its pointer a stack holds a leaf's variables, or the registers that a callee has saved.
const BELOW_STACK_BYTES: u64 = 128;

pub struct Progress {
    patience: Duration,
    looked: Instant,
    progressed: Instant,
    /// How many bytes each process has read and written.
    transfers: BTreeMap<i32, u64>,
    /// Each thread's CPU time at the last progress.
    times: HashMap<i32, Duration>,
    /// Digests of the states that busy threads were seen in, since the last transfer.
    states: HashSet<u64>,
    binaries: Arc<Binaries>,
}

impl Progress {
    pub fn new(patience: Duration) -> Self {
        let (now, (transfers, times, states, binaries)) = (Instant::now(), Default::default());
        Self { patience, looked: now, progressed: now, transfers, times, states, binaries }
    }

    /// Costs nothing between looks.
    pub fn has_stalled(&mut self, catch: &Catch, tracer: &mut Tracer) -> bool {
        const MAX_STATES: usize = 1 << 16;
        if self.looked.elapsed() < (self.patience / LOOKS).clamp(INTERVALS.0, INTERVALS.1) {
            return false;
        }
        self.looked = Instant::now();
        let transferred = |pid| parse_proc::<Io>(format!("/proc/{pid}/io")).map_or(0, |io| io.rchar + io.wchar);
        let programs = live::chosen(catch);
        let transfers = programs.iter().map(|process| (process.pid, transferred(process.pid))).collect();
        let has_transferred = std::mem::replace(&mut self.transfers, transfers) != self.transfers;
        if has_transferred || self.states.len() > MAX_STATES {
            self.states.clear();
        }
        let pids: Vec<i32> = self.transfers.keys().copied().collect();
        // A program that `--process` names may be still to start.
        let is_at_work = has_transferred || pids.is_empty() || pids.iter().any(|&pid| self.computes(pid, tracer));
        if is_at_work || self.is_idle(catch, tracer, &programs) {
            self.progressed = Instant::now();
            self.times = pids.into_iter().flat_map(cpu_times).collect();
        }
        self.progressed.elapsed() >= self.patience
    }

    /// It reads every stack, so it is asked late, but early enough for several tries: one may fall amid a request.
    fn is_idle(&self, catch: &Catch, tracer: &mut Tracer, programs: &[Process]) -> bool {
        let is_for_the_watch = |it: Tracee| {
            it.has_ended() || it.event() == Some(libc::PTRACE_EVENT_EXIT) || it.signal().is_some_and(is_crash)
        };
        self.progressed.elapsed() >= self.patience / 2 && {
            let busy = programs.iter().flat_map(|process| self.busy_threads(process.pid)).collect();
            tracer.serve_during(is_for_the_watch, || is_idle_server(catch, programs, &busy))
        }
    }

    fn busy_threads(&self, pid: i32) -> Vec<i32> {
        let enough = MIN_BUSY + self.progressed.elapsed() / 100;
        let is_busy =
            |(tid, time): &(i32, Duration)| *time >= self.times.get(tid).copied().unwrap_or_default() + enough;
        cpu_times(pid).filter(is_busy).map(|(tid, _)| tid).collect()
    }

    fn computes(&mut self, pid: i32, tracer: &mut Tracer) -> bool {
        let busy = self.busy_threads(pid);
        let Some(space) = busy.first().and_then(|&tid| AddressSpace::read(tid, &self.binaries).ok()) else {
            return false;
        };
        let held = tracer.hold_threads(pid, busy);
        let states: Vec<u64> = held.iter().filter_map(|tracee| state(tracee.tid, &space)).collect();
        // One may have stopped for a signal, which the watch must judge.
        tracer.put_back(held);
        states.into_iter().filter(|&state| self.states.insert(state)).count() > 0
    }
}

fn cpu_times(pid: i32) -> impl Iterator<Item = (i32, Duration)> {
    threads(pid).into_iter().filter_map(move |tid| {
        let stat: Stat = parse_proc(format!("/proc/{pid}/task/{tid}/stat")).ok()?;
        Some((tid, Duration::from_millis((stat.utime + stat.stime) * 1000 / procfs::ticks_per_second())))
    })
}

/// A digest of what a held thread is working on, which leaves out where in its loop it is.
fn state(tid: i32, space: &AddressSpace) -> Option<u64> {
    let all = ptrace::getregs(Pid::from_raw(tid)).ok()?;
    let mut digest = DefaultHasher::new();
    let polls = |name: &str| POLLING_LIBRARIES.iter().any(|library| name.starts_with(library));
    let stack_pointer = caller_outside(space, &all, polls).or_else(|| {
        [all.rax, all.rbx, all.rcx, all.rdx, all.rsi, all.rdi, all.rbp].hash(&mut digest);
        [all.r8, all.r9, all.r10, all.r11, all.r12, all.r13, all.r14, all.r15].hash(&mut digest);
        ptrace::getregset::<regset::NT_PRFPREG>(Pid::from_raw(tid)).ok()?.xmm_space.hash(&mut digest);
        Some(all.rsp)
    })?;
    (tid, space.memory.bytes(stack_pointer.wrapping_sub(BELOW_STACK_BYTES), STACK_BYTES)).hash(&mut digest);
    Some(digest.finish())
}
