//! The debugger's process: starting it, the few things that the agent tells it, and clearing up after it.

mod breakpoint;
mod console;
mod input;
mod near_matches;
mod observer;
mod relay;
mod script;
mod spawn;
mod toolkit;
mod written;

use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use nix::sys::signal::{Signal, kill};

use self::console::Streams;
pub use self::relay::Relay;
pub use self::script::Gate;
use self::script::Script;
use super::Session;
use super::files::Files;
use super::rescue::{self, Journal};
use super::supervisor::Happening;
use super::watch::Watch;
use crate::protocol::{Console, SessionEvent};
use crate::{Context, Result};

pub struct Debugger {
    session: Arc<Session>,
    child: spawn::Child,
    script: Script,
    commands: File,
    /// The console, for a debugger that has to be asked to quit.
    keyboard: Option<File>,
    relay: Arc<Relay>,
    _happenings: Sender<Happening>,
}

impl Debugger {
    pub fn start(session: &Arc<Session>, files: Files, happenings: Sender<Happening>) -> Result<Self> {
        let toolkit = toolkit::Toolkit::find(session)?;
        let script = Script::write(session, &toolkit)?;
        let (ours, theirs) = Streams::open(&session.request.console).context("cannot open the debugger's terminal")?;
        let commands = ours.commands.try_clone().context("cannot open the debugger's terminal")?;
        let keyboard = session.debugs_cuda().then(|| ours.input.try_clone()).transpose();
        let keyboard = keyboard.context("cannot open the debugger's terminal")?;
        let relay = Relay::start(session, ours, script.steps.clone(), happenings.clone());
        let journal = Arc::new(Journal::new().context("cannot make a temporary file")?);
        let watch = Watch { session: session.clone(), files, relay: relay.clone(), journal: journal.clone() };
        session.client.event(SessionEvent::Started);
        let child = spawn::spawn(session, &toolkit, &script, theirs, watch)?;

        let exited = happenings.clone();
        let tell = move |status| drop(exited.send(Happening::Exited(status)));
        rescue::oversee(&session.client, child.pid, session.process.pid, journal, tell);
        Ok(Self { session: session.clone(), child, script, commands, keyboard, relay, _happenings: happenings })
    }

    pub fn set_gate(&self, gate: Gate) {
        if gate == Gate::Quit {
            self.relay.set_quitting();
        }
        gate.write_to(&self.script.gate);
    }

    /// False if the target was not running.
    pub fn interrupt(&self) -> bool {
        rescue::interrupt(self.child.pid, self.session.process.pid)
    }

    pub fn resume_without_breakpoints(&self) {
        let _ = (&self.commands).write_all(b"-interpreter-exec console disable\n-exec-continue\n");
    }

    pub fn exit_when_idle(&self) {
        let _ = (&self.commands).write_all(b"-gdb-exit\n");
    }

    /// Types `quit`, which gdb reads once it has nothing else to do.
    pub fn ask_to_quit(&self) {
        let is_terminal = matches!(self.session.request.console, Console::Terminal { .. });
        // Ctrl-U clears a line that was begun, and Ctrl-D ends a question or a definition.
        let keys: &[u8] = if is_terminal { b"\x15quit\n\x04" } else { b"quit\n" };
        let keyboard = self.keyboard.as_ref().and_then(|keyboard| keyboard.try_clone().ok());
        // A console that nobody reads would block.
        std::thread::spawn(move || keyboard.map(|mut keyboard| keyboard.write_all(keys)));
    }

    /// From now on gdb can only detach. A command that it has yet to read could otherwise start a call.
    pub fn forbid_resuming(&self) {
        self.relay.forbid_resuming();
    }

    /// gdb answers this by detaching.
    pub fn terminate(&self) {
        let _ = kill(self.child.pid, Signal::SIGTERM);
        // It may have been stopped.
        let _ = kill(self.child.pid, Signal::SIGCONT);
    }

    pub fn kill(&self) {
        let _ = kill(self.child.pid, Signal::SIGKILL);
    }

    /// Sends the last of gdb's output and its files, which may take long.
    pub fn send_remains(&self) {
        self.relay.finish();
    }
}
