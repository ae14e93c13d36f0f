//! Captures a process that is about to die, and then lets it.
//!
//! It stays held until the client has everything, since its end may be the end of the sidecar and of its files.

use std::time::{Duration, Instant};

use super::contents::Contents;
use super::core::{Copier, ThreadState};
use super::fault::Fault;
use super::outbox::Outbox;
use super::pace::Pace;
use super::tracer::{Tracer, registers, release};
use super::watch::Dying;
use super::{Catch, cause};
use crate::bundle::Shortfall;
use crate::protocol::{CatchEvent, Crash, Ending};
use crate::snapshot::{Look, Snapshot};
use crate::stacks::{self, Report};
use crate::target::{Process, Tracee};
use crate::{Context, Result};

/// A process whose threads are all held.
pub struct Scene<'a> {
    pub process: &'a Process,
    pub snapshot: &'a Snapshot,
    pub threads: Vec<ThreadState>,
    /// The fault that began it, the process's own idea of its pid, and how it will end. `None` for a fault on the GPU.
    pub crash: Option<(&'a Fault, i32, Ending)>,
}

pub fn capture(catch: &Catch, tracer: &mut Tracer, dying: Dying, since: Instant) -> Result<()> {
    let Dying { process, disposition, held, snapshot, origin, fatal, ending, first } = dying;
    let threads = ThreadState::of_all(process.pid, &registers(&held));
    let scene =
        Scene { process: &process, snapshot: &snapshot, threads, crash: Some((&origin, disposition.own_pid, ending)) };
    // Were the first process to end meanwhile, the sidecar would end with it.
    let must_wait =
        |tracee: Tracee| tracee.event() == Some(libc::PTRACE_EVENT_EXIT) && Look::at(first, tracee.tid).is_some();
    let outcome = tracer.serve_during(must_wait, || scene.send(catch, since, catch.request.max_pause));

    match &fatal {
        Some(fatal) => disposition.let_die(held[0], fatal),
        None => release(held[0]),
    }
    held.into_iter().skip(1).for_each(release);
    outcome
}

impl Scene<'_> {
    pub fn send(mut self, catch: &Catch, held_since: Instant, budget: Option<Duration>) -> Result<()> {
        let (process, tid) = (self.process, self.snapshot.subject.space.tid);
        catch.tell(CatchEvent::Begun);
        let fault = self.crash.map(|(fault, ..)| fault);
        self.threads.sort_by_key(|thread| Some(thread.tid) != fault.map(|fault| fault.tid));
        let (pace, request) = (Pace::until_received(held_since, budget), catch.stacks_request(1));
        let for_debug_files = Pace::until_received(held_since, budget.map(|budget| budget / 3)).deadline;
        let mut report =
            stacks::report_of_held(catch.client, catch.site, &request, process, self.snapshot, for_debug_files);
        let (crash, frame) = self.explain(&report).unzip();

        let (outbox, mut contents) = (Outbox::new(catch), Contents::default());
        let mut record = contents.survey(catch, process, tid).with_context(|| catch.failed(process))?;
        record.frame = frame.flatten();
        // Memory is of no use without the files, so they go first.
        contents.add_sources(&report);
        let (entries, missing_files) = contents.send(&outbox, pace)?;
        let copier = Copier::new(&outbox, process, tid, contents.modules_of(&record))?;
        let core = copier.finish(&self.threads, fault, pace)?;
        record.partial = Shortfall { missing_files, ..core.shortfall }.if_any();
        report.processes[0].pause = held_since.elapsed();
        outbox.conclude(&report, crash, vec![(record, core.parts)], entries)
    }

    /// With the stack pointer of the program's own frame that is nearest to the fault.
    fn explain(&self, report: &Report) -> Option<(Crash, Option<u64>)> {
        let ((origin, own_pid, ending), space) = (self.crash?, &self.snapshot.subject.space);
        let trace = &self.snapshot.threads.iter().find(|thread| thread.look.tid == origin.tid)?.trace;
        let frames = &report.processes[0].threads.iter().find(|thread| thread.tid == origin.tid)?.frames;
        let frame = cause::frame_outside(frames, trace.handlers_inside(origin.counter, origin.stack_pointer));
        let crash = Crash {
            pid: self.process.pid,
            tid: origin.tid,
            signal: origin.signal,
            code: origin.code,
            address: origin.address(),
            cause: cause::explain(origin, &frames[frame..], space, own_pid),
            message: cause::last_words(origin, space),
            frame,
            ending,
        };
        Some((crash, trace.stack_pointer_of(frames, frame + stacks::own_frame(&frames[frame..]).unwrap_or(0))))
    }
}
