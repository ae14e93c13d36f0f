//! A core's notes, in the order and layout in which Linux writes them on x86-64.

use std::collections::HashMap;
use std::io;

use libc::user_regs_struct;

use super::PAGE_BYTES;
use super::elf::put;
use super::layout::MappedFile;
use crate::catch::fault::Fault;
use crate::snapshot::{Call, Look};
use crate::target::{Process, own_pid, threads};

const NT_PRSTATUS: u64 = 1;
const NT_FPREGSET: u64 = 2;
const NT_PRPSINFO: u64 = 3;
const NT_AUXV: u64 = 6;
const NT_X86_XSTATE: u64 = 0x202;
const NT_SIGINFO: u64 = 0x5349_4749;
const NT_FILE: u64 = 0x4649_4c45;
const FXSAVE_BYTES: usize = 512;

pub struct ThreadState {
    pub tid: i32,
    /// The id that the C library has recorded for it.
    own_tid: i32,
    registers: user_regs_struct,
    /// The floating-point and vector registers. Empty for a thread that we do not hold ourselves.
    extended: Vec<u8>,
}

impl ThreadState {
    /// Call it on the tracer's thread. One that is not among `held` sleeps in the kernel, which tells where it entered.
    pub fn of_all(pid: i32, held: &HashMap<i32, user_regs_struct>) -> Vec<Self> {
        let read = |tid| {
            let registers = held.get(&tid).copied().or_else(|| {
                let call = Call::of_sleeping(pid, tid).filter(|call| call.stack_pointer != 0)?;
                // SAFETY: it holds only numbers.
                let unknown: user_regs_struct = unsafe { std::mem::zeroed() };
                Some(user_regs_struct { rip: call.program_counter, rsp: call.stack_pointer, ..unknown })
            })?;
            let extended = register_set(tid, NT_X86_XSTATE).map(portable).or_else(|| register_set(tid, NT_FPREGSET));
            Some(Self { tid, own_tid: Look::at(pid, tid)?.own_tid, registers, extended: extended.unwrap_or_default() })
        };
        threads(pid).into_iter().filter_map(read).collect()
    }

    pub fn stack_pointer(&self) -> u64 {
        self.registers.rsp
    }

    /// `struct elf_prstatus`
    fn status(&self, signal: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        put(&mut bytes, &[(signal, 4), (0, 8), (signal, 4), (0, 8), (0, 8), (self.own_tid as u64, 4)]);
        bytes.resize(112, 0);
        // SAFETY: it is 27 words without padding, which the sizes confirm.
        bytes.extend(unsafe { std::mem::transmute::<user_regs_struct, [u8; 27 * 8]>(self.registers) });
        put(&mut bytes, &[((!self.extended.is_empty()).into(), 8)]);
        bytes
    }
}

fn register_set(tid: i32, kind: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0u8; 16 << 10];
    let mut vector = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    // SAFETY: the kernel writes no more than the vector's length, which it then updates.
    let result = unsafe { libc::ptrace(libc::PTRACE_GETREGSET, tid, kind, &raw mut vector) };
    bytes.truncate(vector.iov_len);
    (result == 0).then_some(bytes)
}

/// Keeps AVX and AVX-512, at Intel's offsets. gdb before 14 knows no others, and drops all of a set that it cannot place.
fn portable(saved: Vec<u8>) -> Vec<u8> {
    const FEATURES_AT: usize = 464;
    const HEADER_END: usize = 576;
    const KEPT_FEATURES: u8 = 0b1110_0111;
    let mut bytes = saved[..HEADER_END].to_vec();
    for at in [FEATURES_AT, FXSAVE_BYTES] {
        bytes[at] &= KEPT_FEATURES;
        bytes[at + 1..at + 8].fill(0);
    }
    for (feature, offset) in [(2, HEADER_END), (5, 1088), (6, 1152), (7, 1664)] {
        if bytes[FEATURES_AT] >> feature & 1 == 1 {
            bytes.resize(offset, 0);
            bytes.extend(saved.get(PLACES[feature].clone()).unwrap_or_default());
        }
    }
    bytes
}

/// Where this CPU saves each feature's registers. A virtual machine takes long to answer.
static PLACES: std::sync::LazyLock<[std::ops::Range<usize>; 8]> = std::sync::LazyLock::new(|| {
    std::array::from_fn(|feature| {
        let place = std::arch::x86_64::__cpuid_count(0xd, feature as u32);
        place.ebx as usize..place.ebx as usize + place.eax as usize
    })
});

pub fn encode(
    process: &Process,
    tid: i32,
    threads: &[ThreadState],
    fault: Option<&Fault>,
    files: &[MappedFile],
) -> io::Result<Vec<u8>> {
    let vector = std::fs::read(format!("/proc/{tid}/auxv"))?;
    if threads.is_empty() || vector.is_empty() {
        return Err(io::Error::other("it has ended"));
    }
    let mut notes = Vec::new();
    let mut add = |name: &[u8], kind, content: &[u8]| {
        put(&mut notes, &[(name.len() as u64 + 1, 4), (content.len() as u64, 4), (kind, 4)]);
        for part in [&[name, b"\0"].concat(), content] {
            notes.extend(part);
            notes.resize(notes.len().next_multiple_of(4), 0);
        }
    };
    for (index, thread) in threads.iter().enumerate() {
        add(b"CORE", NT_PRSTATUS, &thread.status(fault.map_or(0, |fault| fault.signal as u64)));
        if index == 0 {
            add(b"CORE", NT_PRPSINFO, &description(process)?);
            fault.iter().for_each(|fault| add(b"CORE", NT_SIGINFO, &fault.info));
            add(b"CORE", NT_AUXV, &vector);
            add(b"CORE", NT_FILE, &file_table(files));
        }
        thread.extended.get(..FXSAVE_BYTES).iter().for_each(|legacy| add(b"CORE", NT_FPREGSET, legacy));
        if thread.extended.len() > FXSAVE_BYTES {
            add(b"LINUX", NT_X86_XSTATE, &thread.extended);
        }
    }
    Ok(notes)
}

/// `struct elf_prpsinfo`
fn description(process: &Process) -> io::Result<Vec<u8>> {
    let status = process.status()?;
    let mut bytes = vec![0; 16];
    let ids = [status.ruid, status.rgid, own_pid(&status) as u32, process.parent as u32, 0, 0];
    put(&mut bytes, &ids.map(|id| (id.into(), 4)));
    // gdb warns of a core whose name is not its program's, and a program may have renamed itself.
    let name = process.executable.file_name().unwrap_or_default().to_string_lossy().into_owned();
    for (text, width) in [(name, 16), (process.command(), 80)] {
        let end = bytes.len() + width;
        bytes.extend(text.bytes().take(width - 1));
        bytes.resize(end, 0);
    }
    Ok(bytes)
}

fn file_table(files: &[MappedFile]) -> Vec<u8> {
    let mut bytes = Vec::new();
    put(&mut bytes, &[(files.len() as u64, 8), (PAGE_BYTES, 8)]);
    for MappedFile { addresses, offset, .. } in files {
        put(&mut bytes, &[addresses.start, addresses.end, offset / PAGE_BYTES].map(|value| (value, 8)));
    }
    bytes.extend(files.iter().flat_map(|file| file.path.bytes().chain([0])));
    bytes
}
