//! The few facts that gdbside needs from an ELF file, read without loading the rest of it.

use std::fmt;
use std::fs::File;

use object::elf::{DT_NEEDED, ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID, PT_INTERP};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian, ReadCache, ReadRef};
use serde::{Deserialize, Serialize};

type Header = FileHeader64<LittleEndian>;

/// The linker's fingerprint of a build, which its separate debug file carries too.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BuildId(Vec<u8>);

impl BuildId {
    pub fn new(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }

    /// Where a debug folder keeps the debug file of this build.
    pub fn debug_path(&self) -> String {
        let (folder, name) = self.0.split_at(self.0.len().min(1));
        format!(".build-id/{}/{}.debug", hex::encode(folder), hex::encode(name))
    }

    pub fn from_hex(digits: &str) -> Option<Self> {
        hex::decode(digits).ok().map(Self)
    }

    pub fn from_debug_path(path: &str) -> Option<Self> {
        Self::from_hex(&path.strip_prefix(".build-id/")?.strip_suffix(".debug")?.replacen('/', "", 1))
    }

    /// Reads the id from the first bytes of a mapped file, where linkers put the notes.
    pub fn in_segments(start: &[u8]) -> Option<Self> {
        let segments = Header::parse(start).ok()?.program_headers(LittleEndian, start).ok()?;
        segments.iter().filter_map(|segment| segment.notes(LittleEndian, start).ok()?).find_map(Self::in_notes)
    }

    fn in_notes(notes: object::read::elf::NoteIterator<'_, Header>) -> Option<Self> {
        let mut notes = notes.map_while(Result::ok);
        let note = notes.find(|note| note.name() == ELF_NOTE_GNU && note.n_type(LittleEndian) == NT_GNU_BUILD_ID)?;
        Some(Self(note.desc().to_vec()))
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hex::encode(&self.0))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub build_id: Option<BuildId>,
    /// The dynamic loader that the file asks for. A static program and most libraries have none.
    pub interpreter: Option<String>,
    pub has_debug_info: bool,
    /// Whether it names a separate debug file.
    pub has_debug_link: bool,
    /// Whether it embeds scripts for gdb, as Rust does for its pretty printers.
    pub has_scripts: bool,
}

impl Summary {
    /// `None` for anything but a 64-bit little-endian ELF file.
    pub fn read(file: File) -> Option<Self> {
        let data = &ReadCache::new(file);
        let header = Header::parse(data).ok()?;
        let segments = header.program_headers(LittleEndian, data).ok()?;
        let sections = header.sections(LittleEndian, data).unwrap_or_default();
        let has = |name: &str| sections.section_by_name(LittleEndian, name.as_bytes()).is_some();
        // A debug file's segments describe the program, not the file; a file stripped to the bone has only segments.
        let section_notes = sections.iter().filter_map(|section| section.notes(LittleEndian, data).ok()?);
        let segment_notes = segments.iter().filter_map(|segment| segment.notes(LittleEndian, data).ok()?);
        Some(Self {
            build_id: section_notes.chain(segment_notes).find_map(BuildId::in_notes),
            interpreter: interpreter(segments, data),
            has_debug_info: has(".debug_info") || has(".zdebug_info"),
            has_debug_link: has(".gnu_debuglink"),
            has_scripts: has(".debug_gdb_scripts"),
        })
    }
}

/// The libraries that a program names for its loader. CUDA's runtime counts too where it is linked in statically.
pub fn linked_libraries(file: File) -> Vec<String> {
    let data = &ReadCache::new(file);
    let sections = Header::parse(data).and_then(|header| header.sections(LittleEndian, data)).unwrap_or_default();
    let needed = sections.dynamic(LittleEndian, data).ok().flatten().and_then(|(entries, names)| {
        let names = sections.strings(LittleEndian, data, names).ok()?;
        let needed = entries.iter().filter(|entry| entry.d_tag(LittleEndian) == DT_NEEDED).take(1024);
        Some(needed.filter_map(move |entry| entry.string(LittleEndian, names).ok()))
    });
    let cuda = sections.section_by_name(LittleEndian, b".nv_fatbin").map(|_| &b"libcudart_static.a"[..]);
    needed.into_iter().flatten().chain(cuda).map(|name| String::from_utf8_lossy(name).into_owned()).collect()
}

/// Where in the file its read-only data lies.
pub fn constants(file: File) -> Option<std::ops::Range<u64>> {
    let data = &ReadCache::new(file);
    let sections = Header::parse(data).ok()?.sections(LittleEndian, data).ok()?;
    let (start, length) = sections.section_by_name(LittleEndian, b".rodata")?.1.file_range(LittleEndian)?;
    Some(start..start.checked_add(length)?)
}

fn interpreter<'a>(segments: &[<Header as FileHeader>::ProgramHeader], data: impl ReadRef<'a>) -> Option<String> {
    let segment = segments.iter().find(|segment| segment.p_type(LittleEndian) == PT_INTERP)?;
    Some(String::from_utf8_lossy(segment.interpreter(LittleEndian, data).ok()??).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_and_its_first_page_give_the_same_id() {
        let summary = Summary::read(File::open("/bin/sh").unwrap()).unwrap();
        let id = summary.build_id.unwrap();
        assert_eq!(BuildId::in_segments(&std::fs::read("/bin/sh").unwrap()[..4096]).as_ref(), Some(&id));
        assert_eq!(BuildId::from_debug_path(&id.debug_path()), Some(id));
    }
}
