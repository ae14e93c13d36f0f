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

    /// A field that points somewhere.
    pub fn pointer(&self, structure: u64, offset: u64) -> Option<u64> {
        self.word(structure.wrapping_add(offset)).filter(|&pointer| pointer != 0)
    }

    /// The items of a linked list. It may be a loop, so the caller must bound it.
    pub fn list(&self, first: Option<u64>, next_offset: u64) -> impl Iterator<Item = u64> {
        std::iter::successors(first, move |&item| self.pointer(item, next_offset))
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

/// Memory of the test's own process, for a reader of structures to go astray in.
#[cfg(test)]
pub mod maze {
    use proptest::prelude::*;

    #[derive(Clone, Debug)]
    pub enum Word {
        /// The address of the word with this index.
        Pointer(u64),
        Number(u64),
    }

    /// Most of them point to others.
    pub fn words(count: u64) -> impl Strategy<Value = Vec<Word>> {
        let number = prop_oneof![0..128u64, any::<u64>(), Just(u64::MAX)];
        let word = prop_oneof![3 => (0..count).prop_map(Word::Pointer), 1 => number.prop_map(Word::Number)];
        prop::collection::vec(word, count as usize)
    }

    /// Calls `read` with the address of the first word.
    pub fn with<T>(words: &[Word], read: impl FnOnce(&super::Memory, u64) -> T) -> T {
        let mut memory = vec![0u64; words.len()];
        let start = memory.as_ptr().expose_provenance() as u64;
        for (place, word) in memory.iter_mut().zip(words) {
            *place = match *word {
                Word::Pointer(index) => start + index * 8,
                Word::Number(number) => number,
            };
        }
        let _kept = std::hint::black_box(&memory);
        read(&super::Memory::open(std::process::id() as i32).unwrap(), start)
    }
}
