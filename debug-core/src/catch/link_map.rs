//! The names under which a process loaded its libraries. gdb looks for these, and they are often links.

use std::path::PathBuf;

use crate::snapshot::Memory;

const MAX_LIBRARIES: usize = 10_000;
const MAX_TABLE_ENTRIES: u64 = 1024;

/// Empty for a static program.
pub fn library_names(tid: i32) -> Vec<PathBuf> {
    let Ok(memory) = Memory::open(tid) else { return Vec::new() };
    let field = |structure: u64, index: u64| memory.word(structure.wrapping_add(index * 8)).filter(|&word| word != 0);
    let name = |library| {
        let bytes = memory.bytes(field(library, 1)?, libc::PATH_MAX as usize);
        let name = std::ffi::CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?;
        (!name.is_empty()).then(|| name.into())
    };
    // `r_debug.r_map`, and then each `link_map.l_next`.
    let first = loaders_record(tid, &memory).and_then(|record| field(record, 1));
    std::iter::successors(first, |&library| field(library, 3)).take(MAX_LIBRARIES).filter_map(name).collect()
}

/// The loader leaves the address of its `r_debug` in the program's dynamic section.
fn loaders_record(tid: i32, memory: &Memory) -> Option<u64> {
    const SEGMENT_BYTES: u64 = 56;
    const DT_DEBUG: u64 = 21;
    let vector = std::fs::read(format!("/proc/{tid}/auxv")).ok()?;
    let words: Vec<u64> = vector.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
    let value = |key| words.chunks_exact(2).find(|pair| pair[0] == key).map(|pair| pair[1]);
    let (table, count) = (value(libc::AT_PHDR)?, value(libc::AT_PHNUM)?.min(MAX_TABLE_ENTRIES));
    let address_of = |kind: u32| {
        let mut segments = (0..count).map(|index| table.wrapping_add(index * SEGMENT_BYTES));
        memory.word(segments.find(|&segment| memory.int(segment) == Some(kind as i32))?.wrapping_add(16))
    };
    let dynamic = address_of(libc::PT_DYNAMIC)?.wrapping_add(table.wrapping_sub(address_of(libc::PT_PHDR)?));
    let entries = (0..MAX_TABLE_ENTRIES).map(|index| dynamic.wrapping_add(index * 16));
    let entry =
        entries.take_while(|&entry| memory.word(entry) != Some(0)).find(|&it| memory.word(it) == Some(DT_DEBUG))?;
    memory.word(entry.wrapping_add(8))
}
