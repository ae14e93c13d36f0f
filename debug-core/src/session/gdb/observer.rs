//! Follows the session through gdb's second interpreter, and tells the client and the supervisor.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::mpsc::Sender;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use super::script::{Marker, Step};
use super::{breakpoint, near_matches};
use crate::mi::Record;
use crate::protocol::{Ending, SessionEvent, Start};
use crate::session::Session;
use crate::session::supervisor::Happening;

/// The records that matter are short. A longer one is skipped.
const MAX_LINE_BYTES: usize = 4 << 20;

pub struct Observer {
    session: Arc<Session>,
    happenings: Sender<Happening>,
    stops: Sender<()>,
    line: Vec<u8>,
    steps: Vec<Step>,
    /// The step that has begun and not ended. It has failed if another begins.
    current: Option<usize>,
    /// The commands that made the request's breakpoints: gdb does not report the condition of a pending one.
    origins: HashMap<u32, String>,
    has_begun: bool,
    /// The breakpoints that the user's gdbinit made, and will make again at a restart.
    gdbinits: HashSet<u32>,
    pub is_quitting: bool,
    pub is_releasing: bool,
}

impl Observer {
    pub fn new(session: Arc<Session>, steps: Vec<Step>, happenings: Sender<Happening>, stops: Sender<()>) -> Self {
        let (line, current, origins, has_begun, gdbinits, is_quitting, is_releasing) = Default::default();
        Self {
            session,
            happenings,
            stops,
            line,
            steps,
            current,
            origins,
            has_begun,
            gdbinits,
            is_quitting,
            is_releasing,
        }
    }

    pub fn read(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.line.len() < MAX_LINE_BYTES {
                self.line.extend(piece);
            }
            if piece.ends_with(b"\n")
                && let Some(Record::Event { class, fields }) = Record::parse(&std::mem::take(&mut self.line))
            {
                self.on_event(&class, &fields);
            }
        }
    }

    fn tell(&self, event: SessionEvent) {
        self.session.client.event(event);
    }

    fn on_event(&mut self, class: &str, fields: &Value) -> Option<()> {
        match class {
            "running" | "stopped" => {
                let is_running = class == "running";
                if !is_running {
                    let _ = self.stops.send(());
                }
                let ending = ending(fields);
                // A program that has ended is not paused.
                let _ = self.happenings.send(Happening::Running(is_running || ending.is_some()));
                self.tell(SessionEvent::Running(is_running));
                self.tell(SessionEvent::Ended(ending?));
            }
            // This is all that a detach says.
            "thread-group-exited" if fields["id"] == "i1" => _ = self.happenings.send(Happening::Running(true)),
            "breakpoint-created" | "breakpoint-modified" => self.on_breakpoint(class, &fields["bkpt"])?,
            "breakpoint-deleted" => self.tell(SessionEvent::BreakpointDeleted { number: number(&fields["id"])? }),
            "cmd-param-changed" => self.on_marker(Marker::parse(fields["value"].as_str()?)?),
            _ => {}
        }
        Some(())
    }

    fn on_breakpoint(&mut self, class: &str, fields: &Value) -> Option<()> {
        let step = self.current.and_then(|index| self.steps.get(index));
        let (number, pending) = (number(&fields["number"])?, fields["pending"].as_str());
        if !self.has_begun {
            self.gdbinits.insert(number);
        }
        if self.gdbinits.contains(&number) {
            return None;
        }
        if class == "breakpoint-created" {
            match step {
                Some(Step::Own) => return None,
                Some(Step::Breakpoint(command)) => drop(self.origins.insert(number, command.clone())),
                Some(Step::Command) | None => {}
            }
            // At the prompt, gdb's own word for it is enough.
            if let (Some(location), Some(_)) = (pending, step) {
                self.session.client.note(near_matches::pending_note(&self.session, location));
            }
        }
        let mut commands = breakpoint::commands(fields)?;
        if let (Some(_), Some(origin)) = (pending, self.origins.get(&number)) {
            commands[0].clone_from(origin);
        }
        self.tell(SessionEvent::Breakpoint { number, commands, bound: pending.is_none() });
        Some(())
    }

    fn on_marker(&mut self, marker: Marker) {
        match marker {
            Marker::Begin(index) => {
                self.has_begun = true;
                let failed = self.current.replace(index).and_then(|index| self.steps.get(index));
                if matches!(failed, Some(Step::Breakpoint(_) | Step::Command)) {
                    self.tell(SessionEvent::CommandFailed);
                }
                match self.steps.get(index) {
                    Some(Step::Command) => self.tell(SessionEvent::CommandBegun),
                    Some(_) => {}
                    None => self.current = None,
                }
            }
            Marker::End => self.current = None,
            Marker::Attached => {
                if matches!(self.session.request.start, Start::Held { .. }) {
                    // Ends the stop that held it. gdb passes this on unseen, before there is a handler to notice.
                    let _ = kill(Pid::from_raw(self.session.process.pid), Signal::SIGCONT);
                }
                let _ = self.happenings.send(Happening::Attached);
            }
            Marker::Quit => self.is_quitting = true,
            Marker::Restart(run_to) => self.tell(SessionEvent::Restart(run_to)),
            Marker::Kill => self.tell(SessionEvent::Dying(Ending::Signalled(libc::SIGKILL as u8))),
            Marker::History(line) => self.tell(SessionEvent::History(line)),
        }
    }
}

fn number(value: &Value) -> Option<u32> {
    value.as_str()?.parse().ok()
}

fn ending(stop: &Value) -> Option<Ending> {
    match stop["reason"].as_str()? {
        "exited-normally" => Some(Ending::Exited(0)),
        "exited" => u8::from_str_radix(stop["exit-code"].as_str()?, 8).ok().map(Ending::Exited),
        "exited-signalled" => {
            let name = stop["signal-name"].as_str()?;
            // A real-time signal is named by its number.
            let signal = name.parse::<Signal>().map(|signal| signal as u8).ok();
            signal.or_else(|| name.strip_prefix("SIG")?.parse().ok()).map(Ending::Signalled)
        }
        _ => None,
    }
}
