//! Follows the target's signals and exits until a process is about to die of a failure, or the target hangs or ends.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::ptrace;
use nix::unistd::Pid;

use super::Catch;
use super::fault::{Disposition, Fault, Survived, is_crash};
use super::progress::Progress;
use super::tracer::{Tracer, registers, release};
use crate::protocol::{CatchEvent, Ending};
use crate::snapshot::Snapshot;
use crate::target::{self, Process, Refusal, Tracee};
use crate::{Result, stacks};

/// How often to look for processes that were started from outside, as by `docker exec`.
const SEARCH_EVERY: Duration = Duration::from_secs(1);
/// The agent dies with the target's first process, which waits this long for the client to hear of its end.
const FAREWELL: Duration = Duration::from_secs(1);

pub enum Verdict {
    /// With the moment from which it has been held.
    Crashed(Box<Dying>, Instant),
    Hung,
    /// The target has ended, or the client has had enough.
    Over,
}

/// A process whose threads are all held, a moment before its end.
pub struct Dying {
    pub process: Process,
    pub disposition: Disposition,
    /// The one that meets the end comes first.
    pub held: Vec<Tracee>,
    pub snapshot: Snapshot,
    pub origin: Fault,
    /// The signal that is still to be delivered.
    pub fatal: Option<Fault>,
    pub ending: Ending,
    /// The target's first process.
    pub first: i32,
}

pub struct Watch<'a> {
    catch: &'a Catch<'a>,
    first: i32,
    survived: Survived,
    progress: Option<Progress>,
    searched: Instant,
    /// Those that the last search found.
    known: HashSet<i32>,
    /// Those whose end has been judged.
    judged: HashSet<i32>,
    /// The machine's count of kills for memory, at the search before the last and at the last.
    memory_kills: [u64; 2],
}

impl<'a> Watch<'a> {
    pub fn start(catch: &'a Catch, tracer: &mut Tracer, first: &Process, hang: Option<Duration>) -> Result<Self> {
        first.require_native().map_err(|problem| problem.during(catch.failed(first)))?;
        tracer.adopt(first.pid).map_err(|_| Refusal::of(first).problem(catch.site, first))?;
        let mut watch = Self {
            catch,
            first: first.pid,
            survived: Survived::default(),
            progress: hang.map(Progress::new),
            searched: Instant::now(),
            known: HashSet::from([first.pid]),
            judged: HashSet::new(),
            memory_kills: [memory_kills(); 2],
        };
        watch.search(tracer);
        catch.tell(CatchEvent::Watching { processes: watch.known.len() });
        Ok(watch)
    }

    pub fn wait(mut self, tracer: &mut Tracer) -> Verdict {
        while !self.catch.client.is_finishing() {
            if let Some(verdict) = tracer.next().and_then(|tracee| self.on_stop(tracer, tracee)) {
                return verdict;
            }
            if self.searched.elapsed() >= SEARCH_EVERY {
                self.search(tracer);
            }
            if self.progress.as_mut().is_some_and(|progress| progress.has_stalled(self.catch, tracer)) {
                return Verdict::Hung;
            }
        }
        Verdict::Over
    }

    fn search(&mut self, tracer: &mut Tracer) {
        let mut found = target::processes(self.catch.site);
        // A runtime that is traced as it enters the container cannot take on the container's security profile.
        found.retain(|process| !process.name.starts_with("runc:") && process.name != "crun");
        for process in found.iter().filter(|process| !self.known.contains(&process.pid)) {
            if tracer.adopt(process.pid).is_err() {
                self.catch.client.note(Refusal::of(process).problem(self.catch.site, process).message);
            }
        }
        self.known = found.iter().map(|process| process.pid).collect();
        self.memory_kills = [self.memory_kills[1], memory_kills()];
        self.searched = Instant::now();
    }

    fn on_stop(&mut self, tracer: &mut Tracer, tracee: Tracee) -> Option<Verdict> {
        if tracee.has_ended() {
            self.survived.forget(tracee.tid);
            self.judged.remove(&tracee.tid);
            return (tracee.tid == self.first).then(|| {
                self.catch.tell(CatchEvent::Ending(Ending::of_status(tracee.status)));
                Verdict::Over
            });
        }
        let since = Instant::now();
        let dying = match (tracee.signal(), tracee.event()) {
            (Some(signal), _) if is_crash(signal) => self.on_signal(tracer, tracee),
            (_, Some(libc::PTRACE_EVENT_EXIT)) => self.on_exit(tracer, tracee),
            _ => None,
        };
        match dying {
            Some(Ok(dying)) => return Some(Verdict::Crashed(dying.into(), since)),
            Some(Err(Dealt)) => {}
            None => release(tracee),
        }
        None
    }

    /// `None` leaves the thread to be released.
    fn on_signal(&mut self, tracer: &mut Tracer, tracee: Tracee) -> Option<Result<Dying, Dealt>> {
        let (fatal, disposition) = Fault::arriving(tracee.tid).zip(Disposition::of_thread(tracee.tid))?;
        if !disposition.dies_of(&fatal) {
            self.survived.record(fatal);
            return None;
        }
        self.judged.insert(disposition.pid);
        let Some((process, held, snapshot)) = self.freeze(tracer, tracee, disposition.pid) else {
            disposition.let_die(tracee, &fatal);
            return Some(Err(Dealt));
        };
        let origin = self.survived.origin(&snapshot, &fatal, disposition.own_pid);
        let (ending, fatal) = (Ending::Signalled(fatal.signal as u8), Some(fatal));
        Some(Ok(Dying { process, disposition, held, snapshot, origin, fatal, ending, first: self.first }))
    }

    /// The memory of a thread that is on its way out can still be read.
    fn on_exit(&mut self, tracer: &mut Tracer, tracee: Tracee) -> Option<Result<Dying, Dealt>> {
        let status = ptrace::getevent(Pid::from_raw(tracee.tid)).ok()? as i32;
        let ends_all =
            status != 0 || ptrace::getregs(Pid::from_raw(tracee.tid)).ok()?.orig_rax == libc::SYS_exit_group as u64;
        let disposition = ends_all.then(|| Disposition::of_thread(tracee.tid))??;
        let (pid, ending) = (disposition.pid, Ending::of_status(status));
        self.judged.insert(pid).then_some(())?;
        if ending == Ending::Signalled(libc::SIGKILL as u8) {
            self.note_kill_for_memory(pid);
        }
        if pid == self.first {
            self.catch.tell(CatchEvent::Ending(ending));
            self.catch.client.flush_within(FAREWELL);
        }
        let may_be_crash = match ending {
            Ending::Signalled(signal) => is_crash(signal.into()),
            Ending::Exited(status) => status != 0 && self.survived.has_any(&target::threads(pid)),
        };
        let (process, held, snapshot) = may_be_crash.then(|| self.freeze(tracer, tracee, pid))??;
        let origin = match ending {
            // A filter leaves the number of the call that it refused where the result would be.
            Ending::Signalled(signal) => {
                let is_refused =
                    |it: &&Tracee| ptrace::getregs(Pid::from_raw(it.tid)).is_ok_and(|it| it.rax == it.orig_rax);
                Fault::unannounced(held.iter().find(is_refused).unwrap_or(&tracee).tid, signal.into())
            }
            // A crash handler that prints its report and exits, as a sanitizer's does.
            Ending::Exited(_) => held.iter().find_map(|it| self.survived.unfinished(&snapshot, it.tid)).cloned(),
        };
        let Some(origin) = origin else {
            tracer.put_back(held.into_iter().skip(1));
            return None;
        };
        Some(Ok(Dying { process, disposition, held, snapshot, origin, fatal: None, ending, first: self.first }))
    }

    /// `None` for a process that is not to be captured. Only `tracee` is then still held.
    fn freeze(&self, tracer: &mut Tracer, tracee: Tracee, pid: i32) -> Option<(Process, Vec<Tracee>, Snapshot)> {
        let process = Process::read(pid).ok().filter(|process| self.catch.wants(process))?;
        if let Err(problem) = stacks::require_readable(&process) {
            self.catch.client.note(problem.during(self.catch.failed(&process)).message);
            return None;
        }
        let held = tracer.hold(pid, Some(tracee));
        let snapshot = Snapshot::of_registers(pid, &registers(&held), &Arc::default());
        if snapshot.is_err() {
            tracer.put_back(held[1..].iter().copied());
        }
        Some((process, held, snapshot.ok()?))
    }

    fn note_kill_for_memory(&mut self, pid: i32) {
        if memory_kills() > self.memory_kills[0] {
            let name = Process::read(pid).map_or(format!("pid {pid}"), |process| process.to_string());
            self.catch.client.note(format!(
                "{name} was killed for want of memory, which cannot be caught; \
                 raise the limit, or see what it holds with `gdbside catch --now` before it gets there"
            ));
        }
    }
}

/// The thread has been sent on its way.
struct Dealt;

/// The kernel counts a kill before it sends it, also for a cgroup's limit.
fn memory_kills() -> u64 {
    let counters = std::fs::read_to_string("/proc/vmstat").unwrap_or_default();
    counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap_or(0)
}
