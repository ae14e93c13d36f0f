//! Runs a session from the debugger's start to its end, and ends it early when time is up or the client is gone.

use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::Session;
use super::files::Files;
use super::gdb::{Debugger, Gate};
use super::pause::PauseClock;
use super::rescue::Continued;
use crate::protocol::{Console, SessionEvent};
use crate::{Problem, Result};

/// After a timeout, a batch still gets to show the stacks that it was asked for.
const LATE_COMMANDS: Duration = Duration::from_secs(5);
/// gdb heeds no command while it waits for a pager, a question or a slow command.
const RESUME_PATIENCE: Duration = Duration::from_secs(1);
/// A gdb that does not answer gets this once, and then the next, so its target runs again within two seconds.
const ANSWER_PATIENCE: Duration = Duration::from_millis(800);
const QUIT_PATIENCE: Duration = Duration::from_secs(1);
const CUDA_RETRY: Duration = Duration::from_millis(400);
/// Attaching to a program with many kernels takes this long. Giving up is likely to kill the program.
const GPU_PATIENCE: Duration = Duration::from_secs(25);

/// What the other threads tell the supervisor.
pub enum Happening {
    Attached,
    Running(bool),
    /// A tool wants the program stopped.
    Interrupt,
    /// The session must end now.
    Finish,
    Exited(ExitStatus),
}

pub fn supervise(session: &Arc<Session>, continued: Continued) -> Result<()> {
    let files = Files::prefetched(session);
    if session.client.is_finishing() {
        return Ok(());
    }
    let (happenings, inbox) = mpsc::channel();
    let debugger = Debugger::start(session, files, happenings.clone())?;
    session.client.when_finishing(move || drop(happenings.send(Happening::Finish)));
    let mut supervisor = Supervisor {
        session,
        debugger,
        inbox,
        clock: PauseClock::paused_at(Instant::now(), session.request.max_pause)
            .under_probe(session.site.limits.pause.map(|limit| limit.recovery)),
        deadline: session.deadline,
        is_late: false,
        is_resuming: false,
        has_attached: false,
        is_running: false,
    };
    let exit = supervisor.watch();
    if exit.is_none() {
        supervisor.shut_down();
    }
    drop(continued);
    supervisor.debugger.send_remains();
    match exit {
        Some(status) if status.code().is_none() => Err(Problem::new(format!("gdb died ({status})"))
            .hint("its breakpoints were taken out of the target; try again, or use another gdb with `--toolkit`")),
        Some(_) if !supervisor.has_attached && session.captured.is_some() => {
            Err(Problem::new(format!("gdb could not read {}", session.site.description))
                .hint("its own message is above"))
        }
        Some(_) if !supervisor.has_attached => {
            Err(Problem::new(format!("gdb could not attach to {} in {}", session.process, session.site.description))
                .hint("its own message is above; gdbside needs gdb 12 or newer"))
        }
        _ => Ok(()),
    }
}

struct Supervisor<'a> {
    session: &'a Session,
    debugger: Debugger,
    inbox: Receiver<Happening>,
    clock: PauseClock,
    deadline: Option<Instant>,
    /// The timeout has passed.
    is_late: bool,
    /// The pause budget is spent, and gdb has been told to resume.
    is_resuming: bool,
    has_attached: bool,
    is_running: bool,
}

impl Supervisor<'_> {
    fn next(&self, deadline: Option<Instant>) -> Option<Happening> {
        let patience = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        match self.inbox.recv_timeout(patience) {
            Ok(happening) => Some(happening),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => unreachable!("the debugger keeps a sender"),
        }
    }

    /// Returns once the debugger has exited by itself, or with `None` when it has to be made to.
    fn watch(&mut self) -> Option<ExitStatus> {
        let mut resume_by = None;
        loop {
            let pause_ends = resume_by.or(self.clock.deadline());
            match self.next([self.deadline, pause_ends].into_iter().flatten().min()) {
                Some(Happening::Exited(status)) => return Some(status),
                Some(Happening::Finish) => return None,
                Some(Happening::Interrupt) => self.interrupt(),
                Some(Happening::Attached) => {
                    self.has_attached = true;
                    self.announce_budget();
                }
                Some(Happening::Running(is_running)) => {
                    self.is_running = is_running;
                    self.clock.set_paused(Instant::now(), !is_running);
                    if is_running && std::mem::take(&mut self.is_resuming) {
                        resume_by = None;
                        self.clock.forgive(Instant::now());
                    }
                    if is_running && self.is_late {
                        self.interrupt();
                    }
                }
                None if self.deadline.is_some_and(|deadline| deadline <= Instant::now()) => self.time_out()?,
                None => {
                    self.end_pause()?;
                    resume_by = Some(Instant::now() + RESUME_PATIENCE);
                }
            }
        }
    }

    fn interrupt(&self) {
        if self.has_attached || !self.session.debugs_cuda() {
            self.debugger.interrupt();
        }
    }

    fn is_batch(&self) -> bool {
        self.session.request.console == Console::Batch
    }

    fn announce_budget(&self) {
        if let Some(budget) = self.session.request.max_pause.filter(|_| !self.is_batch()) {
            let seconds = budget.as_secs_f32();
            self.session.client.note(format!("the program is resumed after {seconds} s of pause (--max-pause)"));
        }
    }

    /// `None` ends the session.
    fn time_out(&mut self) -> Option<()> {
        if std::mem::replace(&mut self.is_late, true) {
            return None;
        }
        self.session.client.event(SessionEvent::TimedOut);
        self.is_batch().then(|| {
            self.deadline = Some(Instant::now() + LATE_COMMANDS);
            self.debugger.set_gate(Gate::StacksOnly);
            self.interrupt();
        })
    }

    /// `None` ends the session.
    fn end_pause(&mut self) -> Option<()> {
        let client = &self.session.client;
        if self.is_batch() || std::mem::replace(&mut self.is_resuming, true) {
            client.note("the pause has reached --max-pause, so the session ends and the program runs on");
            client.event(SessionEvent::TimedOut);
            return None;
        }
        client.note(
            "the pause has reached --max-pause: the program runs on, with the breakpoints disabled; \
             `interrupt` stops it, and `enable` brings them back",
        );
        self.debugger.resume_without_breakpoints();
        Some(())
    }

    /// A SIGTERM would cut cuda-gdb's detach short, so it is stopped and asked until it has gone. False if it will not.
    ///
    /// An attach that is under way is left alone: the gate quits after it.
    fn see_cuda_out(&mut self) -> bool {
        let deadline = Instant::now() + GPU_PATIENCE;
        while Instant::now() < deadline {
            // The user's own detach runs the program, and no stop follows.
            let is_traced = self.session.process.status().is_ok_and(|status| status.tracerpid != 0);
            if self.has_attached && !(self.is_running && is_traced) {
                self.debugger.ask_to_quit();
            } else if self.has_attached {
                self.debugger.interrupt();
            }
            let (next_try, was_running) = (Some(Instant::now() + CUDA_RETRY), self.is_running);
            while !was_running || self.is_running {
                match self.next(next_try) {
                    Some(Happening::Exited(_)) => return true,
                    Some(Happening::Attached) => self.has_attached = true,
                    Some(Happening::Running(is_running)) => self.is_running = is_running,
                    Some(_) => {}
                    None => break,
                }
            }
        }
        false
    }

    fn shut_down(&mut self) {
        self.session.client.finish();
        self.debugger.set_gate(Gate::Quit);
        if self.session.debugs_cuda() && self.see_cuda_out() || self.ask_out() == Answer::Exited {
            return;
        }
        self.debugger.terminate();
        // Only gdb-oneapi itself can take its breakpoints out of a kernel. cuda-gdb has had its time.
        let debugs_intel = self.session.gpu.is_some() && !self.session.debugs_cuda();
        while self.answer(if debugs_intel { GPU_PATIENCE } else { QUIT_PATIENCE }, |_| false) != Answer::Exited {
            self.debugger.kill();
        }
    }

    /// Has gdb stop the program and exit, for as long as it answers.
    fn ask_out(&self) -> Answer {
        // A function that the user has called must be unwound before the detach, which only a stop does.
        let stop = || match self.debugger.interrupt() {
            true => self.answer(ANSWER_PATIENCE, |happening| matches!(happening, Happening::Running(false))),
            false => Answer::Stopped,
        };
        let answer = stop();
        // A GPU's debugger may have to run the program to detach.
        if self.session.gpu.is_some() {
            return answer;
        }
        self.debugger.forbid_resuming();
        answer.then(stop).then(|| {
            // gdb reports the stop before it unwinds, and a SIGTERM would cut that short. A command waits its turn.
            self.debugger.exit_when_idle();
            self.answer(ANSWER_PATIENCE, |_| false)
        })
    }

    fn answer(&self, patience: Duration, is_stop: impl Fn(&Happening) -> bool) -> Answer {
        let deadline = Some(Instant::now() + patience);
        loop {
            match self.next(deadline) {
                None => return Answer::None,
                Some(Happening::Exited(_)) => return Answer::Exited,
                Some(happening) if is_stop(&happening) => return Answer::Stopped,
                Some(_) => {}
            }
        }
    }
}

#[derive(PartialEq, Eq)]
enum Answer {
    Stopped,
    Exited,
    None,
}

impl Answer {
    fn then(self, next: impl FnOnce() -> Self) -> Self {
        if self == Self::Stopped { next() } else { self }
    }
}
