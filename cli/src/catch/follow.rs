//! Follows one agent from the request to its last message, and meanwhile carries the streams of a program we started.

use std::io::Write;

use debug_core::bundle::{Manifest, Reason};
use debug_core::protocol::link::Lost;
use debug_core::protocol::{Answer, Capture, CatchEvent, Channel, Ending, Input, Question, ToAgent, ToClient};
use debug_core::stacks::Report;
use debug_core::{Problem, Result};
use orchestrator::{Agent, Meter, Progress};

use super::Catcher;
use super::summary::Summary;
use crate::report;
use crate::session::{FrontEnd, RunningProgram, Source, until};
use crate::signals::Signals;
use crate::stacks::MAX_REPORT_BYTES;

/// A crashed program is held, and not restarted, while its debug files are fetched.
const DOWNLOAD_PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);

#[derive(Default)]
pub struct Outcome {
    pub problem: Option<Problem>,
    /// The agent vanished without its last message, as it does when the target ends.
    pub is_lost: bool,
    pub has_begun: bool,
    pub has_crashed: bool,
    pub has_timed_out: bool,
    /// Of the program whose status is ours.
    pub ending: Option<Ending>,
    /// What told the client to end.
    pub signal: Option<i32>,
}

pub struct Follower<'a, 'options> {
    catcher: &'a mut Catcher<'options>,
    agent: &'a mut Agent,
    target: &'a str,
    program: Option<&'a mut RunningProgram>,
    stacks: Vec<u8>,
    capture: Option<Box<Capture>>,
    /// Shown while a capture is under way, with the bytes that have come and those that are expected.
    meter: Option<(Box<dyn Meter>, u64, u64)>,
    outcome: Outcome,
}

impl<'a, 'options> Follower<'a, 'options> {
    pub fn new(
        catcher: &'a mut Catcher<'options>,
        agent: &'a mut Agent,
        target: &'a str,
        program: Option<&'a mut RunningProgram>,
    ) -> Self {
        Self {
            catcher,
            agent,
            target,
            program,
            stacks: Vec::new(),
            capture: None,
            meter: None,
            outcome: Outcome::default(),
        }
    }

    pub async fn run(mut self, signals: &mut Signals) -> Outcome {
        loop {
            let deadline = self.catcher.deadline.filter(|_| self.meter.is_none());
            let takes_input = self.catcher.passes_input && self.program.as_ref().is_some_and(|it| it.has_room());
            tokio::select! {
                signal = signals.ending() => return Outcome { signal: Some(signal), ..self.outcome },
                () = until(deadline) => return Outcome { has_timed_out: true, ..self.outcome },
                keys = self.catcher.terminal.keys(), if takes_input => {
                    self.catcher.passes_input = keys.is_some();
                    self.program.iter().for_each(|program| program.give(keys.clone().map_or(Input::End, Input::Data)));
                }
                output = RunningProgram::next_output(self.program.as_deref_mut()) => {
                    // A reader that has left is no reason to miss the crash.
                    output.inspect(|(channel, bytes)| drop(self.catcher.terminal.show(Source::Program, *channel, bytes)));
                }
                message = self.agent.receive() => match message {
                    Ok(ToClient::Done(result)) => return Outcome { problem: result.err(), ..self.outcome },
                    Ok(message) => match self.on_message(message).await {
                        Ok(()) => {}
                        Err(problem) => return Outcome { problem: Some(problem), has_begun: false, ..self.outcome },
                    },
                    Err(lost) => {
                        let is_lost = lost == Lost::Closed;
                        return Outcome { problem: Some(self.agent.explain(lost).await), is_lost, ..self.outcome };
                    }
                },
            }
        }
    }

    async fn on_message(&mut self, message: ToClient) -> Result<()> {
        match message {
            ToClient::Catch(event) => return self.on_event(event),
            ToClient::Output(Channel::Stdout, bytes) if self.stacks.len() < MAX_REPORT_BYTES => {
                self.stacks.extend(bytes)
            }
            ToClient::Note(text) => self.catcher.terminal.note(&text),
            ToClient::Ask(Question::File(wanted)) => {
                tokio::spawn(self.catcher.files.clone().serve_within(
                    DOWNLOAD_PATIENCE,
                    wanted,
                    self.agent.sender().clone(),
                ));
            }
            ToClient::Ask(Question::Receipt) => {
                // All is on our disk, so the target need not wait for the archive.
                self.agent.sender().send(&ToAgent::Answer(Answer::Yes));
                return self.save();
            }
            _ => return Err(self.garbled()),
        }
        Ok(())
    }

    fn on_event(&mut self, event: CatchEvent) -> Result<()> {
        match event {
            CatchEvent::Watching { processes } => {
                let count = if processes > 1 { format!("the {processes} processes of ") } else { String::new() };
                let hang = self.catcher.options.hang.map(humantime::format_duration);
                let or = hang.map(|hang| format!(", or {hang} without progress")).unwrap_or_default();
                report::note(&format!("watching {count}{} for a crash{or}", self.agent.description()));
            }
            CatchEvent::Ending(ending) => self.outcome.ending = Some(ending),
            CatchEvent::Begun => {
                self.outcome.has_begun = true;
                self.meter = Some((report::Stderr.begin("Capturing"), 0, 0));
            }
            CatchEvent::Expect(bytes) => self.meter.iter_mut().for_each(|it| it.2 = it.2.saturating_add(bytes)),
            CatchEvent::Piece(piece) => {
                let length = piece.range.end.saturating_sub(piece.range.start);
                let garbled = self.garbled();
                self.catcher.destination.as_mut().ok_or(garbled)?.add(piece)?;
                if let Some((meter, done, expected)) = &mut self.meter {
                    *done += length;
                    meter.set_bytes(*done, *expected.max(done));
                }
            }
            CatchEvent::Captured(capture) => self.capture = Some(capture),
        }
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        let stacks = Report::decode(&self.stacks, self.target);
        let parts = self.capture.take().zip(stacks).zip(self.catcher.destination.take());
        let ((capture, stacks), destination) = parts.ok_or_else(|| self.garbled())?;
        let Capture { crash, processes, entries } = *capture;
        let options = self.catcher.options;
        let reason = match crash {
            Some(_) => Reason::Crash,
            None if options.gpu => Reason::Crash,
            None if options.now => Reason::Now,
            None => Reason::Hang,
        };
        let summary =
            Summary::new(&stacks, &processes, reason, crash.as_ref(), self.catcher.kernel_fault.as_ref(), options.hang);
        let created = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
        let manifest = Manifest::new(created, self.target.into(), reason, processes);
        let written = destination.write(manifest, &summary, entries, &self.catcher.files);
        self.meter = None;

        // The report is worth having even if the bundle is lost.
        self.catcher.terminal.end_line();
        let _ = anstream::stdout().write_all(if options.json { summary.json } else { summary.text }.as_bytes());
        let (size, path) = (indicatif::HumanBytes(written?), options.output.display());
        report::note(&format!("wrote {path} ({size}); debug it with `gdbside open {path}`"));
        self.outcome.has_crashed = crash.is_some();
        // A program that we started has a status of its own to come, if only a child of it has crashed.
        self.outcome.ending =
            self.outcome.ending.or(crash.filter(|_| self.program.is_none()).map(|crash| crash.ending));
        Ok(())
    }

    fn garbled(&self) -> Problem {
        Problem::new(format!("the agent beside {} sent no readable capture", self.agent.description()))
            .hint("try again")
    }
}
