//! Reads a process's memory, and the copy of a stack that stands in for it once the thread has moved on.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

pub struct Memory(File);

impl Memory {
    pub fn open(tid: i32) -> io::Result<Self> {
        File::open(format!("/proc/{tid}/mem")).map(Self)
    }

    /// Fills as much of the buffer as is mapped, and says how much that was.
    pub fn fill(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.0.read_at(buffer, address).unwrap_or(0)
    }

    /// At most `length` bytes.
    pub fn bytes(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let read = self.fill(address, &mut bytes);
        bytes.truncate(read);
        bytes
    }

    pub fn array<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (self.fill(address, &mut bytes) == N).then_some(bytes)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.array(address).map(u64::from_le_bytes)
    }

    pub fn int(&self, address: u64) -> Option<i32> {
        self.array(address).map(i32::from_le_bytes)
    }
}

#[derive(Default)]
pub struct StackCopy {
    start: u64,
    bytes: Vec<u8>,
}

impl StackCopy {
    /// A function may use this much below its stack pointer.
    const RED_ZONE: u64 = 128;
    /// Frames further out than this are read from the process: they are the last to change.
    const MAX_BYTES: u64 = 128 << 10;

    /// Copies from the stack pointer towards the end of the mapping that it is in.
    pub fn take(memory: &Memory, pointer: u64, mapping: Option<std::ops::Range<u64>>) -> Self {
        let mapping = mapping.unwrap_or(pointer..u64::MAX);
        let start = pointer.saturating_sub(Self::RED_ZONE).max(mapping.start);
        Self { start, bytes: memory.bytes(start, (mapping.end - start).min(Self::MAX_BYTES) as usize) }
    }

    pub fn word(&self, address: u64, memory: &Memory) -> Option<u64> {
        let copied = self.bytes.get(address.wrapping_sub(self.start) as usize..).and_then(|rest| rest.first_chunk());
        copied.map(|word| u64::from_le_bytes(*word)).or_else(|| memory.word(address))
    }
}
