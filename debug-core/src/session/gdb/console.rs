//! The debugger's streams: a terminal or pipes for the user, and a terminal for the agent's own interpreter.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::mpsc::Sender;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};

use crate::agent::Client;
use crate::protocol::{Channel, Console, Input, MI_INTERRUPT, WindowSize};
use crate::session::Session;
use crate::session::supervisor::Happening;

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

/// Passes on what the user types, until that ends.
pub fn forward_input(session: &Session, mut input: File, happenings: Sender<Happening>) {
    while let Some(Input::Data(bytes)) = session.client.next_input() {
        if matches!(session.request.console, Console::Mi(_)) && bytes == MI_INTERRUPT {
            let _ = happenings.send(Happening::Interrupt);
        } else if let Some(token) = bare_detach(&bytes).filter(|_| session.debugs_cuda()) {
            // MI's own command would skip the hook that makes cuda-gdb's detach safe.
            let _ = writeln!(input, "{token}-interpreter-exec console detach");
        } else {
            let _ = input.write_all(&bytes);
        }
    }
    // The debugger's `keyboard` keeps the console open, so gdb would not see the end.
    if session.debugs_cuda() && !session.client.is_finishing() {
        let _ = input.write_all(b"quit\n");
    }
}

/// The token of a line that is MI's `-target-detach`.
fn bare_detach(line: &[u8]) -> Option<&str> {
    let (token, rest) = str::from_utf8(line).ok()?.split_once("-target-detach")?;
    (token.bytes().all(|byte| byte.is_ascii_digit()) && rest.lines().count() == 1).then_some(token)
}

pub fn forward_sizes(client: &Client, terminal: &File) {
    while let Some(size) = client.next_window_size() {
        // SAFETY: the request reads one `winsize`.
        unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSWINSZ, &winsize(size)) };
    }
}
