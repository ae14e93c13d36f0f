//! Symbol tables: of a file's sections, or the dynamic one of an image that has only segments.

use object::elf::{self, Dyn64, Sym64};
use object::read::elf::{Dyn, Sym};
use object::{LittleEndian, Object, ObjectSymbol, StringTable, SymbolKind};

use super::image::symbol_address;
use super::{Binary, Image, text, within};

#[derive(Clone)]
pub struct Symbol {
    pub name: String,
    pub address: u64,
}

/// One pass over each table for all the addresses at once: a large library has a million symbols, and few are wanted.
pub struct Search<'a> {
    addresses: &'a [u64],
    best: Vec<Option<Symbol>>,
}

impl<'a> Search<'a> {
    pub fn new(sorted: &'a [u64]) -> Self {
        Self { addresses: sorted, best: vec![None; sorted.len()] }
    }

    pub fn in_binary(&mut self, binary: &Binary) {
        if !self.in_sections(&binary.image) {
            with_dynamic_table(binary, |symbols, names| {
                for symbol in symbols.iter().filter(|symbol| is_defined(symbol)) {
                    let name = || symbol.name(LittleEndian, names).ok();
                    self.offer(symbol.st_value(LittleEndian), symbol.st_size(LittleEndian), name);
                }
            });
        }
    }

    /// False if the image has no such table.
    pub fn in_sections(&mut self, image: &Image) -> bool {
        let Some(elf) = image.elf() else { return false };
        let mut symbols = elf.symbols().chain(elf.dynamic_symbols()).peekable();
        let any = symbols.peek().is_some();
        for symbol in symbols.filter(|symbol| matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Data)) {
            if !symbol.is_undefined() {
                self.offer(symbol_address(&elf, &symbol), symbol.size(), || symbol.name_bytes().ok());
            }
        }
        any
    }

    fn offer<'name>(&mut self, address: u64, size: u64, name: impl Fn() -> Option<&'name [u8]>) {
        // The nearest symbol below is not taken for an answer: in a stripped file it is usually another function.
        for index in within(self.addresses, address, address.saturating_add(size)) {
            let Some(name) = name().and_then(|name| name.split(|&byte| byte == b'@').next()) else { return };
            let symbol = Symbol { name: text(name), address };
            if self.best[index].as_ref().is_none_or(|best| symbol.preference() < best.preference()) {
                self.best[index] = Some(symbol);
            }
        }
    }

    pub fn finish(self) -> Vec<Option<Symbol>> {
        self.best
    }
}

impl Symbol {
    /// The innermost symbol, and of its aliases the one that programs call: `read`, not `__libc_read`.
    fn preference(&self) -> impl Ord {
        (std::cmp::Reverse(self.address), self.name.starts_with('_'), self.name.len())
    }
}

pub fn exported(binary: &Binary, name: &str) -> Option<u64> {
    with_dynamic_table(binary, |symbols, names| {
        let mut defined = symbols.iter().filter(|symbol| is_defined(symbol));
        let symbol = defined.find(|symbol| symbol.name(LittleEndian, names) == Ok(name.as_bytes()))?;
        Some(symbol.st_value(LittleEndian))
    })?
}

fn is_defined(symbol: &Sym64<LittleEndian>) -> bool {
    !symbol.is_undefined(LittleEndian) && [elf::STT_FUNC, elf::STT_OBJECT].contains(&symbol.st_type())
}

fn with_dynamic_table<T>(binary: &Binary, read: impl FnOnce(&[Sym64<LittleEndian>], StringTable) -> T) -> Option<T> {
    let (addresses, _) = binary.segments(elf::PT_DYNAMIC).next()?;
    let dynamic = binary.bytes_from(addresses.start)?;
    let count = (addresses.end - addresses.start).min(dynamic.len() as u64) as usize / size_of::<Dyn64<LittleEndian>>();
    let (entries, _) = object::slice_from_bytes::<Dyn64<LittleEndian>>(&dynamic, count).ok()?;
    // glibc's loader makes these pointers absolute, and musl's does not.
    let own = |pointer: u64| binary.copied_at.and_then(|bias| pointer.checked_sub(bias)).unwrap_or(pointer);
    let table = |tag| Some(own(entries.iter().find(|entry| entry.d_tag(LittleEndian) == tag)?.d_val(LittleEndian)));
    let (start, names) = (table(elf::DT_SYMTAB)?, binary.bytes_from(table(elf::DT_STRTAB)?)?);

    // Nothing gives the number of symbols, but another table follows them.
    let others = [elf::DT_STRTAB, elf::DT_VERSYM, elf::DT_GNU_HASH, elf::DT_HASH, elf::DT_RELA, elf::DT_JMPREL];
    let end = others.into_iter().filter_map(table).filter(|&other| other > start).min()?;
    let symbols = binary.bytes_from(start)?;
    let count = (end - start).min(symbols.len() as u64) as usize / size_of::<Sym64<LittleEndian>>();
    let (symbols, _) = object::slice_from_bytes(&symbols, count).ok()?;
    Some(read(symbols, StringTable::new(&*names, 0, names.len() as u64)))
}
