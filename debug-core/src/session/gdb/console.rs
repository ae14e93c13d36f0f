//! The debugger's streams: a terminal or pipes for the user, and a terminal for the agent's own interpreter.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};

use crate::agent::Client;
use crate::protocol::{Channel, Console, WindowSize};

/// The agent's ends.
pub struct Streams {
    pub input: File,
    pub outputs: Vec<(Channel, File)>,
    /// Carries GDB/MI both ways.
    pub commands: File,
    pub records: File,
}

pub struct DebuggerStreams {
    pub stdin: OwnedFd,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
    pub observer: OwnedFd,
}

impl Streams {
    pub fn open(console: &Console) -> io::Result<(Self, DebuggerStreams)> {
        let (commands, observer) = terminal(None)?;
        let mut modes = tcgetattr(&observer)?;
        cfmakeraw(&mut modes);
        tcsetattr(&observer, SetArg::TCSANOW, &modes)?;
        let records = commands.try_clone()?;

        if let Console::Terminal { size, .. } = console {
            let (ours, theirs) = terminal(Some(*size))?;
            let (stdin, stdout) = (theirs.try_clone()?, theirs.try_clone()?);
            let streams = Self { input: ours.try_clone()?, outputs: vec![(Channel::Stdout, ours)], commands, records };
            return Ok((streams, DebuggerStreams { stdin, stdout, stderr: theirs, observer }));
        }
        let pipe = || io::pipe().map(|(reader, writer)| (OwnedFd::from(reader), OwnedFd::from(writer)));
        let ((stdin, input), (output, stdout), (errors, stderr)) = (pipe()?, pipe()?, pipe()?);
        let outputs = vec![(Channel::Stdout, output.into()), (Channel::Stderr, errors.into())];
        Ok((
            Self { input: input.into(), outputs, commands, records },
            DebuggerStreams { stdin, stdout, stderr, observer },
        ))
    }
}

fn terminal(size: Option<WindowSize>) -> io::Result<(File, OwnedFd)> {
    let terminal = openpty(size.map(winsize).as_ref(), None)?;
    for end in [&terminal.master, &terminal.slave] {
        fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    Ok((terminal.master.into(), terminal.slave))
}

fn winsize(size: WindowSize) -> Winsize {
    Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 }
}

pub fn forward_sizes(client: &Client, terminal: &File) {
    while let Some(size) = client.next_window_size() {
        // SAFETY: the request reads one `winsize`.
        unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSWINSZ, &winsize(size)) };
    }
}
