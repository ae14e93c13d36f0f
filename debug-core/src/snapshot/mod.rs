//! The snapshot engine: where every thread of a process is, at the least cost to the process.
//!
//! A sleeping thread is not stopped at all: `/proc` gives its stack pointer, and its count of context switches proves
//! that it slept while its stack was copied. Only a thread that runs, or whose frames need a register that `/proc`
//! lacks, is stopped, for as long as the copy takes. Stacks are unwound after the release, and named later still.

mod capture;
mod follow;
mod held;
mod jit;
mod look;
mod memory;
mod names;
mod python;
mod registers;
mod space;
mod stop;
mod unwind;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;

pub use self::capture::Subject;
use self::capture::{Copy, Outcome};
pub use self::held::caller_outside;
pub use self::look::{Call, Look, kernel_function};
pub use self::memory::Memory;
#[cfg(test)]
pub use self::memory::maze;
pub use self::names::{Names, SIGNAL_FRAME};
use self::python::{Python, PythonStack};
pub use self::space::{AddressSpace, Binaries};
pub use self::stop::restart_interrupted_call;
use self::unwind::{Unwinder, Walk};
use crate::stacks::State;
use crate::target::threads;

/// How many threads are stopped at once.
const BATCH: usize = 8;

pub struct Snapshot {
    pub subject: Arc<Subject>,
    pub threads: Vec<Captured>,
    /// The longest that any thread was held.
    pub pause: Duration,
    /// The name of a Python whose frames cannot be read.
    pub unknown_python: Option<String>,
}

pub struct Captured {
    pub look: Look,
    /// The system call that it sleeps in.
    pub call: Option<Call>,
    pub trace: Trace,
    /// Why it was not stopped, although that would have told more.
    pub refusal: Option<Errno>,
    stops: u64,
}

/// A thread's frames, not yet named.
#[derive(Default)]
pub struct Trace {
    walk: Walk,
    python: PythonStack,
}

impl Trace {
    fn unwind(unwinder: &mut Unwinder, copy: Copy) -> Self {
        Self { walk: unwinder.walk(copy.registers, &copy.stack), python: copy.python }
    }

    /// Whether an address is in the GIL, which is a mutex and a condition beside a few words.
    pub fn is_in_gil(&self, address: u64) -> bool {
        const GIL_BYTES: u64 = 208;
        self.python.gil.is_some_and(|gil| address.wrapping_sub(gil) < GIL_BYTES)
    }
}

impl Snapshot {
    /// Reads the threads that sleep, and touches none. [`Snapshot::stop_the_rest`] completes it.
    pub fn of_sleeping(pid: i32, binaries: &Arc<Binaries>) -> io::Result<Self> {
        Self::of_each(pid, binaries, Captured::sleeping)
    }

    fn of_each(
        pid: i32,
        binaries: &Arc<Binaries>,
        capture: impl Fn(&Subject, &mut Unwinder, Look) -> Captured,
    ) -> io::Result<Self> {
        let looks: Vec<Look> = threads(pid).into_iter().filter_map(|tid| Look::at(pid, tid)).collect();
        let live = looks.iter().find(|look| look.state != State::Dead).ok_or(io::ErrorKind::NotFound)?;
        let space = AddressSpace::read(live.tid, binaries)?;
        let mut own_tids: Vec<i32> = looks.iter().map(|look| look.own_tid).collect();
        own_tids.sort_unstable();
        let (python, unknown_python) =
            Python::find(&space, &own_tids).map_or_else(|name| (None, Some(name)), |python| (python, None));
        let subject = Arc::new(Subject { pid, space, python });

        let mut unwinder = Unwinder::new(&subject.space);
        let threads = looks.into_iter().map(|look| capture(&subject, &mut unwinder, look)).collect();
        Ok(Self { threads, subject, pause: Duration::ZERO, unknown_python })
    }

    pub fn stop_the_rest(&mut self) {
        let mut wanted: Vec<&mut Captured> = self.threads.iter_mut().filter(|thread| thread.wants_a_stop()).collect();
        let mut unwinder = Unwinder::new(&self.subject.space);
        let mut gone = Vec::new();
        for batch in wanted.chunks_mut(BATCH) {
            // A thread that ran a moment ago may sleep by now, perhaps in a call that a stop would disturb.
            for thread in batch.iter_mut().filter(|thread| thread.call.is_none()) {
                let Some(mut look) = Look::at(self.subject.pid, thread.look.tid) else { continue };
                if let Some((call, copy)) = self.subject.copy_sleeping(&mut look) {
                    **thread = Captured {
                        look,
                        call: Some(call),
                        trace: Trace::unwind(&mut unwinder, copy),
                        refusal: None,
                        stops: 0,
                    };
                }
            }
            let batch: Vec<_> = batch.iter_mut().filter(|thread| thread.wants_a_stop()).collect();
            let outcomes = self.subject.copy_stopping(&batch.iter().map(|thread| &thread.look).collect::<Vec<_>>());
            for (thread, outcome) in batch.into_iter().zip(outcomes) {
                match outcome {
                    Outcome::Copied(copy, held) => {
                        self.pause = self.pause.max(held);
                        thread.stops += 1;
                        // It may have woken since, and what it slept in would then belie its frames.
                        let place = |call: &Call| (Some(call.stack_pointer), Some(call.program_counter));
                        let now = (copy.registers.get(registers::RSP), copy.registers.get(registers::RIP));
                        if thread.call.take_if(|call| place(call) != now).is_some() {
                            thread.look.state = State::Running;
                        }
                        thread.trace = Trace::unwind(&mut unwinder, *copy);
                    }
                    Outcome::Gone => gone.push(thread.look.tid),
                    Outcome::Refused(error) => thread.refusal = Some(error),
                    Outcome::Unresponsive => thread.refusal = Some(Errno::ETIMEDOUT),
                }
            }
        }
        self.threads.retain(|thread| !gone.contains(&thread.look.tid));
    }

    /// The GIL may have moved on between two threads' copies, but only one is said to hold it.
    pub fn gil_holder(&self) -> Option<i32> {
        self.subject.python.as_ref()?;
        self.threads.iter().find(|thread| thread.trace.python.holds_gil).map(|thread| thread.look.tid)
    }

    /// Another trace of each of these threads.
    pub fn sample(&mut self, looks: &[&Look]) -> Vec<Option<Trace>> {
        let sampled = self.threads.iter_mut().filter(|thread| looks.iter().any(|look| look.tid == thread.look.tid));
        sampled.for_each(|thread| thread.stops += 1);
        let mut unwinder = Unwinder::new(&self.subject.space);
        let outcomes = looks.chunks(BATCH).flat_map(|batch| self.subject.copy_stopping(batch));
        let trace = |outcome| {
            let Outcome::Copied(copy, held) = outcome else { return None };
            self.pause = self.pause.max(held);
            Some(Trace::unwind(&mut unwinder, *copy))
        };
        outcomes.map(trace).collect()
    }
}

impl Captured {
    pub fn has_moved(&self, pid: i32) -> bool {
        // A stop of ours counts as one sleep, and going back into the call as another.
        let own = if self.stops == 0 { 0 } else { self.stops + 1 };
        Look::at(pid, self.look.tid).is_none_or(|now| now.sleeps > self.look.sleeps + own)
    }

    fn sleeping(subject: &Subject, unwinder: &mut Unwinder, mut look: Look) -> Self {
        let (call, copy) = subject.copy_sleeping(&mut look).unzip();
        let trace = copy.map(|copy| Trace::unwind(unwinder, copy)).unwrap_or_default();
        Self { look, call, trace, refusal: None, stops: 0 }
    }

    fn wants_a_stop(&self) -> bool {
        let can_stop = !matches!(self.look.state, State::Uninterruptible | State::Traced | State::Dead);
        can_stop && self.call.as_ref().is_none_or(|call| self.trace.walk.lacked_registers && !stop::would_notice(call))
    }
}
