//! Signals that can be a crash: whether one will kill its process, and which earlier one began the failure.

use std::collections::{HashMap, VecDeque};

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGQUIT, SIGSEGV, SIGSYS, SIGTRAP, SIGXCPU, SIGXFSZ, siginfo_t};
use nix::sys::ptrace;
use nix::unistd::Pid;
use procfs::process::Status;

use crate::protocol::HeldSignal;
use crate::snapshot::Snapshot;
use crate::target::{Tracee, own_pid, parse_proc};

const FAULTS: [i32; 7] = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP];
/// The kernel would dump a core for these too. A handler for one is an orderly end.
const DEMANDS: [i32; 3] = [SIGQUIT, SIGXCPU, SIGXFSZ];
/// A crash handler may fault many times as it probes memory.
const REMEMBERED: usize = 64;
pub const SIGINFO_BYTES: usize = size_of::<siginfo_t>();

pub fn is_crash(signal: i32) -> bool {
    FAULTS.contains(&signal) || DEMANDS.contains(&signal)
}

/// A signal, as it reached a thread.
#[derive(Clone)]
pub struct Fault {
    pub tid: i32,
    pub signal: i32,
    pub code: i32,
    pub counter: u64,
    pub stack_pointer: u64,
    pub info: [u8; SIGINFO_BYTES],
}

impl Fault {
    /// The signal that a stopped thread is about to receive.
    pub fn arriving(tid: i32) -> Option<Self> {
        let info = ptrace::getsiginfo(Pid::from_raw(tid)).ok()?;
        // SAFETY: the kernel has filled every byte.
        let bytes = unsafe { std::mem::transmute::<siginfo_t, [u8; SIGINFO_BYTES]>(info) };
        Some(Self { code: info.si_code, info: bytes, ..Self::unannounced(tid, info.si_signo)? })
    }

    /// A signal that killed a thread without its tracer's being asked, as a seccomp filter's does.
    pub fn unannounced(tid: i32, signal: i32) -> Option<Self> {
        let registers = ptrace::getregs(Pid::from_raw(tid)).ok()?;
        Some(Self::reported(&HeldSignal { tid, signal, code: libc::SI_KERNEL, field: 0 }, &registers))
    }

    pub fn reported(&HeldSignal { tid, signal, code, field }: &HeldSignal, registers: &libc::user_regs_struct) -> Self {
        let mut info = [0; SIGINFO_BYTES];
        info[16..24].copy_from_slice(&field.to_le_bytes());
        info[..4].copy_from_slice(&signal.to_le_bytes());
        info[8..12].copy_from_slice(&code.to_le_bytes());
        Self { tid, signal, code, counter: registers.rip, stack_pointer: registers.rsp, info }
    }

    /// Whether the thread's own instruction raised it. Such a signal cannot be blocked or ignored.
    pub fn is_forced(&self) -> bool {
        self.code > 0 && self.signal != SIGABRT && FAULTS.contains(&self.signal)
    }

    fn first_field(&self) -> u64 {
        u64::from_le_bytes(*self.info[16..].first_chunk().expect("it is longer"))
    }

    pub fn address(&self) -> Option<u64> {
        (self.is_forced() && self.code != libc::SI_KERNEL).then(|| self.first_field())
    }

    /// The pid that sent it, which is 0 outside the receiver's namespace.
    pub fn sender(&self) -> Option<i32> {
        matches!(self.code, libc::SI_USER | libc::SI_TKILL | libc::SI_QUEUE).then(|| self.first_field() as i32)
    }
}

/// What a process does with signals.
pub struct Disposition {
    pub pid: i32,
    /// As it knows itself.
    pub own_pid: i32,
    handled_or_ignored: u64,
}

impl Disposition {
    pub fn of_thread(tid: i32) -> Option<Self> {
        let status: Status = parse_proc(format!("/proc/{tid}/status")).ok()?;
        Some(Self { pid: status.tgid, own_pid: own_pid(&status), handled_or_ignored: status.sigcgt | status.sigign })
    }

    pub fn takes_care_of(&self, fault: &Fault) -> bool {
        self.handled_or_ignored >> (fault.signal - 1) & 1 == 1
    }

    /// The kernel has by now reset the action of a forced signal that was blocked or ignored. It drops any other that
    /// a PID 1 has no handler for.
    pub fn dies_of(&self, fault: &Fault) -> bool {
        !self.takes_care_of(fault) && (self.own_pid != 1 || fault.is_forced())
    }

    /// Passes on a signal that kills. A PID 1 survives even that while it is traced, so it is set to do the same again
    /// untraced.
    pub fn let_die(&self, tracee: Tracee, fault: &Fault) {
        let tid = Pid::from_raw(tracee.tid);
        if self.own_pid == 1
            && let Ok(mut registers) = ptrace::getregs(tid)
        {
            registers.rip -= match (fault.signal, fault.code) {
                (SIGTRAP, libc::SI_KERNEL) => 1, // `int3`
                (SIGSYS, _) => 2,                // `syscall`
                _ => 0,
            };
            let _ = ptrace::setregs(tid, registers);
        }
        tracee.detach(Some(fault.signal));
    }
}

/// The faults that each thread has lived through so far, oldest first.
#[derive(Default)]
pub struct Survived(HashMap<i32, VecDeque<Fault>>);

impl Survived {
    pub fn record(&mut self, fault: Fault) {
        if !FAULTS.contains(&fault.signal) {
            return;
        }
        let faults = self.0.entry(fault.tid).or_default();
        // A signal that a handler raised arrives at the same place once the handler returns, and is not the beginning.
        let place = |fault: &Fault| (fault.counter, fault.stack_pointer);
        if faults.back().is_some_and(|last| place(last) == place(&fault) && last.is_forced() && !fault.is_forced()) {
            return;
        }
        faults.retain(|earlier| place(earlier) != place(&fault));
        faults.push_back(fault);
        faults.drain(..faults.len().saturating_sub(REMEMBERED));
    }

    pub fn forget(&mut self, tid: i32) {
        self.0.remove(&tid);
    }

    pub fn has_any(&self, tids: &[i32]) -> bool {
        tids.iter().any(|tid| self.0.contains_key(tid))
    }

    /// The outermost fault that a thread is still at, or whose handler it is still in. A JVM leaves each of its
    /// handlers, so its faults begin nothing.
    pub fn unfinished(&self, snapshot: &Snapshot, tid: i32) -> Option<&Fault> {
        let trace = &snapshot.threads.iter().find(|thread| thread.look.tid == tid)?.trace;
        let depth = |fault: &Fault| trace.handlers_inside(fault.counter, fault.stack_pointer);
        self.0.get(&tid)?.iter().filter(|fault| depth(fault).is_some()).max_by_key(|fault| depth(fault))
    }

    /// The fault that led to `fatal`.
    pub fn origin(&self, snapshot: &Snapshot, fatal: &Fault, own_pid: i32) -> Fault {
        const HALT: u8 = 0xf4;
        // `kill(getpid(), …)` in a handler may reach any thread.
        let is_resent = fatal.code == libc::SI_USER && fatal.sender() == Some(own_pid);
        let others = snapshot.threads.iter().filter(|_| is_resent);
        let mut in_others = others.filter_map(|thread| self.unfinished(snapshot, thread.look.tid));
        // `abort` runs a forbidden instruction once it finds that it has survived its signal, as a PID 1 does.
        let has_halted = snapshot.subject.space.memory.array(fatal.counter) == Some([HALT]);
        let abort = self.0.get(&fatal.tid).and_then(VecDeque::back).filter(|it| has_halted && it.signal == SIGABRT);
        let in_abort = |abort: &Fault| Fault { counter: fatal.counter, stack_pointer: fatal.stack_pointer, ..*abort };
        let unfinished =
            self.unfinished(snapshot, fatal.tid).or_else(|| in_others.find(|fault| fault.signal == fatal.signal));
        unfinished.cloned().or(abort.map(in_abort)).unwrap_or_else(|| fatal.clone())
    }
}
