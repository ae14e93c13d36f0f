//! Carries lines between the tool and gdb.

use std::collections::VecDeque;
use std::fs::OpenOptions;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;

use debug_core::mi::{Record, quote};
use debug_core::{Context, Result};
use nix::sys::signal::Signal;
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::mpsc;

use super::commands::{self, Meaning, split_token};
use super::invocation::Start;
use super::pause;
use super::records::{self, PROMPT};
use crate::editor::paths::Paths;
use crate::report;
use crate::session::wire::{Heard, ToolEnd};

/// Our own tokens: for a command whose answer the tool must not see, and for one that holds back those behind it.
const HIDDEN: &str = "4000000001";
const BLOCKING: &str = "4000000002";
const NOTHING: &str = "-interpreter-exec console \"\"";
const MAX_COMMAND_BYTES: u64 = 8 << 20;

pub struct Relay {
    gdb: ToolEnd,
    target: String,
    paths: Paths,
    input: mpsc::Receiver<String>,
    output: Box<dyn Write>,
    /// What is typed in Eclipse's debugger console, and how many of those commands are still to be answered.
    console: Option<mpsc::Receiver<String>>,
    console_commands: usize,
    interrupts: unix::Signal,
    pauses: pause::Requests,
    queue: VecDeque<String>,
    /// The news of the attach, for a tool that has yet to ask for it.
    withheld: Option<Vec<u8>>,
    last_stop: Vec<u8>,
    has_prompted: bool,
    has_exited: bool,
    is_running: bool,
    /// gdb always is. Unless the tool has asked for that, its commands wait while the program runs.
    is_async: bool,
    /// The tool's token for a command that may run the program, and whether that is still to be answered.
    blocking_token: String,
    is_blocked: bool,
    /// The signal that the tool believes is on its way.
    expected: Option<Signal>,
}

impl Relay {
    pub fn new(gdb: ToolEnd, start: Start, target: &str, paths: Paths) -> Result<Self> {
        let (input, output, console): (_, Box<dyn Write>, _) = match &start.terminal {
            None => (lines(io::stdin()), Box::new(io::stdout()), None),
            Some(path) => {
                let open = || OpenOptions::new().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path);
                let open = || open().with_context(|| format!("cannot open {}", path.display()));
                (lines(open()?), Box::new(open()?), Some(lines(io::stdin())))
            }
        };
        let mut relay = Self {
            gdb,
            target: target.into(),
            paths,
            input,
            output,
            console,
            console_commands: 0,
            interrupts: unix::signal(SignalKind::interrupt()).context("cannot handle signals")?,
            pauses: pause::Requests::default(),
            queue: VecDeque::new(),
            withheld: start.attaches_itself.then(Vec::new),
            last_stop: Vec::new(),
            has_prompted: false,
            has_exited: false,
            is_running: false,
            is_async: false,
            blocking_token: String::new(),
            is_blocked: false,
            expected: None,
        };
        start.commands.iter().for_each(|command| relay.run_in_console(command));
        Ok(relay)
    }

    pub async fn run(mut self) {
        let mut has_input = true;
        loop {
            tokio::select! {
                heard = self.gdb.hear() => match heard {
                    Some(heard) => self.on_heard(heard),
                    None => return,
                },
                line = self.input.recv(), if has_input => {
                    has_input = line.is_some();
                    // A tool that is gone while the program runs would not see the next stop.
                    if !has_input && self.is_running && self.queue.is_empty() {
                        self.gdb.hang_up();
                    }
                    self.queue.push_back(line.unwrap_or(format!("{HIDDEN}-gdb-exit")));
                }
                Some(line) = async { self.console.as_mut()?.recv().await } => self.run_in_console(&line),
                _ = self.interrupts.recv() => self.pause(Signal::SIGINT),
                () = self.pauses.next() => self.pause(Signal::SIGTRAP),
            }
            self.send_queued();
        }
    }

    fn write(&mut self, bytes: &[u8]) {
        if self.output.write_all(bytes).and_then(|()| self.output.flush()).is_err() {
            self.gdb.hang_up();
        }
    }

    fn pause(&mut self, signal: Signal) {
        self.expected = Some(signal);
        if self.is_running { self.gdb.interrupt_until_stopped() } else { self.gdb.interrupt() }
    }

    fn run_in_console(&mut self, command: &str) {
        self.console_commands += 1;
        self.gdb.send(format!("{HIDDEN}-interpreter-exec console {}\n", quote(command)));
    }

    fn send_queued(&mut self) {
        while self.has_prompted
            && !self.is_blocked
            && let Some(line) = self.queue.pop_front()
        {
            let (token, command) = split_token(&line);
            let meaning = commands::read(command, &mut self.paths);
            if self.is_running && !self.is_async && meaning != Meaning::Interrupt {
                return self.queue.push_front(line);
            }
            let resumes = matches!(meaning, Meaning::Run | Meaning::Resume(_));
            let command = self.carry_out(meaning, command);
            if resumes && !self.is_async {
                (self.is_blocked, self.blocking_token) = (true, token.into());
            }
            self.gdb.send(format!("{}{command}\n", if self.is_blocked { BLOCKING } else { token }));
        }
    }

    /// Returns what gdb is sent.
    fn carry_out(&mut self, meaning: Meaning, command: &str) -> String {
        match meaning {
            Meaning::Nothing => {}
            Meaning::SetAsync(is_async) => self.is_async = is_async,
            Meaning::Attach => {
                let news = [self.withheld.take().unwrap_or_default(), self.last_stop.clone()].concat();
                self.write(&news);
            }
            Meaning::Run => return self.carry_out(Meaning::Resume("-exec-continue".into()), command),
            Meaning::Resume(command) => {
                let news = self.withheld.take().unwrap_or_default();
                self.write(&news);
                return command;
            }
            Meaning::Interrupt => {
                self.expected = Some(Signal::SIGINT);
                return command.into();
            }
            Meaning::Other(command) => return command,
        }
        NOTHING.into()
    }

    fn on_heard(&mut self, heard: Heard) {
        match heard {
            Heard::Line(line) => {
                let line = records::with_editors_paths(&line, &mut self.paths);
                self.on_line(line);
            }
            Heard::Output(_, bytes) => drop(io::stderr().write_all(&bytes)),
            Heard::Ended(_) if self.has_exited => {}
            Heard::Ended(ending) => self.write(&[records::exit(ending).as_bytes(), PROMPT].concat()),
        }
    }

    fn on_line(&mut self, mut line: Vec<u8>) {
        match Record::parse(&line) {
            Some(Record::Result { class, fields, .. }) if line.starts_with(HIDDEN.as_bytes()) => {
                self.console_commands = self.console_commands.saturating_sub(1);
                self.is_running |= class == "running";
                let error = fields["msg"].as_str().map_or(String::new(), |message| format!("{message}\n"));
                return self.show_in_console(&format!("{error}(gdb) "));
            }
            Some(Record::Result { class, .. }) => {
                self.is_running |= class == "running";
                if line.starts_with(BLOCKING.as_bytes()) {
                    // A run that fails after all is answered a second time, and no stop follows.
                    (self.is_blocked, self.is_running) = (false, class == "running");
                    line.splice(..BLOCKING.len(), self.blocking_token.bytes());
                }
            }
            Some(Record::Stream { kind, text }) if self.console.is_some() && self.console_commands > 0 => {
                return self.show_in_console(if kind == '&' { "" } else { &text });
            }
            Some(Record::Event { class, fields }) => match &*class {
                // The session's own settings, and its way of speaking to the agent.
                "cmd-param-changed" if !self.has_prompted || fields["param"] == "remote exec-file" => return,
                "stopped" => return self.on_stop(line, fields["reason"].as_str().unwrap_or_default()),
                // With a second interpreter, gdb says this twice of each thread that it finds.
                "running" if !self.has_prompted && fields["thread-id"] != "all" => return,
                "thread-group-added" => {}
                _ => {
                    self.is_running |= class == "running";
                    if let Some(pid) = fields["pid"].as_str().filter(|_| fields["id"] == "i1") {
                        self.pauses = pause::Requests::listen(&self.target, pid.parse().unwrap_or_default());
                    }
                    if let Some(withheld) = self.withheld.as_mut().filter(|_| !self.has_prompted) {
                        return withheld.extend(line);
                    }
                }
            },
            _ => self.has_prompted |= line == PROMPT,
        }
        self.write(&line);
    }

    fn on_stop(&mut self, line: Vec<u8>, reason: &str) {
        (self.is_running, self.has_exited) = (false, reason.starts_with("exited"));
        self.last_stop = self.expected.and_then(|signal| records::as_stopped_by(&line, signal)).unwrap_or(line);
        if self.withheld.is_none() {
            let prompt = if self.has_prompted && !self.is_async { PROMPT } else { b"" };
            self.write(&[&self.last_stop, prompt].concat());
        }
    }

    fn show_in_console(&self, text: &str) {
        if self.console.is_some() {
            let shown = report::printable(&text.replace('\t', "    "));
            let _ = io::stdout().write_all(shown.as_bytes()).and_then(|()| io::stdout().flush());
        }
    }
}

/// A read cannot be cancelled, so it gets a thread that nobody waits for.
fn lines(input: impl Read + Send + 'static) -> mpsc::Receiver<String> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        let (mut input, mut line) = (BufReader::new(input), Vec::new());
        while let Ok(1..) = input.by_ref().take(MAX_COMMAND_BYTES).read_until(b'\n', &mut line)
            && sender.blocking_send(String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).into()).is_ok()
        {
            line.clear();
        }
    });
    receiver
}
