//! The bytes of one x86-64 ELF file, and its sections as they are meant to be read: inflated and relocated.

use std::fs::File;

use object::elf::{ET_REL, FileHeader64, ProgramHeader64};
use object::read::elf::{ElfFile64, FileHeader};
use object::{CompressionFormat, LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget};

use super::inflate::inflate;
use super::mapped::Mapped;
use crate::elf::BuildId;

pub type Elf<'a> = ElfFile64<'a, LittleEndian>;

#[derive(Clone)]
pub struct Image(Mapped);

#[derive(Clone, Default)]
pub struct Section {
    pub address: u64,
    pub data: Mapped,
}

impl Image {
    pub fn new(bytes: impl Into<Mapped>) -> Option<Self> {
        let bytes = bytes.into();
        FileHeader64::<LittleEndian>::parse(&*bytes).ok()?.endian().ok()?;
        Some(Self(bytes))
    }

    pub fn map(file: &File) -> Option<Self> {
        Self::new(Mapped::file(file)?)
    }

    pub fn bytes(&self) -> &Mapped {
        &self.0
    }

    pub(super) fn elf(&self) -> Option<Elf<'_>> {
        Elf::parse(&*self.0).ok()
    }

    pub fn segments(&self) -> &[ProgramHeader64<LittleEndian>] {
        let header = FileHeader64::<LittleEndian>::parse(&*self.0);
        header.and_then(|header| header.program_headers(LittleEndian, &*self.0)).unwrap_or_default()
    }

    pub fn build_id(&self) -> Option<BuildId> {
        let in_sections = self.elf().and_then(|elf| elf.build_id().ok()?);
        in_sections.map(BuildId::new).or_else(|| BuildId::in_segments(&self.0))
    }

    pub(super) fn has_section(&self, name: &str) -> bool {
        self.elf().and_then(|elf| elf.section_by_name(name)?.file_range()).is_some_and(|(_, size)| size > 0)
    }

    /// `None` for a section that is not compressed.
    pub(super) fn inflated_size(&self, name: &str) -> Option<u64> {
        let stored = self.elf()?.section_by_name(name)?.compressed_file_range().ok()?;
        (stored.format != CompressionFormat::None).then_some(stored.uncompressed_size)
    }

    pub(super) fn section(&self, name: &str) -> Option<Section> {
        self.start_of_section(name, u64::MAX)
    }

    /// Inflates no more than `length` bytes.
    pub(super) fn start_of_section(&self, name: &str, length: u64) -> Option<Section> {
        let elf = self.elf()?;
        let section = elf.section_by_name(name)?;
        let stored = section.compressed_data().ok().filter(|stored| !stored.data.is_empty())?;
        let data = inflate(stored.format, self.0.part(stored.data), stored.uncompressed_size.min(length))?;
        let data = if is_relocatable(&elf) { relocate(&elf, &section, data.to_vec()).into() } else { data };
        Some(Section { address: section.address(), data })
    }
}

fn is_relocatable(elf: &Elf) -> bool {
    elf.elf_header().e_type(LittleEndian) == ET_REL
}

/// A JIT's object file gives each symbol relative to its section, whose header says where the section was loaded.
pub(super) fn symbol_address<'a>(elf: &Elf, symbol: &impl ObjectSymbol<'a>) -> u64 {
    let section = symbol.section_index().filter(|_| is_relocatable(elf));
    let base = section.and_then(|index| elf.section_by_index(index).ok()).map_or(0, |section| section.address());
    base.wrapping_add(symbol.address())
}

fn relocate<'a>(elf: &Elf, section: &impl ObjectSection<'a>, mut data: Vec<u8>) -> Vec<u8> {
    for (offset, relocation) in section.relocations() {
        let RelocationTarget::Symbol(index) = relocation.target() else { continue };
        let Ok(symbol) = elf.symbol_by_index(index) else { continue };
        let target = symbol_address(elf, &symbol).wrapping_add_signed(relocation.addend());
        let value = match relocation.kind() {
            RelocationKind::Absolute => target,
            RelocationKind::Relative => target.wrapping_sub(section.address()).wrapping_sub(offset),
            _ => continue,
        };
        let size = usize::from(relocation.size() / 8).min(8);
        if let Some(place) = data.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..size)) {
            place.copy_from_slice(&value.to_le_bytes()[..size]);
        }
    }
    data
}
