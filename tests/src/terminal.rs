//! A child process on a real pseudo-terminal, with an emulator that shows what a person would see.
//!
//! Output is read only while a method waits, so a child that writes much blocks until the next wait.

use std::fmt;
use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZero;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;

use nix::fcntl::OFlag;
use nix::pty::{PtyMaster, posix_openpt, ptsname_r, unlockpt};
use nix::sys::signal::{Signal, kill};
use nix::sys::termios::{Termios, tcgetattr};
use nix::unistd::{Pid, setsid};
use tempfile::TempDir;

use crate::running::{command_line, end_of};
use crate::wait::poll;

/// What keys send.
pub mod keys {
    pub const CTRL_A: &str = "\x01";
    pub const CTRL_C: &str = "\x03";
    pub const CTRL_D: &str = "\x04";
    pub const CTRL_P: &str = "\x10";
    pub const CTRL_U: &str = "\x15";
    pub const TAB: &str = "\t";
    pub const ENTER: &str = "\r";
    pub const UP: &str = "\x1b[A";
    pub const LEFT: &str = "\x1b[D";
}

pub struct Terminal {
    command: String,
    child: Child,
    /// `None` after a hang-up.
    master: Option<PtyMaster>,
    /// Held open, so that the modes and unread output outlive the child.
    slave: File,
    first_modes: Termios,
    emulator: vt100::Parser,
    output: Vec<u8>,
    matched: usize,
    /// Kept until the child is gone.
    pub(crate) home: Option<Arc<TempDir>>,
}

impl Terminal {
    /// Starts `command` as the leader of a session on a new terminal. A `Command` can be started so only once.
    #[track_caller]
    pub fn spawn(command: &mut Command, rows: u16, columns: u16) -> Self {
        // Both ends are close-on-exec from the start: a copy in another test's child would prevent a hang-up.
        let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK;
        let master = posix_openpt(flags).expect("open a terminal");
        unlockpt(&master).expect("unlock the terminal");
        let path = ptsname_r(&master).expect("name the terminal");
        let slave = File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path).expect("open it");
        set_size(&slave, rows, columns);
        let first_modes = tcgetattr(&slave).expect("read the terminal's modes");

        let end = || slave.try_clone().expect("duplicate the terminal");
        command.stdin(end()).stdout(end()).stderr(end()).env("TERM", "xterm-256color");
        // SAFETY: between fork and exec this makes two system calls, and allocates nothing.
        unsafe {
            command.pre_exec(|| {
                setsid()?;
                nix::errno::Errno::result(libc::ioctl(0, libc::TIOCSCTTY, 0))?;
                Ok(())
            });
        }
        let line = command_line(command);
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start `{line}`: {error}"));
        let emulator = vt100::Parser::new(cells(rows), cells(columns), 0);
        Self {
            command: line,
            child,
            master: Some(master),
            slave,
            first_modes,
            emulator,
            output: vec![],
            matched: 0,
            home: None,
        }
    }

    pub fn pid(&self) -> i32 {
        self.child.id().cast_signed()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid()), signal).expect("signal the child");
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.master.as_ref().expect("not hung up").write_all(keys.as_bytes()).expect("write to the terminal");
        self
    }

    pub fn type_line(&mut self, line: &str) -> &mut Self {
        self.press(line).press(keys::ENTER)
    }

    pub fn resize(&mut self, rows: u16, columns: u16) -> &mut Self {
        self.read_available();
        self.emulator.screen_mut().set_size(cells(rows), cells(columns));
        set_size(&self.slave, rows, columns);
        self
    }

    /// Closes the terminal, as closing its window does.
    pub fn hang_up(&mut self) {
        self.master = None;
    }

    /// Waits for `text` in the output, escape sequences aside, after what the last call found.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        let end = self.watch(|terminal| end_of(text, &terminal.plain_output()[terminal.matched..]));
        let Some(end) = end else { panic!("expected {text:?}\n{self}") };
        self.matched += end;
        self
    }

    /// Waits until the screen shows `text`. A full-screen program draws in any order, so this is the wait for one.
    #[track_caller]
    pub fn expect_on_screen(&mut self, text: &str) -> &mut Self {
        self.expect_screen(text, |screen| screen.contents().contains(text))
    }

    /// Waits until `condition` holds for the screen. `what` completes "expected the screen to show".
    #[track_caller]
    pub fn expect_screen(&mut self, what: &str, condition: impl Fn(&vt100::Screen) -> bool) -> &mut Self {
        let shown = self.watch(|terminal| condition(terminal.emulator.screen()).then_some(()));
        assert!(shown.is_some(), "expected the screen to show {what}\n{self}");
        self
    }

    /// Waits until something outside the terminal has happened. `what` completes "expected".
    #[track_caller]
    pub fn until(&mut self, what: &str, condition: impl Fn() -> bool) -> &mut Self {
        assert!(self.watch(|_| condition().then_some(())).is_some(), "expected {what}\n{self}");
        self
    }

    /// All the output so far, without escape sequences.
    pub fn transcript(&self) -> String {
        String::from_utf8_lossy(&self.plain_output()).replace("\r\n", "\n")
    }

    /// All the output so far, as it was written.
    pub fn raw_output(&self) -> &[u8] {
        &self.output
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        let status = self.watch(|terminal| terminal.child.try_wait().expect("poll the child"));
        let Some(status) = status else { panic!("expected an end\n{self}") };
        self.read_available();
        status
    }

    /// Waits for the end, and checks the status and that the terminal was given back.
    #[track_caller]
    pub fn exits_with(&mut self, status: i32) -> &mut Self {
        let found = self.wait();
        assert!(found.code() == Some(status), "expected exit status {status}, found {found}\n{self}");
        self.assert_restored()
    }

    /// Waits until a shell would find the terminal as it was: its modes, the main screen, the cursor and the keys.
    #[track_caller]
    pub fn assert_restored(&mut self) -> &mut Self {
        let restored = poll(|| {
            self.read_available();
            self.changes().is_empty().then_some(())
        });
        assert!(restored.is_some(), "expected the terminal to be restored, but for {:?}\n{self}", self.changes());
        self
    }

    fn changes(&self) -> Vec<&'static str> {
        let screen = self.emulator.screen();
        let changes = [
            ("its modes", tcgetattr(&self.slave).expect("read the terminal's modes") != self.first_modes),
            ("the alternate screen", screen.alternate_screen()),
            ("a hidden cursor", screen.hide_cursor()),
            ("application keys", screen.application_cursor() || screen.application_keypad()),
            ("bracketed paste", screen.bracketed_paste()),
            ("mouse reports", screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None),
        ];
        changes.into_iter().filter_map(|(name, changed)| changed.then_some(name)).collect()
    }

    /// Reads until `probe` gives a value, the child ends or the deadline passes.
    fn watch<T>(&mut self, mut probe: impl FnMut(&mut Self) -> Option<T>) -> Option<T> {
        let answer = poll(|| {
            let ended = self.child.try_wait().expect("poll the child").is_some();
            self.read_available();
            let found = probe(self);
            (ended || found.is_some()).then_some(found)
        });
        answer.flatten()
    }

    fn read_available(&mut self) {
        let Some(master) = &mut self.master else { return };
        let start = self.output.len();
        // It ends in `WouldBlock`, and keeps what it read before that.
        let _ = master.read_to_end(&mut self.output);
        self.emulator.process(&self.output[start..]);
    }

    fn plain_output(&self) -> Vec<u8> {
        anstream::adapter::strip_bytes(&self.output).into_vec()
    }
}

impl fmt::Display for Terminal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let screen = self.emulator.screen().contents();
        write!(formatter, "$ {}\n--- output\n{}\n--- screen\n{screen}\n---", self.command, self.transcript())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn cells(count: u16) -> NonZero<u16> {
    NonZero::new(count).expect("a terminal is not empty")
}

fn set_size(terminal: &File, rows: u16, columns: u16) {
    let size = libc::winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the descriptor is open, and the request reads one `winsize`.
    let result = unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSWINSZ, &size) };
    assert_eq!(result, 0, "cannot size the terminal");
}
