//! The names under which a process loaded its libraries. gdb looks for these, and they are often links.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::snapshot::Memory;

const MAX_LIBRARIES: usize = 10_000;
const MAX_TABLE_ENTRIES: u64 = 1024;

/// Empty for a static program.
pub fn library_names(tid: i32) -> Vec<PathBuf> {
    let (Ok(memory), Ok(vector)) = (Memory::open(tid), std::fs::read(format!("/proc/{tid}/auxv"))) else {
        return Vec::new();
    };
    loaders_record(&vector, &memory).map(|record| names(record, &memory)).unwrap_or_default()
}

fn names(record: u64, memory: &Memory) -> Vec<PathBuf> {
    const R_MAP: u64 = 8;
    const L_NAME: u64 = 8;
    const L_NEXT: u64 = 24;
    let name = |library| {
        let bytes = memory.bytes(memory.pointer(library, L_NAME)?, libc::PATH_MAX as usize);
        let name = std::ffi::CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?;
        (!name.is_empty()).then(|| name.into())
    };
    let mut seen = HashSet::new();
    let libraries = memory.list(memory.pointer(record, R_MAP), L_NEXT).take_while(|&library| seen.insert(library));
    libraries.take(MAX_LIBRARIES).filter_map(name).collect()
}

/// The loader leaves the address of its `r_debug` in the program's dynamic section.
fn loaders_record(vector: &[u8], memory: &Memory) -> Option<u64> {
    const SEGMENT_BYTES: u64 = 56;
    const DT_DEBUG: u64 = 21;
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::snapshot::maze::{self, Word};

    #[test]
    fn a_real_process_has_its_c_library() {
        assert!(library_names(std::process::id() as i32).iter().any(|name| name.ends_with("libc.so.6")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_list_is_read_once_even_if_it_loops(libraries in prop::collection::vec("[a-z.]{1,7}", 1..9), back in 0..9u64) {
            let count = libraries.len() as u64;
            let at = |index: u64| 2 + index * 5;
            let mut words = vec![Word::Number(1), Word::Pointer(at(0))];
            for (index, name) in (0..).zip(&libraries) {
                let text = name.bytes().rev().fold(0, |word, byte| word << 8 | u64::from(byte));
                let next = [index + 1, back].into_iter().find(|&next| next < count);
                let next = next.map_or(Word::Number(0), |next| Word::Pointer(at(next)));
                words.extend([Word::Number(0), Word::Pointer(at(index) + 4), Word::Number(0), next, Word::Number(text)]);
            }
            let expected: Vec<PathBuf> = libraries.iter().map(PathBuf::from).collect();
            prop_assert_eq!(maze::with(&words, |memory, record| names(record, memory)), expected);
        }

        #[test]
        fn any_memory_is_survived(words in maze::words(64), count in prop_oneof![0..9u64, any::<u64>()]) {
            maze::with(&words, |memory, start| {
                let vector = [libc::AT_PHDR, start, libc::AT_PHNUM, count].map(u64::to_le_bytes);
                let record = loaders_record(vector.as_flattened(), memory).unwrap_or(start);
                assert!(names(record, memory).iter().all(|name| (1..4096).contains(&name.as_os_str().len())));
            });
        }
    }
}
