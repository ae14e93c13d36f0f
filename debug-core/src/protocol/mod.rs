//! What the client and the agent say to each other.
//!
//! The agent opens with `Hello`, the client sends one `Request`, and the agent ends with `Done`. It then waits for the
//! client to close the stream, since an engine may drop the output of a container that has exited. The client trusts
//! nothing that the agent sends.

mod catch;
mod doctor;
mod gpu;
pub mod link;
mod session;

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use self::catch::*;
pub use self::doctor::*;
pub use self::gpu::*;
pub use self::session::*;
use crate::Problem;
use crate::elf::BuildId;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How many `Input` messages may be on their way, so that the agent can always read on and notice a lost client.
pub const INPUT_WINDOW: usize = 64;

#[derive(Debug, Serialize, Deserialize)]
pub enum ToAgent {
    Request(Box<Request>),
    Input(Input),
    Resize(WindowSize),
    /// A piece of the file that was asked for. An `Answer` follows the last.
    Chunk(Bytes),
    Answer(Answer),
    /// Let go of the target and finish.
    End,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToClient {
    /// Stays the first variant, so that any two versions can tell that they differ.
    Hello {
        version: String,
    },
    Output(Channel, Bytes),
    InputTaken,
    Note(String),
    Ask(Question),
    Session(SessionEvent),
    Diagnosis(Diagnosis),
    Catch(CatchEvent),
    /// A server for this process starts with the first `Input`.
    Serving {
        pid: i32,
        has_intel_gpu: bool,
    },
    Done(Result<(), Problem>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub site: Site,
    pub task: Task,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Task {
    Session(SessionRequest),
    Catch(CatchRequest),
    Stacks(crate::stacks::StacksRequest),
    Doctor(DoctorRequest),
    Serve(ServeRequest),
}

/// What the runtime knows of the place where it started the agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    /// The target as messages name it, such as "container `api`".
    pub description: String,
    pub scope: Scope,
    pub placement: Placement,
    /// The runtime's next step for when the kernel refuses access and the agent cannot tell why.
    pub refusal_hint: String,
    pub limits: Limits,
}

/// What would get the target killed.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Limits {
    pub pause: Option<PauseLimit>,
    /// The bytes that the target, the agent and the debugger may use together.
    pub memory: Option<u64>,
}

/// Set where a probe watches the target.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PauseLimit {
    pub budget: Duration,
    /// How long the target must run before the probe is sure to have passed again.
    pub recovery: Duration,
}

/// Which of the processes that the agent sees are the target's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Scope {
    /// Those in the cgroup that carries this id: the pid namespace may hold others too.
    Container { id: String },
    /// This process and its descendants.
    Process(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placement {
    /// In a container of its own, in the target's pid namespace. With `shared_pids`, others live there too.
    Sidecar { shared_pids: bool },
    /// On the user's machine, with the user's files in reach.
    Host,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Channel {
    Stdout,
    Stderr,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Input {
    Data(Bytes),
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowSize {
    pub rows: u16,
    pub columns: u16,
}

/// The agent asks one question at a time.
#[derive(Debug, Serialize, Deserialize)]
pub enum Question {
    Process(Vec<Candidate>),
    File(Wanted),
    /// After a `Yes` the agent ends, and the client starts over.
    Gpu(Wish),
    /// For the user, where there is one to ask.
    Confirm(String),
    /// Has the client stored all that came before?
    Receipt,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Candidate {
    pub pid: i32,
    pub command: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Wanted {
    /// A source file, by the path that it had when it was compiled.
    Source(String),
    DebugFile {
        build_id: BuildId,
        /// The program or library that it describes, where known.
        module: Option<String>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Process(i32),
    File,
    Yes,
    Nothing,
}
