//! The client's side of a debugger session: it carries the terminal, serves files, and decides the exit status.
//!
//! gdb dies with a program that is PID 1, so what must outlast one start of the program is kept here.

mod conversation;
mod front;
mod gpu;
mod keys;
mod memory;
mod program;
mod received;
mod settings;
mod terminal;
mod tracer;
pub mod wire;

use std::sync::Arc;
use std::time::Duration;

use debug_core::Result;
use debug_core::protocol::{Console, Ending, Offload, RunTo, SessionRequest, Start, Task};
use orchestrator::{Agent, Instance, Launch, Runtime, Supplies, Toolkit};
use tokio::time::Instant;

use self::conversation::{Conversation, Outcome};
pub use self::front::{FrontEnd, Source};
use self::gpu::Grants;
use self::memory::Memory;
pub use self::program::RunningProgram;
use self::received::ReceivedFiles;
pub use self::terminal::Terminal;
use crate::files::Files;
use crate::options::SessionOptions;
use crate::signals::Signals;
use crate::{report, status};

type OnStart<'a> = dyn Fn(&Arc<dyn Instance>) + 'a;

pub struct Session<'a> {
    options: &'a SessionOptions,
    deadline: Option<Instant>,
    files: Arc<Files>,
    terminal: Box<dyn FrontEnd>,
    memory: Memory,
    received: ReceivedFiles,
    grants: Grants,
    pub offload: Option<Offload>,
    /// Whether `run` takes the debugger from the program's own container, and starts no sidecar.
    pub all_in_one: bool,
    /// Told of each program that `run` starts.
    pub on_start: Option<&'a OnStart<'a>>,
}

impl<'a> Session<'a> {
    /// The timeout counts from here.
    pub fn new(options: &'a SessionOptions) -> Self {
        let files = Files::new(&options.files);
        Self {
            options,
            deadline: options.timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            memory: Memory::new(options, &files.sources),
            files,
            terminal: Box::new(Terminal::new(options.batch)),
            received: ReceivedFiles::default(),
            grants: Grants::new(options),
            offload: None,
            all_in_one: false,
            on_start: None,
        }
    }

    /// Puts a tool, if there is one, in the terminal's place.
    pub fn driven_by(mut self, tool: Option<wire::SessionEnd>) -> Self {
        if let Some(tool) = tool {
            self.terminal = Box::new(tool);
        }
        self
    }

    /// For a session that is there only to ask about the GPU.
    pub fn only_on_the_gpu(mut self, listener: Box<dyn FrontEnd>) -> Self {
        (self.terminal, self.grants.request.is_required) = (listener, true);
        self
    }

    pub async fn attach(mut self, instance: &dyn Instance) -> Result<u8> {
        let mut supplies = self.options.supplies(instance.engine()).await?;
        self.grants.for_attach(instance.engine());
        let mut outcome = loop {
            let Some(agent) = self.in_time(instance.start_agent(&supplies)).await? else { return Ok(self.timed_out()) };
            let mut signals = self.terminal.signals()?;
            let outcome = self.converse(agent, Start::Attach, &mut signals, None).await;
            if !outcome.starts_over() {
                break outcome;
            }
            self.grants.apply(&mut supplies, None);
        };
        if outcome.is_lost && outcome.ending.is_none() {
            outcome.ending = instance.ending().await;
        }
        // gdb itself reports an end that it lives to see.
        if let Some(ending) = outcome.ending.filter(|_| outcome.is_lost || outcome.is_dying) {
            report::note(&describe(ending));
        }
        self.status(outcome, None)
    }

    /// The agent is our own child, so no engine is needed.
    pub async fn open(mut self, bundle: std::path::PathBuf, trusted: bool) -> Result<u8> {
        if self.options.toolkit.as_deref().is_some_and(|toolkit| toolkit != "gdb") {
            let problem = debug_core::Problem::new("a bundle is opened with this machine's gdb");
            return Err(problem.hint("leave `--toolkit` out, and put the gdb that you want first on the PATH"));
        }
        let agent = orchestrator::this_process().start_agent(&self.options.supplies(None).await?).await?;
        let mut signals = self.terminal.signals()?;
        let outcome = self.converse(agent, Start::Captured { bundle, trusted }, &mut signals, None).await;
        self.status(outcome, None)
    }

    pub async fn run(mut self, runtime: &dyn Runtime, mut launch: Launch) -> Result<u8> {
        let mut supplies = match self.all_in_one {
            true => self.options.supplies_with(Toolkit::InProgram)?,
            false => self.options.supplies(runtime.engine()).await?,
        };
        self.grants.for_run(runtime.engine(), &launch, self.offload);
        self.grants.request.toolkit_is_chosen |= self.all_in_one;
        let mut signals = self.terminal.signals()?;
        // A tool sets its breakpoints first, and runs the program itself.
        let is_driven = matches!(self.terminal.console(), Console::Mi(_));
        let mut run_to = if is_driven { RunTo::FirstInstruction } else { self.memory.first_stop() };
        let asked_for = launch.options.clone();
        loop {
            launch.terminal = self.terminal.size();
            let starting = tokio::select! {
                starting = self.in_time(start(runtime, &launch, &supplies)) => starting,
                signal = signals.ending() => return Ok(status::killed_by(signal)),
            };
            if starting.as_ref().is_err_and(|problem| self.grants.withdraw_devices(problem, &mut launch, &asked_for)) {
                continue;
            }
            let Some((mut program, agent)) = starting? else { return Ok(self.timed_out()) };
            self.on_start.inspect(|tell| tell(&program.instance));
            let start = Start::Held { command: program.command.clone(), run_to, keep: launch.keep };
            let mut outcome = self.converse(agent, start, &mut signals, Some(&mut program)).await;
            if outcome.starts_over() {
                program.remove().await?;
                self.grants.apply(&mut supplies, Some(&mut launch));
                continue;
            }
            if outcome.ending.is_none() && (outcome.is_lost || !outcome.has_started) && outcome.signal.is_none() {
                outcome.ending = program.instance.ending().await;
            }
            program.finish(&mut *self.terminal, launch.keep && outcome.restart.is_none(), outcome.ending).await?;

            let has_died = outcome.is_lost || outcome.is_dying || !outcome.has_started;
            if let Some(ending) = outcome.ending.filter(|_| has_died) {
                let before = if outcome.has_started { "" } else { " before a program to debug was started" };
                report::note(&format!("{}{before}", describe(ending)));
                if outcome.has_started && !launch.keep && self.offer_fresh_start(&mut signals).await {
                    outcome.restart = Some(self.memory.first_stop());
                }
            }
            match outcome.restart.filter(|_| outcome.signal.is_none() && !outcome.has_timed_out) {
                Some(next) => run_to = next,
                None => {
                    let ending = outcome.ending;
                    return self.status(outcome, ending);
                }
            }
            report::note("starting the program afresh");
        }
    }

    /// `None` if the timeout comes first.
    async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
        tokio::select! {
            result = work => result.map(Some),
            () = until(self.deadline) => Ok(None),
        }
    }

    async fn converse(
        &mut self,
        mut agent: Agent,
        start: Start,
        signals: &mut Signals,
        program: Option<&mut RunningProgram>,
    ) -> Outcome {
        let console = self.terminal.console();
        let mut commands = self.memory.commands();
        let settings = settings::collect(&console, self.memory.history(), &mut commands);
        agent.request(Task::Session(SessionRequest {
            start,
            process: self.grants.process.map(|pid| pid.to_string()).or_else(|| self.options.process.clone()),
            gpu: self.grants.request.clone(),
            toolkit: agent.toolkit().clone(),
            breakpoints: self.memory.breakpoints(),
            commands,
            settings,
            console,
            prefer_client_sources: !self.options.files.sources.is_empty(),
            client_has_debug_files: self.files.has_debug_files(),
            timeout: self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())),
            max_pause: self.options.max_pause.map_or(agent.pause_budget(), |budget| budget.0),
        }));
        let outcome = Conversation::new(self, &mut agent, program).run(signals).await;
        self.terminal.restore();
        drop(agent);
        outcome
    }

    async fn offer_fresh_start(&mut self, signals: &mut Signals) -> bool {
        if !matches!(self.terminal.console(), Console::Terminal { .. }) {
            return false;
        }
        tokio::select! {
            answer = self.terminal.ask("Run it again, with the same breakpoints? [y/N] ") => {
                ["y", "yes", "r", "run"].contains(&answer.to_lowercase().as_str())
            }
            _ = signals.ending() => false,
            () = until(self.deadline) => false,
        }
    }

    fn timed_out(&self) -> u8 {
        let timeout = humantime::format_duration(self.options.timeout.unwrap_or(Duration::ZERO));
        report::note(&format!("timed out after {timeout}"));
        status::TIMED_OUT
    }

    /// `own_ending` is that of a program whose status is ours.
    fn status(mut self, outcome: Outcome, own_ending: Option<Ending>) -> Result<u8> {
        if let Some(ending) = outcome.ending {
            self.terminal.program_ended(ending);
        }
        self.memory.save_history();
        self.received.finish()?;
        if let Some(signal) = outcome.signal {
            return Ok(status::killed_by(signal));
        }
        // An agent vanishes with the program, and that is no failure.
        if let Some(problem) = outcome.problem.filter(|_| !outcome.is_lost || outcome.ending.is_none()) {
            return Err(problem);
        }
        if outcome.has_timed_out {
            let is_the_timeout = self.deadline.is_some_and(|deadline| deadline <= Instant::now());
            return Ok(if is_the_timeout { self.timed_out() } else { status::TIMED_OUT });
        }
        let never_bound = self.options.batch && !self.options.breakpoints.is_empty() && !self.memory.has_bound;
        if never_bound {
            report::note("no breakpoint was ever found");
        }
        Ok(match own_ending.map(Ending::status) {
            Some(status @ 1..) => status,
            _ if never_bound || (self.options.batch && self.memory.has_failed) => status::FAILED,
            _ => status::SUCCESS,
        })
    }
}

pub async fn start(runtime: &dyn Runtime, launch: &Launch, supplies: &Supplies) -> Result<(RunningProgram, Agent)> {
    let program = RunningProgram::new(runtime.start_held(launch, supplies).await?);
    match program.instance.start_agent(supplies).await {
        Ok(agent) => Ok((program, agent)),
        Err(problem) => program.remove().await.and(Err(problem)),
    }
}

pub async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

pub fn describe(ending: Ending) -> String {
    match ending {
        Ending::Exited(status) => format!("the program exited with status {status}"),
        Ending::Signalled(number) => match nix::sys::signal::Signal::try_from(i32::from(number)) {
            Ok(signal) => format!("the program was killed by {signal}"),
            Err(_) => format!("the program was killed by signal {number}"),
        },
    }
}
