//! All of a core that comes before its memory: the ELF header, the table of segments and the notes.

use super::PAGE_BYTES;
use super::layout::Segment;

const HEADER_BYTES: u64 = 64;
const SEGMENT_BYTES: u64 = 56;
const SECTION_BYTES: u64 = 64;
/// `PN_XNUM`: the real count is in the one section header.
const MANY_SEGMENTS: u64 = 0xffff;

/// Appends little-endian numbers, each with its width in bytes.
pub fn put(bytes: &mut Vec<u8>, fields: &[(u64, usize)]) {
    fields.iter().for_each(|&(value, width)| bytes.extend(&value.to_le_bytes()[..width]));
}

pub fn head(segments: &[Segment], notes: &[u8]) -> Vec<u8> {
    const ET_CORE: u64 = 4;
    const EM_X86_64: u64 = 62;
    const PT_LOAD: u64 = 1;
    const PT_NOTE: u64 = 4;
    let count = segments.len() as u64 + 1;
    let sections = u64::from(count >= MANY_SEGMENTS);
    let section_at = HEADER_BYTES + count * SEGMENT_BYTES;
    let notes_at = section_at + sections * SECTION_BYTES;
    let memory_at = (notes_at + notes.len() as u64).next_multiple_of(PAGE_BYTES);

    let mut bytes = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    put(
        &mut bytes,
        &[(ET_CORE, 2), (EM_X86_64, 2), (1, 4), (0, 8), (HEADER_BYTES, 8), (sections * section_at, 8), (0, 4)],
    );
    let sizes = [HEADER_BYTES, SEGMENT_BYTES, count.min(MANY_SEGMENTS), sections * SECTION_BYTES, sections, 0];
    put(&mut bytes, &sizes.map(|size| (size, 2)));

    let mut add = |kind, flags, [offset, address, stored, length, alignment]: [u64; 5]| {
        put(&mut bytes, &[(kind, 4), (flags, 4)]);
        put(&mut bytes, &[offset, address, 0, stored, length, alignment].map(|value| (value, 8)));
    };
    add(PT_NOTE, 0, [notes_at, 0, notes.len() as u64, 0, 4]);
    let mut offset = memory_at;
    for Segment { addresses, stored, flags } in segments {
        add(PT_LOAD, (*flags).into(), [offset, addresses.start, *stored, addresses.end - addresses.start, PAGE_BYTES]);
        offset += stored;
    }
    if sections == 1 {
        put(&mut bytes, &[(0, 8), (0, 8), (0, 8), (0, 8), (sections, 8), (0, 4), (count, 4), (0, 8), (0, 8)]);
    }
    bytes.extend(notes);
    bytes.resize(memory_at as usize, 0);
    bytes
}

#[cfg(test)]
mod tests {
    use object::LittleEndian;
    use object::elf::FileHeader64;
    use object::read::elf::{FileHeader, ProgramHeader};

    use super::*;

    #[test]
    fn few_segments_and_more_than_a_header_can_count_are_read_back() {
        for count in [2, 70_000] {
            let segment = |index: u64| Segment { addresses: index << 20..(index + 1) << 20, stored: 4096, flags: 6 };
            let bytes = head(&Vec::from_iter((0..count).map(segment)), b"note");
            let header = FileHeader64::<LittleEndian>::parse(&*bytes).unwrap();
            let segments = header.program_headers(LittleEndian, &*bytes).unwrap();
            assert_eq!(segments[0].data(LittleEndian, &*bytes), Ok(&b"note"[..]));
            let last = segments[count as usize];
            assert_eq!(last.file_range(LittleEndian), (bytes.len() as u64 + (count - 1) * 4096, 4096));
            assert_eq!(last.p_vaddr(LittleEndian), (count - 1) << 20);
        }
    }
}
