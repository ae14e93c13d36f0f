//! The client's side of `catch`: it stores what the agent sends, writes the bundle and decides the exit status.

mod destination;
mod follow;
mod gpu;
mod summary;

use std::io::IsTerminal;
use std::sync::Arc;

use debug_core::Result;
use debug_core::protocol::{CatchRequest, Input, Task, Trigger};
use debug_core::toolkit::AgentPayload;
use orchestrator::{Agent, Instance, Launch, Runtime, Supplies};
use tokio::time::Instant;

use self::destination::Destination;
use self::follow::{Follower, Outcome};
use crate::commands::CatchOptions;
use crate::files::Files;
use crate::session::{self, Terminal};
use crate::signals::Signals;
use crate::{report, status};

pub struct Catcher<'a> {
    options: &'a CatchOptions,
    deadline: Option<Instant>,
    files: Arc<Files>,
    supplies: Supplies,
    /// Taken when the bundle is written.
    destination: Option<Destination>,
    terminal: Terminal,
    /// Whether our stdin is still being passed to the program.
    passes_input: bool,
    kernel_fault: Option<gpu::KernelFault>,
}

impl<'a> Catcher<'a> {
    /// Fails at once if the bundle could not be written, and not after a night of waiting.
    pub fn new(options: &'a CatchOptions) -> Result<Self> {
        let mut terminal = Terminal::new(true);
        terminal.keeps_stdout = options.json;
        Ok(Self {
            options,
            deadline: options.timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            files: Files::new(&options.files),
            supplies: Supplies { agent: Arc::new(AgentPayload::new()?), toolkit: None, privileged: options.privileged },
            destination: Some(Destination::new(&options.output)?),
            terminal,
            passes_input: false,
            kernel_fault: None,
        })
    }

    pub async fn watch(mut self, instance: &dyn Instance) -> Result<u8> {
        let mut agent = instance.start_agent(&self.supplies).await?;
        let mut signals = Signals::new()?;
        self.request(&agent, self.trigger(), None);
        let mut outcome = Follower::new(&mut self, &mut agent, instance.name(), None).run(&mut signals).await;
        drop(agent);
        if outcome.is_lost && outcome.ending.is_none() {
            outcome.ending = instance.ending().await;
        }
        self.status(outcome)
    }

    pub async fn run(mut self, runtime: &dyn Runtime, launch: &Launch, is_interactive: bool) -> Result<u8> {
        let mut signals = Signals::new()?;
        let (mut program, mut agent) = tokio::select! {
            started = session::start(runtime, launch, &self.supplies) => started?,
            signal = signals.ending() => return Ok(status::killed_by(signal)),
        };
        // Reading the terminal would stop a job in the background.
        self.passes_input = is_interactive || !std::io::stdin().is_terminal();
        if !self.passes_input {
            program.give(Input::End);
        }
        self.request(&agent, self.trigger(), Some(launch.keep));
        let instance = program.instance.clone();
        let mut outcome =
            Follower::new(&mut self, &mut agent, instance.name(), Some(&mut program)).run(&mut signals).await;
        if outcome.ending.is_none() && (outcome.is_lost || outcome.has_crashed) && outcome.signal.is_none() {
            outcome.ending = instance.ending().await;
        }
        drop(agent);
        program.finish(&mut self.terminal, launch.keep, outcome.ending).await?;
        self.status(outcome)
    }

    fn trigger(&self) -> Trigger {
        if self.options.now { Trigger::Now } else { Trigger::Failure { hang: self.options.hang } }
    }

    fn request(&self, agent: &Agent, trigger: Trigger, keeps_held: Option<bool>) {
        agent.request(Task::Catch(CatchRequest {
            trigger,
            process: self.options.process.clone(),
            keeps_held,
            client_has_debug_files: self.files.has_debug_files(),
            max_pause: self.options.max_pause.map_or(agent.pause_budget(), |budget| budget.0),
        }));
    }

    fn status(&self, outcome: Outcome) -> Result<u8> {
        let is_written = self.destination.is_none();
        if let Some(signal) = outcome.signal {
            return Ok(status::killed_by(signal));
        }
        // An agent vanishes with the program, and that is no failure unless it takes a capture with it.
        let is_explained = outcome.is_lost && outcome.ending.is_some() && (is_written || !outcome.has_begun);
        if let Some(problem) = outcome.problem.filter(|_| !is_explained) {
            return Err(if outcome.has_begun && !is_written {
                problem.during("no bundle was written")
            } else {
                problem
            });
        }
        match outcome.ending {
            _ if is_written && !outcome.has_crashed => {
                Ok(if self.options.now { status::SUCCESS } else { status::TIMED_OUT })
            }
            Some(ending) => {
                if !is_written {
                    report::note(&format!("{}; no bundle was written", session::describe(ending)));
                }
                Ok(ending.status())
            }
            None if outcome.has_timed_out => {
                let timeout = humantime::format_duration(self.options.timeout.unwrap_or_default());
                report::note(&format!("timed out after {timeout}"));
                Ok(status::TIMED_OUT)
            }
            None => {
                Err(debug_core::Problem::new("the agent was stopped").hint("the target runs on; start the watch again"))
            }
        }
    }
}
