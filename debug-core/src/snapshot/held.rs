//! Snapshots of threads that the caller has stopped already, and what a crash needs to know of their frames.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use libc::user_regs_struct;

use super::memory::StackCopy;
use super::unwind::{Step, Unwinder};
use super::{AddressSpace, Binaries, Call, Captured, Snapshot, Trace};
use crate::stacks::{Frame, Origin, State};

impl Snapshot {
    /// `registers` are those of the stopped threads, each of which is shown as it was before it was stopped.
    pub fn of_registers(
        pid: i32,
        registers: &HashMap<i32, user_regs_struct>,
        binaries: &Arc<Binaries>,
    ) -> io::Result<Self> {
        Self::of_each(pid, binaries, |subject, unwinder, mut look| {
            let Some(registers) = registers.get(&look.tid) else { return Captured::sleeping(subject, unwinder, look) };
            // A call that the stop broke into has an error for its result.
            let call = Call::of_sleeping(pid, look.tid).filter(|it| it.number.is_some() && (registers.rax as i64) < 0);
            look.state = if call.is_some() { State::Sleeping } else { State::Running };
            let trace = Trace::unwind(unwinder, subject.copy(&look, registers.into()));
            Captured { look, call, trace, refusal: None, stops: 0 }
        })
    }
}

impl Trace {
    /// How many signal handlers the thread has entered since it was at this place. `None` if it has moved on.
    pub fn handlers_inside(&self, counter: u64, stack_pointer: u64) -> Option<usize> {
        let steps = &self.walk.steps;
        let interrupted = steps.windows(2).filter(|pair| pair[0].is_signal_frame).map(|pair| &pair[1]);
        let mut places = steps.first().into_iter().chain(interrupted);
        places.position(|step| (step.address, step.stack_pointer) == (counter, stack_pointer))
    }

    /// The stack pointer of one of the frames that this trace was named as.
    pub fn stack_pointer_of(&self, frames: &[Arc<Frame>], index: usize) -> Option<u64> {
        let inner = frames.get(..index)?.iter().filter(|frame| !frame.inlined && frame.origin != Origin::Python);
        Some(self.walk.steps.get(inner.count())?.stack_pointer)
    }
}

/// For a stopped thread that is inside a library whose name is accepted: the stack pointer of the code that called it.
pub fn caller_outside(
    space: &AddressSpace,
    registers: &user_regs_struct,
    accept: impl Fn(&str) -> bool,
) -> Option<u64> {
    let steps = Unwinder::new(space).walk(registers.into(), &StackCopy::default()).steps;
    let name = |step: &Step| space.code_at(step.address)?.binary.path.file_name()?.to_str();
    let is_inside = |step: &&Step| name(step).is_some_and(&accept);
    let is_support = |step: &&Step| name(step).is_none_or(|name| name.starts_with("lib") || name == "[vdso]");
    // Code of the program that such a library has called, as in a parallel loop, is not waiting.
    let libraries = steps.iter().take_while(is_support).count();
    let outermost = steps[..libraries].iter().rposition(|step| is_inside(&step))?;
    Some(steps.get(outermost + 1)?.stack_pointer)
}
