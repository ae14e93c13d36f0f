//! One program, library or piece of JIT code, shared by all the processes that have it loaded.
//!
//! Addresses here are the file's own, before the loader moved it.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use object::elf::{PT_LOAD, ProgramType};
use object::read::elf::ProgramHeader;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SectionKind};

use super::cfi::CallFrames;
use super::demangle::{demangle, is_mangled};
use super::inflate::inflate_xz;
use super::mapped::Mapped;
use super::{DebugFiles, Image, Place, Rule, dwarf, table};
use crate::root::Root;

pub struct Binary {
    /// In `root`, or a name in brackets for what has no file.
    pub path: PathBuf,
    pub(super) root: Arc<Root>,
    pub(super) image: Image,
    /// How far the loader had moved the image, if it was copied from memory: some of its pointers were moved too.
    pub(super) copied_at: Option<u64>,
    call_frames: OnceLock<CallFrames>,
    debug_file: OnceLock<Option<Image>>,
}

impl Binary {
    pub fn new(path: PathBuf, root: Arc<Root>, image: Image) -> Self {
        Self { path, root, image, copied_at: None, call_frames: OnceLock::new(), debug_file: OnceLock::new() }
    }

    /// For an image put together from the mappings that begin at `start`.
    pub fn copied_from(mut self, start: u64) -> Self {
        self.copied_at = Some(self.bias(start));
        self
    }

    /// How far the loader moved the file, given where its first byte is.
    pub fn bias(&self, start: u64) -> u64 {
        let first = self.segments(PT_LOAD).next();
        start.wrapping_sub(first.map_or(0, |(addresses, offset)| addresses.start.wrapping_sub(offset)))
    }

    /// Whether the address is in the file's code or data, zeroed data included.
    pub fn contains(&self, address: u64) -> bool {
        self.segments(PT_LOAD).any(|(addresses, _)| addresses.contains(&address))
    }

    /// Where a JIT put the code of its object file.
    pub fn code_sections(&self) -> Vec<Range<u64>> {
        let Some(elf) = self.image.elf() else { return Vec::new() };
        let code = elf.sections().filter(|section| section.kind() == SectionKind::Text);
        code.map(|section| section.address()..section.address().saturating_add(section.size())).collect()
    }

    pub(super) fn segments(&self, kind: ProgramType) -> impl Iterator<Item = (Range<u64>, u64)> {
        self.image.segments().iter().filter(move |segment| segment.p_type(LittleEndian) == kind).map(|segment| {
            let start = segment.p_vaddr(LittleEndian);
            (start..start.saturating_add(segment.p_memsz(LittleEndian)), segment.p_offset(LittleEndian))
        })
    }

    /// The file's bytes from an address on.
    pub(super) fn bytes_from(&self, address: u64) -> Option<Mapped> {
        let (addresses, offset) = self.segments(PT_LOAD).find(|(addresses, _)| addresses.contains(&address))?;
        let start = offset.checked_add(address - addresses.start)? as usize;
        Some(self.image.bytes().part(self.image.bytes().get(start..)?))
    }

    /// How to find the caller of the code at an address.
    pub fn rule(&self, address: u64) -> Option<Rule> {
        self.call_frames.get_or_init(|| CallFrames::new(self)).rule(self, address)
    }

    pub fn exported(&self, name: &str) -> Option<u64> {
        table::exported(self, name)
    }

    /// Finds a variable that need not be exported. Its size spares reading most names.
    pub fn address_of(&self, name: &str, size: u64) -> Option<u64> {
        let elf = self.image.elf()?;
        let mut symbols = elf.symbols().chain(elf.dynamic_symbols());
        Some(symbols.find(|symbol| symbol.size() == size && symbol.name_bytes() == Ok(name.as_bytes()))?.address())
    }

    /// The functions at each of the sorted addresses, innermost first. Each address gets at least one place.
    pub fn places(&self, addresses: &[u64], files: &DebugFiles, with_lines: bool) -> Vec<Vec<Place>> {
        let debug = with_lines.then(|| self.debug_file(files)).flatten();
        let mut all = debug.map(|debug| dwarf::places(self, debug, addresses, files)).unwrap_or_default();
        all.resize(addresses.len(), Vec::new());
        for (places, symbol) in all.iter_mut().zip(self.symbols(addresses, files)) {
            if places.is_empty() {
                places.push(Place::default());
            }
            // Only its symbol gives the full name of a C++ function that no other file can call.
            if let (Some(outermost), Some(symbol)) = (places.last_mut(), symbol)
                && (outermost.function.is_none() || is_mangled(&symbol.name))
            {
                outermost.function = Some(demangle(&symbol.name));
            }
        }
        all
    }

    /// The variable at an address, as `name` or `name+OFFSET`.
    pub fn variable(&self, address: u64, files: &DebugFiles) -> Option<String> {
        let symbol = self.symbols(&[address], files).pop()??;
        Some(match address - symbol.address {
            0 => demangle(&symbol.name),
            offset => format!("{}+{offset}", demangle(&symbol.name)),
        })
    }

    fn symbols(&self, addresses: &[u64], files: &DebugFiles) -> Vec<Option<table::Symbol>> {
        let mut found = table::Search::new(addresses);
        found.in_binary(self);
        if !self.image.has_section(".symtab") {
            let compact = || Image::new(inflate_xz(&self.image.section(".gnu_debugdata")?.data)?);
            if let Some(image) = self.debug_file(files).cloned().or_else(compact) {
                found.in_sections(&image);
            }
        }
        self.image.bytes().release();
        found.finish()
    }

    fn debug_file(&self, files: &DebugFiles) -> Option<&Image> {
        self.debug_file.get_or_init(|| files.find(self)).as_ref()
    }
}
