//! Undoes what a debugger that died has left in the target: breakpoints, watchpoints and a stop.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::{MMPermissions, MemoryMaps, Status};

use crate::protocol::Start;
use crate::target::{self, Process, Tracee};

/// `int3`
const BREAKPOINT: u8 = 0xcc;

/// The bytes that gdb's breakpoints have replaced, by process and address. gdb's own internal ones are among them.
#[derive(Default)]
pub struct Journal(Mutex<HashMap<i32, HashMap<u64, u8>>>);

impl Journal {
    fn processes(&self) -> std::sync::MutexGuard<'_, HashMap<i32, HashMap<u64, u8>>> {
        self.0.lock().expect("no holder panics")
    }

    /// Call it before the debugger writes `byte`.
    pub fn record(&self, pid: i32, address: u64, byte: u8) {
        let mut processes = self.processes();
        let replaced = processes.entry(pid).or_default();
        match memory(pid).and_then(|memory| byte_at(&memory, address)) {
            Some(BREAKPOINT) if byte == BREAKPOINT => {}
            Some(original) if byte == BREAKPOINT => drop(replaced.insert(address, original)),
            // An entry stays until the detach: the write that takes a breakpoint out may never be made.
            _ => {}
        }
    }

    /// The debugger is letting go of this process in good order.
    pub fn forget(&self, pid: i32) {
        self.processes().remove(&pid);
    }

    /// Needs no tracing, so it can be done while a dying debugger still holds the threads.
    pub fn restore_code(&self) {
        for (&pid, replaced) in self.processes().iter() {
            let Some(memory) = memory(pid) else { continue };
            let Ok(maps) = target::parse_proc::<MemoryMaps>(format!("/proc/{pid}/maps")) else { continue };
            let code: Vec<_> = maps.iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE)).collect();
            for (&address, &original) in replaced {
                // The user may have stored the same byte in a variable.
                let is_code = code.iter().any(|map| (map.address.0..map.address.1).contains(&address));
                if is_code && byte_at(&memory, address) == Some(BREAKPOINT) {
                    let _ = memory.write_all_at(&[original], address);
                }
            }
        }
    }

    /// Clears the debug registers, and takes back the traps that are still on their way to a thread.
    pub fn restore_threads(&self, pid: i32) {
        const DEBUG_CONTROL: usize = std::mem::offset_of!(libc::user, u_debugreg) + 7 * size_of::<u64>();
        let replaced = self.processes().remove(&pid).unwrap_or_default();
        for tracee in target::threads(pid).into_iter().filter_map(|tid| Tracee::stop(tid).ok()) {
            let tid = Pid::from_raw(tracee.tid);
            let _ = ptrace::write_user(tid, DEBUG_CONTROL as _, 0);
            if tracee.signal() == Some(libc::SIGTRAP)
                && let Ok(mut registers) = ptrace::getregs(tid)
                && replaced.contains_key(&registers.rip.wrapping_sub(1))
            {
                registers.rip -= 1;
                let _ = ptrace::setregs(tid, registers);
            }
            tracee.detach(tracee.signal().filter(|&signal| signal != libc::SIGTRAP));
        }
    }
}

fn memory(pid: i32) -> Option<File> {
    OpenOptions::new().read(true).write(true).open(format!("/proc/{pid}/mem")).ok()
}

fn byte_at(memory: &File, address: u64) -> Option<u8> {
    let mut byte = [0];
    memory.read_exact_at(&mut byte, address).ok().map(|()| byte[0])
}

/// Ends a stop that the session left, when dropped. A process that someone else had stopped stays so.
pub struct Continued(Option<i32>);

impl Continued {
    pub fn on_drop(process: &Process, start: &Start) -> Self {
        let must_run = match start {
            Start::Attach => !is_stopping(process.pid),
            Start::Held { keep, .. } => *keep,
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
