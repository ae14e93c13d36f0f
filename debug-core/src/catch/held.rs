//! Captures a process that a GPU's debugger holds. A process has only one tracer, so that supplies the registers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use libc::user_regs_struct;

use super::Catch;
use super::core::ThreadState;
use super::crash::Scene;
use super::fault::{Disposition, Fault};
use crate::protocol::{Ending, HeldProcess, REGISTERS};
use crate::snapshot::Snapshot;
use crate::target::Process;
use crate::{Context, Result};

/// Does nothing if the process will live through its signal.
pub fn capture(catch: &Catch, held: &HeldProcess) -> Result<()> {
    // The debugger has used some of the budget, and so has the start of this agent.
    let (since, budget) = (Instant::now(), catch.request.max_pause.map(|budget| budget / 2));
    let process = Process::read(held.pid).context("the program has ended")?;
    // SAFETY: the struct is these words, in this order.
    let as_struct = |words| unsafe { std::mem::transmute::<[u64; REGISTERS.len()], user_regs_struct>(words) };
    let registers: HashMap<_, _> = held.threads.iter().map(|&(tid, words)| (tid, as_struct(words))).collect();
    let disposition = Disposition::of_thread(held.pid);
    let fault = held.signal.as_ref().and_then(|signal| Some(Fault::reported(signal, registers.get(&signal.tid)?)));
    let crash = fault.as_ref().zip(disposition.as_ref());
    // A session ends when a PID 1 aborts, so there is no waiting for the fault that would follow.
    if crash
        .is_some_and(|(fault, it)| !(it.dies_of(fault) || fault.signal == libc::SIGABRT && !it.takes_care_of(fault)))
    {
        return Ok(());
    }
    let snapshot = Snapshot::of_registers(held.pid, &registers, &Arc::default());
    let snapshot = snapshot.with_context(|| catch.failed(&process))?;
    let threads = ThreadState::of_all(held.pid, &registers);
    let crash = crash.map(|(fault, it)| (fault, it.own_pid, Ending::Signalled(fault.signal as u8)));
    Scene { process: &process, snapshot: &snapshot, threads, crash }.send(catch, since, budget)
}
