//! Traces whole processes, with all that they start, and holds their threads on request.
//!
//! A traced thread runs at full speed. It stops only for a signal, and when it starts or ends a thread or a program.
//! The tracing ends with the tracer's thread: the kernel then lets go of every tracee without stopping one.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::{Pid, gettid};

use crate::snapshot::{Look, restart_interrupted_call};
use crate::stacks::State;
use crate::target::{Tracee, threads};

/// How often a wait for tracees gives up, so that its caller can look at the time.
const TICK: Duration = Duration::from_millis(50);
/// A thread in uninterruptible sleep may never stop. One that can run is waited for much longer.
const STOP_PATIENCE: Duration = Duration::from_millis(500);
const RUNNABLE_PATIENCE: Duration = Duration::from_secs(10);
/// A process may start threads as fast as they are listed. The later ones are traced by birth.
const MAX_ROUNDS: usize = 100;

pub struct Tracer {
    /// Stops that came while others were awaited.
    unseen: VecDeque<Tracee>,
}

impl Tracer {
    pub fn run<T: Send>(work: impl FnOnce(&mut Self) -> T + Send) -> T {
        extern "C" fn interrupt(_: i32) {}
        let without_restart = SigAction::new(SigHandler::Handler(interrupt), SaFlags::empty(), SigSet::empty());
        // SAFETY: the handler does nothing, and nothing else in the agent uses this signal.
        unsafe { sigaction(Signal::SIGURG, &without_restart) }.expect("the signal can be handled");
        let trace = || {
            let (tid, (working, done)) = (gettid().as_raw(), mpsc::channel::<()>());
            std::thread::spawn(move || {
                while done.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                    // SAFETY: takes no pointer.
                    unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), tid, libc::SIGURG) };
                }
            });
            let mut tracer = Self { unseen: VecDeque::new() };
            let outcome = work(&mut tracer);
            // A signal that was reported to us is lost unless we pass it on.
            tracer.unseen.drain(..).for_each(release);
            drop(working);
            (outcome, tid)
        };
        let (outcome, tid) = std::thread::scope(|scope| scope.spawn(trace).join().expect("it does not panic"));
        // A join returns a moment before the kernel has let go of the tracees.
        while Look::at(std::process::id() as i32, tid).is_some() {
            std::thread::yield_now();
        }
        outcome
    }

    /// Starts to trace every thread of a process. None is stopped.
    pub fn adopt(&mut self, pid: i32) -> nix::Result<()> {
        let births = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
        let options = births | Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_TRACEEXIT;
        let is_out_of_reach =
            |tid| Look::at(pid, tid).is_some_and(|look| look.tracer != gettid().as_raw() && look.state != State::Dead);
        for _ in 0..MAX_ROUNDS {
            let mut is_complete = true;
            for tid in threads(pid) {
                match ptrace::seize(Pid::from_raw(tid), options) {
                    Ok(()) => is_complete = false,
                    Err(error) if is_out_of_reach(tid) => return Err(error),
                    Err(_) => {}
                }
            }
            if is_complete {
                break;
            }
        }
        Ok(())
    }

    /// The next thread to stop or end. `None` after a tick without one.
    pub fn next(&mut self) -> Option<Tracee> {
        self.unseen.pop_front().or_else(wait)
    }

    /// Stops these threads. One that has ended or cannot stop is left out.
    pub fn hold_threads(&mut self, pid: i32, tids: impl IntoIterator<Item = i32>) -> Vec<Tracee> {
        let mut awaited: HashSet<i32> =
            tids.into_iter().filter(|&tid| ptrace::interrupt(Pid::from_raw(tid)).is_ok()).collect();
        let (mut held, mut others) = (Vec::new(), VecDeque::new());
        // A wait for any thread has the kernel search them all, so thousands would take seconds.
        let mut stopped = Vec::from_iter(awaited.iter().copied().filter_map(Tracee::poll)).into_iter();
        let started = Instant::now();
        while !awaited.is_empty() && started.elapsed() < RUNNABLE_PATIENCE {
            match stopped.next().or_else(|| self.next()) {
                Some(tracee) if awaited.remove(&tracee.tid) && !tracee.has_ended() => held.push(tracee),
                Some(tracee) => others.push_back(tracee),
                None => awaited.retain(|&tid| match Look::at(pid, tid).map(|look| look.state) {
                    None | Some(State::Dead) => false,
                    Some(state) => state != State::Uninterruptible || started.elapsed() < STOP_PATIENCE,
                }),
            }
        }
        others.extend(stopped);
        others.append(&mut self.unseen);
        self.unseen = others;
        held
    }

    /// Stops a whole process. `stopped` is a thread of it that the caller holds already, and comes first.
    pub fn hold(&mut self, pid: i32, stopped: Option<Tracee>) -> Vec<Tracee> {
        let mut held = Vec::from_iter(stopped);
        let mut tried: HashSet<i32> = held.iter().map(|tracee| tracee.tid).collect();
        loop {
            let new: Vec<i32> = threads(pid).into_iter().filter(|&tid| tried.insert(tid)).collect();
            if new.is_empty() {
                return held;
            }
            held.extend(self.hold_threads(pid, new));
        }
    }

    /// Has `next` report these again.
    pub fn put_back(&mut self, tracees: impl IntoIterator<Item = Tracee>) {
        self.unseen.extend(tracees);
    }

    /// Does `work` on another thread, while the tracees that are not held run on. Those for which `must_wait` holds are
    /// kept for afterwards.
    pub fn serve_during<T: Send>(&mut self, must_wait: impl Fn(Tracee) -> bool, work: impl FnOnce() -> T + Send) -> T {
        std::thread::scope(|scope| {
            let (worker, mut waiting) = (scope.spawn(work), Vec::new());
            while !worker.is_finished() {
                match self.next() {
                    Some(tracee) if must_wait(tracee) => waiting.push(tracee),
                    Some(tracee) => release(tracee),
                    None => {}
                }
            }
            self.put_back(waiting);
            worker.join().expect("it does not panic")
        })
    }
}

fn wait() -> Option<Tracee> {
    let tracee = Tracee::wait_for_any();
    if matches!(tracee, Err(Errno::ECHILD)) {
        std::thread::sleep(TICK);
    }
    tracee.ok().flatten()
}

/// Call it on the tracer's thread.
pub fn registers(held: &[Tracee]) -> HashMap<i32, libc::user_regs_struct> {
    held.iter().filter_map(|tracee| Some((tracee.tid, ptrace::getregs(Pid::from_raw(tracee.tid)).ok()?))).collect()
}

/// Lets a thread go on as if it had never stopped. Even a signal that it ignores would make some calls fail.
pub fn release(tracee: Tracee) {
    if !tracee.has_ended() {
        restart_interrupted_call(Pid::from_raw(tracee.tid));
        tracee.pass_on();
    }
}
