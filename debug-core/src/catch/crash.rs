//! Captures a process that is about to die, and then lets it.
//!
//! It stays held until the client has everything, since its end may be the end of the sidecar and of its files.

use std::time::Instant;

use super::contents::Contents;
use super::core::{Copier, ThreadState};
use super::outbox::Outbox;
use super::tracer::{Tracer, release};
use super::watch::Dying;
use super::{Catch, cause};
use crate::protocol::{CatchEvent, Crash};
use crate::snapshot::{Look, Trace};
use crate::target::Tracee;
use crate::{Context, Result, stacks};

pub fn capture(catch: &Catch, tracer: &mut Tracer, dying: Dying) -> Result<()> {
    let Dying { process, disposition, held, snapshot, origin, fatal, ending, first } = dying;
    let started = Instant::now();
    catch.tell(CatchEvent::Begun);
    let mut threads = ThreadState::of_all(process.pid, &held);
    threads.sort_by_key(|thread| thread.tid != origin.tid);

    let send = || {
        let (outbox, space, nowhere) = (Outbox::new(catch), &snapshot.subject.space, Trace::default());
        let trace = snapshot.threads.iter().find(|it| it.look.tid == origin.tid).map_or(&nowhere, |it| &it.trace);
        let mut report =
            stacks::report_of_held(catch.client, catch.site, &catch.stacks_request(1), &process, &snapshot);
        let thread = report.processes[0].threads.iter().find(|thread| thread.tid == origin.tid);
        let frames = thread.map(|thread| thread.frames.clone()).unwrap_or_default();
        let frame = cause::frame_outside(&frames, trace.handlers_inside(origin.counter, origin.stack_pointer));
        let crash = Crash {
            pid: process.pid,
            tid: origin.tid,
            signal: origin.signal,
            code: origin.code,
            address: origin.address(),
            cause: cause::explain(&origin, &frames[frame..], space, disposition.own_pid),
            message: cause::last_words(&origin, space),
            frame,
            ending,
        };

        let mut contents = Contents::default();
        let mut record = contents.survey(catch, &process, origin.tid).with_context(|| catch.failed(&process))?;
        record.frame = trace.stack_pointer_of(&frames, frame + stacks::own_frame(&frames[frame..]).unwrap_or(0));
        let mut copier = Copier::new(&outbox, &process, origin.tid, contents.modules_of(&record))?;
        let core = copier.finish(&threads, Some(&origin))?;
        contents.add_sources(&report);
        let entries = contents.send(&outbox)?;
        report.processes[0].pause = started.elapsed();
        outbox.conclude(&report, Some(crash), vec![(record, core)], entries)
    };
    // Were the first process to end meanwhile, the sidecar would end with it.
    let must_wait =
        |tracee: Tracee| tracee.event() == Some(libc::PTRACE_EVENT_EXIT) && Look::at(first, tracee.tid).is_some();
    let outcome = tracer.serve_during(must_wait, send);

    match &fatal {
        Some(fatal) => disposition.let_die(held[0], fatal),
        None => release(held[0]),
    }
    held.into_iter().skip(1).for_each(release);
    outcome
}
