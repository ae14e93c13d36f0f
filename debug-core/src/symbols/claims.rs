//! Which compilation units cover which of the sorted addresses.

use std::collections::{BTreeMap, HashSet};

use gimli::{DebugAranges, DebugInfoOffset, Dwarf};

use super::{Slice, within};

pub struct Claims<'a> {
    addresses: &'a [u64],
    /// The positions of each unit's addresses.
    pub by_unit: BTreeMap<DebugInfoOffset, Vec<usize>>,
    /// All the units that `.debug_aranges` lists.
    pub indexed: HashSet<DebugInfoOffset>,
}

impl<'a> Claims<'a> {
    pub fn in_index(index: &DebugAranges<Slice>, addresses: &'a [u64]) -> Self {
        let mut claims = Self { addresses, by_unit: BTreeMap::new(), indexed: HashSet::new() };
        let mut headers = index.headers();
        while let Ok(Some(header)) = headers.next() {
            claims.indexed.insert(header.debug_info_offset());
            let mut entries = header.entries();
            while let Ok(Some(entry)) = entries.next() {
                claims.add(header.debug_info_offset(), entry.range());
            }
        }
        claims
    }

    /// Clang writes no index, so its units are asked one by one.
    pub fn ask_the_rest(&mut self, dwarf: &Dwarf<Slice>, passing: &mut impl FnMut(DebugInfoOffset)) {
        let mut headers = dwarf.units();
        while let Ok(Some(header)) = headers.next() {
            let offset = header.debug_info_offset().inspect(|&offset| passing(offset));
            let Some(offset) = offset.filter(|offset| !self.indexed.contains(offset)) else { continue };
            let Ok(mut ranges) = dwarf.unit(header).and_then(|unit| dwarf.unit_ranges(&unit)) else { continue };
            while let Ok(Some(range)) = ranges.next() {
                self.add(offset, range);
            }
        }
    }

    fn add(&mut self, unit: DebugInfoOffset, range: gimli::Range) {
        // The linker moves the code that it discards to address 0.
        let indexes = within(self.addresses, range.begin, range.end);
        if range.begin != 0 && !indexes.is_empty() {
            self.by_unit.entry(unit).or_default().extend(indexes);
        }
    }

    pub fn are_complete(&self) -> bool {
        self.addresses.len() == self.by_unit.values().flatten().collect::<HashSet<_>>().len()
    }
}
