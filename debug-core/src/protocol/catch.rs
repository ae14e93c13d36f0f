//! The messages of `catch`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Ending;
use crate::bundle::{Entry, Piece, ProcessRecord};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CatchRequest {
    pub trigger: Trigger,
    /// Only the processes with this name or pid.
    pub process: Option<String>,
    /// Set for a program that waits in the holder: whether it outlives the client.
    pub keeps_held: Option<bool>,
    pub client_has_debug_files: bool,
    /// What would hold the target for longer than this is left out of the bundle.
    pub max_pause: Option<Duration>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Trigger {
    /// A crash, or this long without progress.
    Failure {
        hang: Option<Duration>,
    },
    Now,
    Held(Box<HeldProcess>),
}

/// As gdb names them, in the order of `user_regs_struct`.
#[rustfmt::skip]
pub const REGISTERS: [&str; 27] = [
    "r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx", "rsi", "rdi", "orig_rax",
    "rip", "cs", "eflags", "rsp", "ss", "fs_base", "gs_base", "ds", "es", "fs", "gs",
];

/// A process that a debugger has stopped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldProcess {
    pub pid: i32,
    /// Each thread's id and registers.
    pub threads: Vec<(i32, [u64; REGISTERS.len()])>,
    /// What it stopped for, unless that was a fault on the GPU.
    pub signal: Option<HeldSignal>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldSignal {
    pub tid: i32,
    pub signal: i32,
    pub code: i32,
    /// The first word of its details: an address, or a sender.
    pub field: u64,
}

/// Between `Begun` and `Captured`, the stacks arrive as output.
#[derive(Debug, Serialize, Deserialize)]
pub enum CatchEvent {
    /// From now on no crash is missed.
    Watching {
        processes: usize,
    },
    /// The target's first process is ending, and the agent may die with it.
    Ending(Ending),
    Begun,
    /// About this many more bytes will come, counted before compression.
    Expect(u64),
    Piece(Piece),
    /// The agent then asks for a receipt.
    Captured(Box<Capture>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Capture {
    pub crash: Option<Crash>,
    /// The one to look at first comes first.
    pub processes: Vec<ProcessRecord>,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Crash {
    pub pid: i32,
    /// The thread in which the failure began, and the signal with which it did.
    pub tid: i32,
    pub signal: i32,
    pub code: i32,
    /// What a fault tried to reach.
    pub address: Option<u64>,
    /// Such as "stack overflow".
    pub cause: String,
    /// What the C library said before it aborted.
    pub message: Option<String>,
    /// Which of the thread's frames met the signal. Those before it are a handler's.
    pub frame: usize,
    /// How the process ends, which a handler may have changed.
    pub ending: Ending,
}
