//! Undoes what a debugger that died has left in the target: breakpoints, watchpoints and a stop.

use std::collections::{HashMap, HashSet};
use std::fs::{File, OpenOptions};
use std::io::{self, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, MutexGuard};

use nix::errno::Errno;
use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::{MMPermissions, MemoryMaps, Status};

use crate::agent::Client;
use crate::protocol::Start;
use crate::seccomp::Call;
use crate::target::{self, Process, Tracee};

/// `int3`
pub const BREAKPOINT: u8 = 0xcc;

/// What gdb has done to the processes that it traces.
pub struct Journal {
    changes: Mutex<Changes>,
    /// A line for each replaced byte, from which the guardian takes over.
    pub copy: File,
}

#[derive(Default)]
struct Changes {
    /// The bytes that breakpoints have replaced, by process and address. gdb's internal ones are among them.
    replaced: HashMap<i32, HashMap<u64, u8>>,
    /// The threads that were last resumed for one instruction.
    stepping: HashSet<i32>,
}

impl Journal {
    pub fn new() -> io::Result<Self> {
        Ok(Self { changes: Mutex::default(), copy: tempfile::tempfile()? })
    }

    /// For the guardian, from the `copy` of an agent that has died.
    pub fn inherit(mut copy: File) -> Self {
        let text = copy.rewind().and_then(|()| io::read_to_string(&copy)).unwrap_or_default();
        let mut changes = Changes::default();
        for (pid, address, byte) in text.lines().filter_map(|line| serde_json::from_str(line).ok()) {
            changes.replaced.entry(pid).or_default().insert(address, byte);
        }
        Self { changes: changes.into(), copy }
    }

    fn changes(&self) -> MutexGuard<'_, Changes> {
        self.changes.lock().expect("no holder panics")
    }

    /// For the guardian: all that it has to do about a held system call.
    pub fn follow(&self, call: &Call) {
        match call.number() {
            libc::SYS_pwrite64 => _ = self.record_call(call),
            libc::SYS_ptrace if call.argument(0) as u32 == libc::PTRACE_DETACH => self.forget(call.argument(1) as i32),
            _ => {}
        }
    }

    /// `call` is a `pwrite` of one byte.
    pub fn record_call(&self, call: &Call) -> Option<()> {
        // `/proc/PID/task/TID/mem`
        let file = std::fs::read_link(format!("/proc/{}/fd/{}", call.tid(), call.argument(0) as i32)).ok()?;
        let pid = file.ends_with("mem").then(|| file.iter().find_map(|part| part.to_str()?.parse().ok()))??;
        self.record_write(pid, call.argument(3), *call.read(1, &mut [0])?.first()?);
        Some(())
    }

    /// Call it before the debugger writes `byte`. An entry stays until the detach: a write may never be completed.
    pub fn record_write(&self, pid: i32, address: u64, byte: u8) {
        if byte == BREAKPOINT
            && let Some(original) = memory(pid).and_then(|memory| byte_at(&memory, address))
            && original != BREAKPOINT
            && self.changes().replaced.entry(pid).or_default().insert(address, original) != Some(original)
        {
            let _ = (&self.copy).write_all(format!("[{pid},{address},{original}]\n").as_bytes());
        }
    }

    pub fn record_resume(&self, tid: i32, is_step: bool) {
        let stepping = &mut self.changes().stepping;
        _ = if is_step { stepping.insert(tid) } else { stepping.remove(&tid) };
    }

    /// The debugger is letting go of this process. A signal may have kept it from taking every breakpoint out.
    pub fn forget(&self, pid: i32) {
        if let Some(mut replaced) = self.changes().replaced.remove(&pid) {
            restore_bytes(pid, &mut replaced);
        }
    }

    /// Takes the breakpoints out. It needs no tracing of our own.
    pub fn restore_code(&self) {
        self.changes().replaced.iter_mut().for_each(|(&pid, replaced)| _ = restore_bytes(pid, replaced));
    }

    /// Clears the debug registers and single steps, and moves each thread that had hit a breakpoint back onto it.
    fn restore_threads(&self, pid: i32) {
        const DEBUG_CONTROL: usize = std::mem::offset_of!(libc::user, u_debugreg) + 7 * size_of::<u64>();
        let Changes { mut replaced, stepping } = std::mem::take(&mut *self.changes());
        let breakpoints = replaced.remove(&pid).unwrap_or_default();
        for tracee in target::threads(pid).into_iter().filter_map(|tid| Tracee::stop(tid).ok()) {
            let tid = Pid::from_raw(tracee.tid);
            let _ = ptrace::write_user(tid, DEBUG_CONTROL as _, 0);
            // A step over an instruction of one byte ends at the same place as a trap.
            if let Ok(mut registers) = ptrace::getregs(tid)
                && breakpoints.contains_key(&registers.rip.wrapping_sub(1))
                && !stepping.contains(&tracee.tid)
            {
                registers.rip -= 1;
                let _ = ptrace::setregs(tid, registers);
            }
            tracee.detach(tracee.signal().filter(|&signal| signal != libc::SIGTRAP));
        }
    }
}

/// Sees to it that the end of a debugger, our child, leaves nothing in `target`, and then calls `on_end`.
pub fn oversee(
    client: &Arc<Client>,
    debugger: Pid,
    target: i32,
    journal: Arc<Journal>,
    on_end: impl FnOnce(ExitStatus) + Send + 'static,
) {
    let was_running = !is_stopping(target);
    std::thread::spawn(move || on_end(wait(debugger, target, was_running, &journal)));
    let client = client.clone();
    std::thread::spawn(move || {
        client.guardian().wait_until_killed();
        // There is no time to ask gdb, and its death is repaired at once.
        let _ = kill(debugger, Signal::SIGKILL);
    });
}

/// Waits for gdb's end, as its tracer. A tracer sees even a killed process stop on its way out, while that still holds
/// its own tracees: the breakpoints are gone before any thread is let loose.
fn wait(gdb: Pid, target: i32, was_running: bool, journal: &Journal) -> ExitStatus {
    let is_traced = ptrace::seize(gdb, ptrace::Options::PTRACE_O_TRACEEXIT).is_ok();
    let (mut held, mut _waker) = (Vec::new(), None);
    loop {
        let tracee = Tracee::wait(gdb.as_raw()).expect("gdb is our child");
        if tracee.event() == Some(libc::PTRACE_EVENT_EXIT) {
            journal.restore_code();
            held = threads_held_by(gdb, target);
            _waker = (was_running && !held.is_empty()).then(|| Waker::arm(target));
            // No thread may run on from the middle of an instruction, or in a single step.
            for &tid in &held {
                // SAFETY: takes no pointer.
                unsafe { libc::syscall(libc::SYS_tgkill, target, tid, libc::SIGSTOP) };
            }
        }
        if tracee.has_ended() {
            if !is_traced {
                journal.restore_code();
            }
            if !held.is_empty() || !is_traced {
                journal.restore_threads(target);
            }
            return ExitStatus::from_raw(tracee.status);
        }
        // A stopped gdb would keep the target stopped.
        match tracee.signal() {
            Some(libc::SIGSTOP | libc::SIGTSTP) => _ = ptrace::cont(gdb, None),
            // It was stopped before it could be seized.
            None if tracee.event() == Some(libc::PTRACE_EVENT_STOP) => _ = ptrace::cont(gdb, None),
            _ => tracee.resume(),
        }
    }
}

fn threads_held_by(debugger: Pid, pid: i32) -> Vec<i32> {
    let is_held = |tid: &i32| {
        let status = target::parse_proc::<Status>(format!("/proc/{pid}/task/{tid}/status"));
        status.is_ok_and(|status| status.tracerpid == debugger.as_raw())
    };
    target::threads(pid).into_iter().filter(is_held).collect()
}

/// Has the kernel send a process SIGCONT when this is dropped, or when we are killed before that.
///
/// A look at `/proc` could not replace it: a stopped thread that is let go shows as running until it has stopped again.
struct Waker {
    _pipe: [OwnedFd; 2],
}

impl Waker {
    fn arm(pid: i32) -> io::Result<Self> {
        const F_SETSIG: i32 = 10;
        let (reader, writer) = io::pipe()?;
        let ends = [OwnedFd::from(reader), writer.into()];
        // The end that is closed first raises the other's signal.
        for end in &ends {
            for (command, value) in [(libc::F_SETOWN, pid), (F_SETSIG, libc::SIGCONT), (libc::F_SETFL, libc::O_ASYNC)] {
                // SAFETY: these commands take no pointer.
                Errno::result(unsafe { libc::fcntl(end.as_raw_fd(), command, value) })?;
            }
        }
        Ok(Self { _pipe: ends })
    }
}

/// Leaves in `replaced` the breakpoints that were really there.
fn restore_bytes(pid: i32, replaced: &mut HashMap<u64, u8>) -> Option<()> {
    let (memory, maps) = (memory(pid)?, target::parse_proc::<MemoryMaps>(format!("/proc/{pid}/maps")).ok()?);
    let code: Vec<_> = maps.iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE)).collect();
    replaced.retain(|&address, &mut original| {
        // The user may have stored the same byte in a variable.
        code.iter().any(|map| (map.address.0..map.address.1).contains(&address))
            && byte_at(&memory, address) == Some(BREAKPOINT)
            && memory.write_all_at(&[original], address).is_ok()
    });
    Some(())
}

fn memory(pid: i32) -> Option<File> {
    OpenOptions::new().read(true).write(true).open(format!("/proc/{pid}/mem")).ok()
}

fn byte_at(memory: &File, address: u64) -> Option<u8> {
    let mut byte = [0];
    memory.read_exact_at(&mut byte, address).ok().map(|()| byte[0])
}

/// Ends a stop that the session left, when dropped. A process that someone else had stopped stays so.
#[derive(Default)]
pub struct Continued(Option<i32>);

impl Continued {
    pub fn in_any_case(pid: i32) -> Self {
        Self(Some(pid))
    }

    pub fn on_drop(process: &Process, start: &Start) -> Self {
        let must_run = match start {
            Start::Attach => !is_stopping(process.pid),
            Start::Held { keep, .. } => *keep,
            Start::Captured { .. } => false,
        };
        Self(must_run.then_some(process.pid))
    }
}

impl Drop for Continued {
    fn drop(&mut self) {
        // A program can see a SIGCONT, so it gets none without need.
        if let Some(pid) = self.0.filter(|&pid| is_stopping(pid)) {
            let _ = kill(Pid::from_raw(pid), Signal::SIGCONT);
        }
    }
}

fn is_stopping(pid: i32) -> bool {
    let thread_is_stopping = |tid: &i32| {
        target::parse_proc::<Status>(format!("/proc/{pid}/task/{tid}/status")).is_ok_and(|status| {
            status.state.starts_with('T') || (status.sigpnd | status.shdpnd) >> (libc::SIGSTOP - 1) & 1 == 1
        })
    };
    // A thread that has just taken the signal shows neither, but the first one is stopped by the end of the round.
    target::threads(pid).iter().chain([&pid]).any(thread_is_stopping)
}

#[cfg(test)]
mod tests {
    use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};

    use super::*;

    #[test]
    fn an_inherited_journal_takes_a_breakpoint_out() {
        #[inline(never)]
        fn never_called() -> u32 {
            std::hint::black_box(0x50a4)
        }
        let (pid, address) = (std::process::id() as i32, never_called as *const () as u64);
        let (journal, memory) = (Journal::new().unwrap(), memory(pid).unwrap());
        let original = byte_at(&memory, address);
        journal.record_write(pid, address, BREAKPOINT);
        memory.write_all_at(&[BREAKPOINT], address).unwrap();
        Journal::inherit(journal.copy).restore_code();
        assert_eq!(byte_at(&memory, address), original);
    }

    #[test]
    fn a_waker_ends_a_stop_whichever_end_is_closed_first() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let pid = Pid::from_raw(child.id() as i32);
        for is_reversed in [false, true] {
            let mut waker = Waker::arm(pid.as_raw()).unwrap();
            kill(pid, Signal::SIGSTOP).unwrap();
            assert_eq!(waitpid(pid, Some(WaitPidFlag::WUNTRACED)), Ok(WaitStatus::Stopped(pid, Signal::SIGSTOP)));
            waker._pipe.rotate_left(is_reversed.into());
            drop(waker);
            assert_eq!(waitpid(pid, Some(WaitPidFlag::WCONTINUED)), Ok(WaitStatus::Continued(pid)));
        }
        child.kill().and_then(|()| child.wait()).unwrap();
    }
}
