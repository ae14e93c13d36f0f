//! Notes what a debugger does to its target, and undoes it.

use std::collections::{HashMap, HashSet};
use std::fs::{File, OpenOptions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, MutexGuard};

use nix::sys::ptrace;
use nix::unistd::Pid;
use procfs::process::{MMPermissions, MemoryMaps};

use super::Parties;
use crate::seccomp::Call;
use crate::target::{self, Tracee};

/// `int3`
pub const BREAKPOINT: u8 = 0xcc;

/// The byte at an address, and the next few.
type Code = [u8; 8];

/// What gdb has done to the processes that it traces.
pub struct Journal {
    changes: Mutex<Changes>,
    /// A line for the [`Parties`] and one for each replaced byte, from which the guardian takes over.
    pub copy: File,
}

#[derive(Default)]
struct Changes {
    /// The bytes that breakpoints have replaced, by process and address. gdb's internal ones are among them.
    replaced: HashMap<i32, HashMap<u64, Code>>,
    /// The threads that were last resumed for one instruction.
    stepping: HashSet<i32>,
}

impl Journal {
    pub fn new() -> io::Result<Self> {
        Ok(Self { changes: Mutex::default(), copy: tempfile::tempfile()? })
    }

    /// For the guardian, from the `copy` of an agent that has died.
    pub(super) fn inherit(mut copy: File) -> (Self, Option<Parties>) {
        let text = copy.rewind().and_then(|()| io::read_to_string(&copy)).unwrap_or_default();
        let mut changes = Changes::default();
        for (pid, address, code) in text.lines().filter_map(|line| serde_json::from_str(line).ok()) {
            changes.replaced.entry(pid).or_default().insert(address, code);
        }
        (Self { changes: changes.into(), copy }, text.lines().find_map(|line| serde_json::from_str(line).ok()))
    }

    pub(super) fn record_parties(&self, parties: Parties) {
        let _ = (&self.copy).write_all(format!("{}\n", serde_json::json!(parties)).as_bytes());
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
            && let Some(original) = memory(pid).and_then(|memory| code_at(&memory, address))
            && original[0] != BREAKPOINT
            && self.changes().replaced.entry(pid).or_default().insert(address, original) != Some(original)
        {
            let _ = (&self.copy).write_all(format!("[{pid},{address},{original:?}]\n").as_bytes());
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
    pub(super) fn restore_threads(&self, pid: i32) {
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

/// Leaves in `replaced` the breakpoints that were really there.
fn restore_bytes(pid: i32, replaced: &mut HashMap<u64, Code>) -> Option<()> {
    let (memory, maps) = (memory(pid)?, target::parse_proc::<MemoryMaps>(format!("/proc/{pid}/maps")).ok()?);
    let code: Vec<_> = maps.iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE)).collect();
    replaced.retain(|&address, &mut original| {
        // The user may have stored the same byte in a variable.
        code.iter().any(|map| (map.address.0..map.address.1).contains(&address))
            && code_at(&memory, address).is_some_and(|now| is_breakpoint_in(original, now))
            && memory.write_all_at(&original[..1], address).is_ok()
    });
    Some(())
}

fn memory(pid: i32) -> Option<File> {
    OpenOptions::new().read(true).write(true).open(format!("/proc/{pid}/mem")).ok()
}

fn code_at(memory: &File, address: u64) -> Option<Code> {
    let mut code = Code::default();
    // The mapping may end within it.
    memory.read_at(&mut code, address).ok().filter(|&length| length > 0).map(|_| code)
}

/// After a `dlclose` or an `exec`, other code can be there that has this byte by nature.
fn is_breakpoint_in(original: Code, now: Code) -> bool {
    now[0] == BREAKPOINT && original.iter().zip(&now).all(|(old, new)| old == new || [old, new].contains(&&BREAKPOINT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inherited_journal_takes_a_breakpoint_out() {
        #[inline(never)]
        fn never_called() -> u32 {
            std::hint::black_box(0x50a4)
        }
        let (pid, address) = (std::process::id() as i32, never_called as *const () as u64);
        let (journal, memory) = (Journal::new().unwrap(), memory(pid).unwrap());
        let original = code_at(&memory, address);
        journal.record_write(pid, address, BREAKPOINT);
        memory.write_all_at(&[BREAKPOINT], address).unwrap();
        Journal::inherit(journal.copy).0.restore_code();
        assert_eq!(code_at(&memory, address), original);
    }

    #[test]
    fn a_breakpoint_is_told_from_other_code_that_has_its_byte() {
        let original = [0x55, 0x48, 0x89, 0xe5, BREAKPOINT, 0x83, 0xec, 0x10];
        assert!(is_breakpoint_in(original, [BREAKPOINT, BREAKPOINT, 0x89, 0xe5, 0x48, 0x83, 0xec, 0x10]));
        assert!(!is_breakpoint_in(original, original));
        assert!(!is_breakpoint_in(original, [BREAKPOINT, 0x01, 0xd0, 0x5d, 0xc3, 0x55, 0x48, 0x89]));
    }
}
