//! Makes an ELF core of a process: which memory goes in, how it is sent, and the headers and notes in front of it.

mod copier;
mod elf;
mod layout;
mod notes;
mod pages;

pub use self::copier::{Copier, Core};
pub use self::notes::ThreadState;

const PAGE_BYTES: u64 = 4096;
