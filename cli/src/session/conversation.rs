//! One agent's part of a session, from the request to its last message.

use std::time::Duration;

use bytes::Bytes;
use debug_core::Problem;
use debug_core::protocol::{
    Answer, Candidate, Channel, Ending, INPUT_WINDOW, Input, Question, RunTo, SessionEvent, ToAgent, ToClient,
};
use orchestrator::Agent;
use tokio::time::Instant;

use super::front::Source;
use super::keys::{Destination, Router};
use super::program::RunningProgram;
use super::{Session, tracer, until};
use crate::report;
use crate::signals::{Signal, Signals};

/// The agent keeps the timeout once its debugger runs. This is for an agent that does not.
const TIMEOUT_GRACE: Duration = Duration::from_secs(8);

/// For an agent that lives but is stuck, as on a hung file system. Detaching from a GPU takes some seconds.
const END_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Outcome {
    pub problem: Option<Problem>,
    /// The agent vanished without its last message.
    pub is_lost: bool,
    /// A wish of the agent was granted, with the program still untouched.
    is_granted: bool,
    is_released: bool,
    pub has_started: bool,
    pub has_timed_out: bool,
    pub ending: Option<Ending>,
    /// The session ended because the program did.
    pub is_dying: bool,
    pub restart: Option<RunTo>,
    /// What told the client to end.
    pub signal: Option<i32>,
}

impl Outcome {
    pub fn starts_over(&self) -> bool {
        self.is_granted && self.signal.is_none() && !self.has_timed_out
    }
}

pub struct Conversation<'a, 'options> {
    session: &'a mut Session<'options>,
    agent: &'a mut Agent,
    program: Option<&'a mut RunningProgram>,
    router: Router,
    inputs_on_their_way: usize,
    /// Set once the end has been asked for.
    gives_up_at: Option<Instant>,
    outcome: Outcome,
}

impl<'a, 'options> Conversation<'a, 'options> {
    pub fn new(
        session: &'a mut Session<'options>,
        agent: &'a mut Agent,
        program: Option<&'a mut RunningProgram>,
    ) -> Self {
        let router = Router::new(&session.terminal.console(), program.is_some());
        Self { session, agent, program, router, inputs_on_their_way: 0, gives_up_at: None, outcome: Outcome::default() }
    }

    pub async fn run(mut self, signals: &mut Signals) -> Outcome {
        loop {
            let grace = if self.outcome.has_started { TIMEOUT_GRACE } else { Duration::ZERO };
            let deadline =
                self.session.deadline.filter(|_| self.gives_up_at.is_none()).map(|deadline| deadline + grace);
            // Input that went to a program which is then started over would be lost.
            let takes_keys = (self.outcome.is_released || self.outcome.has_started)
                && self.router.wants_keys(self.outcome.has_started)
                && self.inputs_on_their_way < INPUT_WINDOW
                && self.program.as_ref().is_none_or(|program| program.has_room());
            tokio::select! {
                biased;
                signal = signals.next() => self.on_signal(signal).await,
                () = until(deadline) => {
                    self.outcome.has_timed_out = true;
                    self.end();
                }
                () = until(self.gives_up_at) => return self.outcome,
                () = until(self.router.decides_at()) => {
                    self.session.terminal.hand_over();
                    let decided = self.router.decide();
                    self.deliver(decided);
                }
                keys = self.session.terminal.keys(), if takes_keys => {
                    let routed = self.router.route(keys);
                    self.deliver(routed);
                }
                // Before the agent's messages, since the program printed this before it stopped.
                output = RunningProgram::next_output(self.program.as_deref_mut()) => {
                    output.inspect(|(channel, bytes)| self.show(Source::Program, *channel, bytes));
                }
                message = self.agent.receive() => match message {
                    Ok(ToClient::Done(result)) => return Outcome { problem: result.err(), ..self.outcome },
                    Ok(message) => self.on_message(message, signals).await,
                    Err(lost) => {
                        return Outcome { problem: Some(self.agent.explain(lost).await), is_lost: true, ..self.outcome };
                    }
                },
            }
        }
    }

    fn send(&self, message: &ToAgent) {
        self.agent.sender().send(message);
    }

    fn answer(&self, is_yes: bool) {
        self.send(&ToAgent::Answer(if is_yes { Answer::Yes } else { Answer::Nothing }));
    }

    fn end(&mut self) {
        self.gives_up_at.get_or_insert(Instant::now() + END_PATIENCE);
        self.send(&ToAgent::End);
    }

    fn show(&mut self, source: Source, channel: Channel, bytes: &Bytes) {
        if self.session.terminal.show(source, channel, bytes).is_err() {
            self.outcome.signal.get_or_insert(libc::SIGPIPE);
            self.end();
        }
    }

    async fn on_signal(&mut self, signal: Signal) {
        match (signal, self.session.terminal.size()) {
            (Signal::Ending(number), _) => {
                // The agent lets go of the target without us too, so a second signal need not wait for it.
                if self.outcome.signal.replace(number).is_some() {
                    self.gives_up_at = Some(Instant::now());
                }
                self.end();
            }
            (Signal::Resized, Some(size)) => {
                self.send(&ToAgent::Resize(size));
                if let Some(program) = &self.program {
                    program.resize(size).await;
                }
            }
            (Signal::Resized, None) => {}
        }
    }

    fn deliver(&mut self, routed: Vec<(Destination, Input)>) {
        for (destination, input) in routed {
            match (destination, &mut self.program) {
                (Destination::Program, Some(program)) => program.give(input),
                // A Ctrl-C, with no debugger yet to take it.
                _ if !self.outcome.has_started => {
                    self.outcome.signal = Some(libc::SIGINT);
                    self.end();
                }
                _ => {
                    self.inputs_on_their_way += 1;
                    self.send(&ToAgent::Input(input));
                }
            }
        }
    }

    async fn on_message(&mut self, message: ToClient, signals: &mut Signals) {
        match message {
            ToClient::Output(channel, bytes) => self.show(Source::Debugger, channel, &bytes),
            ToClient::InputTaken => self.inputs_on_their_way = self.inputs_on_their_way.saturating_sub(1),
            ToClient::Note(text) => self.session.terminal.note(&text),
            ToClient::Ask(Question::File(wanted)) => {
                tokio::spawn(self.session.files.clone().serve(wanted, self.agent.sender().clone()));
            }
            ToClient::Ask(Question::Receipt) => self.answer(true),
            ToClient::Ask(Question::Process(candidates)) => {
                let deadline = self.session.deadline;
                let chosen = tokio::select! {
                    chosen = self.choose(&candidates) => chosen,
                    signal = signals.ending() => self.outcome.signal.replace(signal).and(None),
                    () = until(deadline) => None,
                };
                self.send(&ToAgent::Answer(chosen.map_or(Answer::Nothing, Answer::Process)));
            }
            ToClient::Ask(Question::Gpu(wish)) => {
                let is_untouched = !self.outcome.is_released && !self.outcome.has_started;
                self.outcome.is_granted = is_untouched && self.session.grants.grant(wish).await;
                self.answer(self.outcome.is_granted);
            }
            ToClient::Ask(Question::Confirm(question)) => {
                let agrees = self.session.terminal.can_ask() && self.confirm(&question, signals).await;
                if self.outcome.signal.is_some() {
                    self.end();
                }
                self.answer(agrees);
            }
            ToClient::Session(event) => self.on_event(event),
            message => tracing::debug!(?message, "not part of a session"),
        }
    }

    async fn confirm(&mut self, question: &str, signals: &mut Signals) -> bool {
        let (deadline, question) = (self.session.deadline, format!("{} [y/N] ", report::printable(question)));
        tokio::select! {
            answer = self.session.terminal.ask(&question) => ["y", "yes"].contains(&answer.to_lowercase().as_str()),
            signal = signals.ending() => {
                self.outcome.signal = Some(signal);
                false
            }
            () = until(deadline) => false,
        }
    }

    async fn choose(&mut self, candidates: &[Candidate]) -> Option<i32> {
        self.session.terminal.can_ask().then_some(())?;
        let line = |(index, candidate): (usize, &Candidate)| {
            let command: String = candidate.command.replace('\n', " ").chars().take(100).collect();
            format!("\n{:>4}) pid {:<7} {command}", index + 1, candidate.pid)
        };
        let list: String = candidates.iter().enumerate().map(line).collect();
        report::note(&format!("{} has several programs to debug:{list}", self.agent.description()));
        let answer = self.session.terminal.ask(&format!("Which one? [1-{}] ", candidates.len())).await;
        Some(candidates.get(answer.parse::<usize>().ok()?.checked_sub(1)?)?.pid)
    }

    fn on_event(&mut self, event: SessionEvent) {
        let outcome = &mut self.outcome;
        match event {
            SessionEvent::Released => {
                outcome.is_released = true;
                self.session.grants.announce();
                self.router.start_entrypoint(Instant::now());
            }
            SessionEvent::Started => {
                self.session.memory.forget_breakpoints();
                outcome.has_started = true;
                self.session.terminal.hand_over();
                self.on_event(SessionEvent::Running(false));
            }
            SessionEvent::Running(is_running) => {
                let released = self.router.set_running(is_running, Instant::now());
                self.deliver(released);
            }
            SessionEvent::File { name, offset, data } => {
                self.session.received.write(&name, offset, &data);
                // A large core may still be on its way after the end was asked for.
                self.gives_up_at = self.gives_up_at.map(|_| Instant::now() + END_PATIENCE);
            }
            SessionEvent::HiddenTracer { pid, started } => {
                if let Some(tracer) = tracer::on_this_machine(pid, started) {
                    report::note(&format!("on this machine, {tracer} is tracing it"));
                }
            }
            SessionEvent::TimedOut => outcome.has_timed_out = true,
            SessionEvent::Restart(run_to) => outcome.restart = Some(run_to),
            SessionEvent::Ended(ending) => outcome.ending = Some(ending),
            SessionEvent::Dying(ending) => (outcome.ending, outcome.is_dying) = (outcome.ending.or(Some(ending)), true),
            event => self.session.memory.learn(event),
        }
    }
}
