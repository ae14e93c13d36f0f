//! Copies one thread's registers and stack: while it sleeps if that will do, and otherwise during a brief stop.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use nix::errno::Errno;

use super::look::{Call, Look};
use super::memory::StackCopy;
use super::python::{Python, PythonStack};
use super::registers::{RSP, Registers};
use super::space::AddressSpace;
use super::stop::Stopped;
use crate::stacks::State;

/// How often to check whether a thread that has not stopped yet is able to.
const CHECK_EVERY: Duration = Duration::from_millis(10);
/// A thread that can run is waited for much longer: if the agent left first, its system call would not be restarted.
const PATIENCE: Duration = Duration::from_secs(5);

/// A process, as far as it is known before any thread is looked at.
pub struct Subject {
    pub pid: i32,
    pub space: AddressSpace,
    pub python: Option<Python>,
}

pub struct Copy {
    pub registers: Registers,
    pub stack: StackCopy,
    pub python: PythonStack,
}

pub enum Outcome {
    /// With how long the thread was held.
    Copied(Box<Copy>, Duration),
    Gone,
    Refused(Errno),
    Unresponsive,
}

impl Subject {
    /// The thread must not run meanwhile.
    pub fn copy(&self, look: &Look, registers: Registers) -> Copy {
        let memory = &self.space.memory;
        let stack = |pointer| StackCopy::take(memory, pointer, self.space.mapping_around(pointer));
        let python = self.python.as_ref().map(|python| python.stack(look.own_tid, memory));
        Copy { registers, stack: registers.get(RSP).map(stack).unwrap_or_default(), python: python.unwrap_or_default() }
    }

    /// Copies a thread that sleeps, and proves that it slept throughout. Leaves the newest look in `look`.
    pub fn copy_sleeping(&self, look: &mut Look) -> Option<(Call, Copy)> {
        for _ in 0..3 {
            if matches!(look.state, State::Running | State::Dead) {
                break;
            }
            let copied = Call::of_sleeping(self.pid, look.tid).map(|call| (self.copy(look, (&call).into()), call));
            let before = std::mem::replace(look, Look::at(self.pid, look.tid)?);
            if let Some((copy, call)) = copied.filter(|_| before == *look) {
                return Some((call, copy));
            }
        }
        None
    }

    /// Stops the threads at the same time. Each has a tracer of its own and is released as soon as it is copied, so
    /// one that is slow to stop holds up no other. A tracer that is given up on still releases its thread.
    pub fn copy_stopping(self: &Arc<Self>, looks: &[&Look]) -> Vec<Outcome> {
        let (sender, results) = mpsc::channel();
        let mut outcomes: Vec<Option<Outcome>> = Vec::new();
        for (index, &look) in looks.iter().enumerate() {
            let (subject, look, sender) = (self.clone(), look.clone(), sender.clone());
            let tracer = std::thread::Builder::new().spawn(move || sender.send((index, subject.stop_and_copy(&look))));
            outcomes.push(tracer.is_err().then_some(Outcome::Refused(Errno::EAGAIN)));
        }
        let started = Instant::now();
        let may_stop = |look: &Look| {
            Look::at(self.pid, look.tid).is_some_and(|now| ![State::Uninterruptible, State::Dead].contains(&now.state))
        };
        while outcomes.iter().any(Option::is_none) {
            match results.recv_timeout(CHECK_EVERY) {
                Ok((index, outcome)) => outcomes[index] = Some(outcome),
                Err(_) if started.elapsed() > PATIENCE => break,
                Err(_) if looks.iter().zip(&outcomes).any(|(look, done)| done.is_none() && may_stop(look)) => {}
                Err(_) => break,
            }
        }
        outcomes.into_iter().map(|outcome| outcome.unwrap_or(Outcome::Unresponsive)).collect()
    }

    fn stop_and_copy(&self, look: &Look) -> Outcome {
        let started = Instant::now();
        let copy = Stopped::seize(look.tid).and_then(|thread| Ok(self.copy(look, (&thread.registers()?).into())));
        let is_alive = || Look::at(self.pid, look.tid).is_some_and(|now| now.state != State::Dead);
        match copy {
            Ok(copy) => Outcome::Copied(Box::new(copy), started.elapsed()),
            Err(error) if error != Errno::ESRCH && is_alive() => Outcome::Refused(error),
            Err(_) => Outcome::Gone,
        }
    }
}
