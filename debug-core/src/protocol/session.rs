//! The messages of a debugger session.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{GpuRequest, WindowSize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionRequest {
    pub start: Start,
    /// `--process`: a name or a pid.
    pub process: Option<String>,
    pub toolkit: ToolkitSource,
    pub gpu: GpuRequest,
    pub console: Console,
    /// Each holds the commands that make one breakpoint, the creating one first.
    pub breakpoints: Vec<Vec<String>>,
    pub commands: Vec<String>,
    /// The user's settings, by their path under the debugger's home.
    pub settings: Vec<(String, Bytes)>,
    /// Whether the client's copy of a source file goes before the image's own.
    pub prefer_client_sources: bool,
    pub client_has_debug_files: bool,
    pub timeout: Option<Duration>,
    pub max_pause: Option<Duration>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ServeRequest {
    pub process: Option<String>,
    pub toolkit: ToolkitSource,
    pub toolkit_is_chosen: bool,
    /// gdbserver-ze in place of gdbserver.
    pub gpu: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Start {
    /// The program is someone's running job.
    Attach,
    /// The program was started for this session, and waits in the holder.
    Held {
        /// The first word of the container's command, which may name the real program.
        command: Option<String>,
        run_to: RunTo,
        /// Whether the program runs on after the session.
        keep: bool,
    },
    /// The program is in a bundle on the agent's machine. If that is `trusted`, its scripts and `libthread_db` are run.
    Captured { bundle: std::path::PathBuf, trusted: bool },
}

/// How far a held program runs before the user's commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RunTo {
    FirstInstruction,
    Main,
    FirstStop,
}

/// Where the agent finds the debugger.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToolkitSource {
    /// In this folder, laid out by [`crate::toolkit::Manifest`].
    Packed(String),
    /// Installed in the ordinary way, in the agent's image or on its host.
    Installed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Console {
    /// No prompt: the session ends after the commands.
    Batch,
    /// A prompt that reads from a pipe or a file.
    Piped,
    Terminal {
        size: WindowSize,
        term: String,
    },
    /// GDB/MI of this version, for a tool. It is asynchronous, since gdb refuses to change that once it is attached.
    Mi(u8),
}

/// As a whole input to an MI console, this stops the program even while gdb reads no commands.
pub const MI_INTERRUPT: &[u8] = b"\x03";
/// In an input to an MI console, the lines after this reach gdb at its next stop, unless others have taken their place.
pub const MI_AT_STOP: &str = "\n\x05";

/// The client is told at once, since the sidecar dies without warning when the target's PID 1 exits.
#[derive(Debug, Serialize, Deserialize)]
pub enum SessionEvent {
    /// A held program is on its way, and will not be started over for a wish.
    Released,
    /// The debugger has started, and takes input.
    Started,
    Running(bool),
    /// A breakpoint was made or changed. `commands` would make it again; `bound` says that it has an address.
    Breakpoint {
        number: u32,
        commands: Vec<String>,
        bound: bool,
    },
    BreakpointDeleted {
        number: u32,
    },
    /// The next of the request's commands is being run.
    CommandBegun,
    CommandFailed,
    /// A line that was typed at the prompt.
    History(String),
    /// A piece of a file that the debugger wrote. Offset 0 starts the file afresh.
    File {
        name: String,
        offset: u64,
        data: Bytes,
    },
    /// A process that the agent cannot see traces this one, which is named with its start time in clock ticks.
    HiddenTracer {
        pid: i32,
        started: u64,
    },
    TimedOut,
    /// The user asked for a fresh start of a held program.
    Restart(RunTo),
    /// The program has ended, and the debugger lives on.
    Ended(Ending),
    /// The program is about to end, and the session with it.
    Dying(Ending),
}

/// How a program ended by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited(u8),
    Signalled(u8),
}

impl Ending {
    /// From what `wait` says of a process that has ended.
    pub fn of_status(status: i32) -> Self {
        match libc::WIFSIGNALED(status) {
            true => Self::Signalled(libc::WTERMSIG(status) as u8),
            false => Self::Exited(libc::WEXITSTATUS(status) as u8),
        }
    }

    /// The status as a shell reports it.
    pub fn status(self) -> u8 {
        match self {
            Self::Exited(status) => status,
            Self::Signalled(signal) => signal.saturating_add(128),
        }
    }
}
