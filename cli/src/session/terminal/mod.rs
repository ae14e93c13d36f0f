//! The user's terminal, or the pipes in its place: raw mode, keys, and output that comes from the target's side.

mod filter;

use std::io::{self, IsTerminal, Read, Write};

use async_trait::async_trait;
use bytes::Bytes;
use debug_core::protocol::{Channel, Console, WindowSize};
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use tokio::sync::mpsc;

use self::filter::Filter;
use super::front::{FrontEnd, Source};
use crate::report;

/// Colours, the cursor, bracketed paste, the keypad and the mouse: what a gdb that was cut off leaves switched.
const RESET_MODES: &[u8] = b"\x1b[0m\x1b[?25h\x1b[?2004l\x1b[?1l\x1b>\x1b[?1000l\x1b[?1006l";
const ENTER_FULL_SCREEN: &[u8] = b"\x1b[?1049h";
const LEAVE_FULL_SCREEN: &[u8] = b"\x1b[?1049l";

pub struct Terminal {
    is_batch: bool,
    is_interactive: bool,
    /// Set while the terminal is raw.
    saved_modes: Option<Termios>,
    keys: Option<mpsc::Receiver<Bytes>>,
    /// By source.
    filters: [Filter; 2],
    is_full_screen: bool,
    is_mid_line: bool,
    /// Stdout is for our own result, so all that is shown goes to stderr.
    pub keeps_stdout: bool,
}

impl Terminal {
    pub fn new(is_batch: bool) -> Self {
        let is_interactive = !is_batch && io::stdin().is_terminal() && io::stdout().is_terminal();
        let filters = [Filter::new(is_interactive), Filter::new(true)];
        Self {
            is_batch,
            is_interactive,
            saved_modes: None,
            keys: None,
            filters,
            is_full_screen: false,
            is_mid_line: false,
            keeps_stdout: false,
        }
    }

    pub fn end_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            let _ = write(io::stderr(), b"\r\n");
        }
    }

    fn filtered(&mut self, source: Source, bytes: &[u8]) -> Vec<u8> {
        let shown = self.filters[source as usize].pass(bytes);
        let last_switch =
            shown.windows(ENTER_FULL_SCREEN.len()).rfind(|code| [ENTER_FULL_SCREEN, LEAVE_FULL_SCREEN].contains(code));
        self.is_full_screen = last_switch.map_or(self.is_full_screen, |code| code == ENTER_FULL_SCREEN);
        let text = anstream::adapter::strip_bytes(&shown).into_vec();
        self.is_mid_line = text.last().map_or(self.is_mid_line, |last| !b"\r\n".contains(last));
        shown
    }
}

#[async_trait(?Send)]
impl FrontEnd for Terminal {
    fn console(&self) -> Console {
        match self.size() {
            Some(size) => Console::Terminal { size, term: std::env::var("TERM").unwrap_or("dumb".into()) },
            None if self.is_batch => Console::Batch,
            None => Console::Piped,
        }
    }

    fn size(&self) -> Option<WindowSize> {
        self.is_interactive.then(|| {
            let (rows, columns) = console::Term::stdout().size();
            WindowSize { rows, columns }
        })
    }

    fn hand_over(&mut self) {
        if self.is_interactive
            && self.saved_modes.is_none()
            && let Ok(mut modes) = tcgetattr(io::stdin())
        {
            self.saved_modes = Some(modes.clone());
            cfmakeraw(&mut modes);
            let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &modes);
        }
    }

    fn restore(&mut self) {
        let Some(modes) = self.saved_modes.take() else { return };
        let leave = if std::mem::take(&mut self.is_full_screen) { LEAVE_FULL_SCREEN } else { b"" };
        let _ = write(io::stdout(), &[leave, RESET_MODES].concat());
        self.end_line();
        let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &modes);
    }

    fn note(&mut self, text: &str) {
        self.end_line();
        report::note(text);
    }

    /// Stdin is left alone until this is first awaited.
    async fn keys(&mut self) -> Option<Bytes> {
        self.keys.get_or_insert_with(read_stdin).recv().await
    }

    fn can_ask(&self) -> bool {
        !self.is_batch && io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    async fn ask(&mut self, question: &str) -> String {
        self.restore();
        let _ = write(io::stderr(), question.as_bytes());
        self.is_mid_line = true;
        let line = self.keys().await.unwrap_or_default();
        self.is_mid_line = !line.ends_with(b"\n");
        String::from_utf8_lossy(&line).trim().into()
    }

    /// A pipe or a file gets the bytes as they are.
    fn show(&mut self, source: Source, channel: Channel, bytes: &[u8]) -> io::Result<()> {
        match if self.keeps_stdout { Channel::Stderr } else { channel } {
            Channel::Stdout if io::stdout().is_terminal() => write(io::stdout(), &self.filtered(source, bytes)),
            Channel::Stderr if io::stderr().is_terminal() => write(io::stderr(), &self.filtered(source, bytes)),
            Channel::Stdout => write(io::stdout(), bytes),
            Channel::Stderr => write(io::stderr(), bytes),
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.restore();
        self.end_line();
    }
}

fn write(mut stream: impl Write, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes).and_then(|()| stream.flush())
}

/// A read of stdin cannot be cancelled, so it gets a thread that nobody waits for.
fn read_stdin() -> mpsc::Receiver<Bytes> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut buffer = [0; 16 << 10];
        while let Ok(length @ 1..) = io::stdin().read(&mut buffer)
            && sender.blocking_send(Bytes::copy_from_slice(&buffer[..length])).is_ok()
        {}
    });
    receiver
}
