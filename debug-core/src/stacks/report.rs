//! What an agent is asked for, and what it reports.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Frame, Kernel};
use crate::protocol::Vendor;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StacksRequest {
    /// Only the processes with this name or pid.
    pub process: Option<String>,
    /// How many times to look at the threads that run.
    pub samples: u32,
    /// Also for the C library and the Python interpreter, whose lines are slow to read and seldom of use.
    pub with_all_lines: bool,
    pub with_gpu: bool,
    pub with_sources: bool,
    /// Whether the client has debug files to ask for.
    pub with_debug_files: bool,
}

/// What one target showed, or several together.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub processes: Vec<ProcessStacks>,
    pub excerpts: Vec<Excerpt>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ProcessStacks {
    /// Set by the client, which alone knows the name.
    #[serde(skip)]
    pub target: String,
    pub pid: i32,
    pub parent: i32,
    pub name: String,
    pub command: String,
    pub peers: Peers,
    /// The longest that any of its threads was held.
    pub pause: Duration,
    pub shared_memory: Option<Usage>,
    pub threads: Vec<Thread>,
    /// Whose GPU it has open, if that was asked.
    pub gpu: Option<Vendor>,
    /// Set by the client, if it could ask that vendor's debugger.
    #[serde(skip)]
    pub kernels: Option<Vec<Kernel>>,
}

/// A process's place among those that should be doing the same.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Peers {
    /// The executable, with the script for an interpreter and the title for a process that has set one.
    pub family: String,
    /// How many of its nearest ancestors run the same executable: 0 for a server or a rank, 1 for its workers.
    pub generation: u32,
    /// Its own, or that of the rank whose worker it is.
    pub rank: Option<u32>,
    /// False for a shell, an init, a launcher or a utility.
    pub is_program: bool,
}

/// Of `/dev/shm`, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub size: u64,
    pub used: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Thread {
    pub tid: i32,
    pub name: String,
    pub state: State,
    /// Innermost first. They travel apart, each distinct frame once.
    #[serde(skip)]
    pub frames: Vec<Arc<Frame>>,
    pub wait: Option<Wait>,
    /// It has woken and slept again since its frames were taken, so it is not stuck in that very wait.
    pub has_moved: bool,
    pub holds_gil: bool,
    pub spin: Option<Spin>,
    /// Why it could not be stopped, or who has stopped it, and what the kernel says of it.
    pub remark: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Running,
    #[default]
    Sleeping,
    Uninterruptible,
    Stopped,
    /// Stopped by a debugger.
    Traced,
    Dead,
}

impl State {
    pub(crate) fn from_letter(letter: char) -> Self {
        match letter {
            'R' => Self::Running,
            'D' => Self::Uninterruptible,
            'T' => Self::Stopped,
            't' => Self::Traced,
            'Z' | 'X' => Self::Dead,
            _ => Self::Sleeping,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wait {
    pub kind: WaitKind,
    /// Completes "waits for".
    pub object: String,
    /// Who can end the wait: a lock's holder, or the other end of a pipe or socket.
    pub others: Vec<Party>,
    /// The thread that held the lock, and is gone.
    pub dead_owner: Option<i32>,
    /// No timeout will end the wait, and the thread slept in it all the while that the holders were read.
    pub is_endless: bool,
    /// Healthy programs wait like this for their next piece of work.
    pub is_idle: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WaitKind {
    Lock,
    Gil,
    Thread,
    /// A condition variable, a semaphore or a barrier.
    Condition,
    FileLock,
    Pipe,
    Socket,
    File,
    Gpu,
    /// Other ranks, in MPI or a library of collectives.
    Ranks,
    Child,
    Events,
    Time,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Party {
    pub pid: i32,
    /// `None` where only the process is known.
    pub tid: Option<i32>,
    pub name: String,
}

/// A thread that never slept between the samples, and stayed in one function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spin {
    pub samples: u32,
    pub watched: Duration,
    /// Which of its frames it never left.
    pub frame: usize,
}

/// The lines around one line of a source file.
#[derive(Debug, Serialize, Deserialize)]
pub struct Excerpt {
    pub file: String,
    pub line: u32,
    pub first_line: u32,
    pub lines: Vec<String>,
}

impl Wait {
    pub(super) fn new(kind: WaitKind, object: impl Into<String>) -> Self {
        Self { kind, object: object.into(), others: Vec::new(), dead_owner: None, is_endless: false, is_idle: false }
    }

    pub(super) fn idle(kind: WaitKind, object: impl Into<String>) -> Self {
        Self { is_idle: true, ..Self::new(kind, object) }
    }
}
