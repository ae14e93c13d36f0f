//! Captures a target that is to run on: its stacks, and a core of each of its programs.
//!
//! Memory is sent while the programs run. Each is then held only to send what has changed since.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use super::Catch;
use super::contents::Contents;
use super::core::{Copier, Core, ThreadState};
use super::outbox::Outbox;
use super::pace::Pace;
use super::tracer::{Tracer, registers, release};
use crate::bundle::ProcessRecord;
use crate::protocol::{CatchEvent, Trigger};
use crate::stacks;
use crate::target::{self, Process, Refusal, Role};
use crate::{Context, Problem, Result};

/// Enough to tell a thread that spins from one at work.
const SAMPLES: u32 = 3;

/// The processes that count: those named, or else the real programs where there are any.
pub fn chosen(catch: &Catch) -> Vec<Process> {
    let mut all = target::processes(catch.site);
    all.retain(|process| catch.wants(process));
    if catch.request.process.is_none() && all.iter().any(|process| process.role() == Role::Program) {
        all.retain(|process| process.role() == Role::Program);
    }
    all
}

pub fn capture(catch: &Catch) -> Result<()> {
    catch.tell(CatchEvent::Begun);
    let (outbox, mut contents, mut problems) = (Outbox::new(catch), Contents::default(), Vec::new());
    let processes = chosen(catch);
    let mut begun = Vec::new();
    for process in &processes {
        match begin(catch, &outbox, &mut contents, process) {
            Ok((record, copier)) => begun.push((process, record, copier)),
            Err(problem) => problems.push((process, problem)),
        }
    }

    let is_hang = !matches!(catch.request.trigger, Trigger::Now);
    let mut report =
        stacks::report(catch.client, catch.site, &catch.stacks_request(if is_hang { SAMPLES } else { 1 }))?;
    let culprit =
        stacks::findings(&report).iter().find_map(|it| it.threads.first().map(|it| (it.process.pid, it.thread.tid)));
    begun.sort_by_key(|(process, ..)| Some(process.pid) != culprit.map(|(pid, _)| pid));
    let mut cores = Vec::new();
    // A probe may need each of the processes in turn, so they share the budget by their sizes.
    let (mut time_left, mut bytes_left) = (catch.request.max_pause, begun.iter().map(|it| it.2.bytes).sum::<u64>());
    for (process, record, copier) in begun {
        let budget = time_left.map(|left| share(left, copier.bytes, bytes_left));
        bytes_left -= copier.bytes;
        match finish(catch, process, copier, culprit.map(|(_, tid)| tid), budget) {
            Ok((core, pause)) => {
                time_left = time_left.map(|left| left.saturating_sub(pause));
                report.processes.iter_mut().filter(|it| it.pid == process.pid).for_each(|it| it.pause = pause);
                cores.push((ProcessRecord { partial: core.shortfall.if_any(), ..record }, core.parts));
            }
            Err(problem) => problems.push((process, problem)),
        }
    }
    let (ended, problems): (Vec<_>, Vec<_>) = problems.into_iter().partition(|(process, _)| has_ended(process));
    let mut problems = problems.into_iter().map(|(_, problem)| problem);
    if cores.is_empty() {
        let ended = || Problem::new(format!("{} has ended", catch.site.description)).hint("start it, and try again");
        return Err(problems.next().unwrap_or_else(ended));
    }
    problems.for_each(|problem| catch.client.note(problem.message));
    if !ended.is_empty() {
        catch.client.note(format!("{} of {} processes ended too soon to get a core", ended.len(), processes.len()));
    }
    contents.add_sources(&report);
    let (entries, _) = contents.send(&outbox, Pace::UNHURRIED)?;
    outbox.conclude(&report, None, cores, entries)
}

fn share(time: Duration, part: u64, whole: u64) -> Duration {
    Duration::try_from_secs_f64(time.as_secs_f64() * part as f64 / whole as f64).unwrap_or(time)
}

/// A process loses its executable as it starts to exit, well before it is gone.
fn has_ended(process: &Process) -> bool {
    let link = |tid| std::fs::read_link(format!("/proc/{tid}/exe"));
    let is_gone = |error: std::io::Error| error.kind() == ErrorKind::NotFound || Process::read(process.pid).is_err();
    target::threads(process.pid).into_iter().all(|tid| link(tid).is_err_and(is_gone))
}

fn begin<'a>(
    catch: &Catch,
    outbox: &'a Outbox,
    contents: &mut Contents,
    process: &'a Process,
) -> Result<(ProcessRecord, Copier<'a>)> {
    stacks::require_readable(process).map_err(|problem| problem.during(catch.failed(process)))?;
    // Once the first thread has exited, only the others show the process's memory.
    let mut tids = target::threads(process.pid).into_iter();
    let tid = tids.find(|tid| std::fs::read_link(format!("/proc/{tid}/exe")).is_ok()).unwrap_or(process.pid);
    target::try_tracing(tid).map_err(|_| Refusal::of(process).problem(catch.site, process))?;
    let record = contents.survey(catch, process, tid).with_context(|| catch.failed(process))?;
    let mut copier = Copier::new(outbox, process, tid, contents.modules_of(&record))?;
    copier.send_ahead()?;
    Ok((record, copier))
}

/// With how long the process was held.
fn finish(
    catch: &Catch,
    process: &Process,
    copier: Copier,
    first: Option<i32>,
    budget: Option<Duration>,
) -> Result<(Core, Duration)> {
    Tracer::run(|tracer| {
        tracer.adopt(process.pid).map_err(|_| Refusal::of(process).problem(catch.site, process))?;
        let started = Instant::now();
        let held = tracer.hold(process.pid, None);
        let mut threads = ThreadState::of_all(process.pid, &registers(&held));
        threads.sort_by_key(|thread| Some(thread.tid) != first);
        let core = copier.finish(&threads, None, Pace::until_queued(started, budget));
        held.into_iter().for_each(release);
        core.map(|core| (core, started.elapsed()))
    })
}
