//! The functions of one compilation unit that cover an address: the real one, and those inlined into it.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use gimli::{AttributeValue, DebugInfoOffset, DebuggingInformationEntry, Dwarf, Unit, UnitHeader, UnitOffset, UnitRef};

use super::demangle::{demangle, is_mangled};
use super::lines::Position;
use super::{Slice, text, within};

type Entry<'a> = DebuggingInformationEntry<Slice<'a>>;
/// Whether a unit is in the supplementary file, and where.
type UnitKey = (bool, DebugInfoOffset);

/// A concrete function points to its abstract one, and that to its declaration. More than a few steps is a loop.
const MAX_REFERENCES: usize = 8;
const MAX_INLINED: usize = 128;
const MAX_KEPT_UNITS: usize = 256;
const MAX_SCOPES: usize = 32;

#[derive(Clone)]
pub struct Call {
    pub function: Option<String>,
    /// Where it was inlined.
    pub called_at: Option<Position>,
}

/// The functions at each of the sorted addresses, outermost first.
pub fn functions_at<'a>(unit: UnitRef<Slice<'a>>, units: &Units<'_, 'a>, addresses: &[u64]) -> Vec<Vec<Call>> {
    let mut walk = Walk { found: vec![Vec::new(); addresses.len()], scopes: Vec::new() };
    // What precedes a damaged entry is still good.
    let _ = walk.run(unit, addresses, Nested::Skip);
    if !walk.is_complete() {
        walk.scopes.clear();
        let _ = walk.run(unit, addresses, Nested::Enter);
    }
    let call = |&offset| {
        let entry = unit.entry(offset).ok()?;
        let number = |name| entry.attr(name)?.udata_value();
        let called_at = number(gimli::DW_AT_call_file).zip(number(gimli::DW_AT_call_line).map(|line| line as u32));
        Some(Call { function: units.name(unit, entry, &walk.scopes, MAX_REFERENCES), called_at })
    };
    walk.found.iter().map(|offsets| offsets.iter().filter_map(call).collect()).collect()
}

/// What to do with the insides of a function that covers no address. They are most of a unit, and matter only where
/// they hold another function, as for a lambda, an OpenMP region or a contained procedure.
#[derive(PartialEq)]
enum Nested {
    Skip,
    Enter,
}

struct Walk {
    found: Vec<Vec<UnitOffset>>,
    /// The entries that qualify the names inside them, in order, each up to the end of its children.
    scopes: Vec<Range<UnitOffset>>,
}

impl Walk {
    fn is_complete(&self) -> bool {
        self.found.iter().all(|chain| !chain.is_empty())
    }

    fn run(&mut self, unit: UnitRef<Slice>, addresses: &[u64], nested: Nested) -> gimli::Result<()> {
        let (mut entries, mut base) = (unit.entries_raw(None)?, 0);
        let mut open: Vec<(isize, usize)> = Vec::new();
        // The depth of the outermost function around this entry that covers an address.
        let mut inside = None;
        while !entries.is_empty() {
            let (offset, depth) = (entries.next_offset(), base + entries.next_depth());
            let has_left = inside.take_if(|function| depth <= *function).is_some();
            while let Some((_, scope)) = open.pop_if(|(opened, _)| *opened >= depth) {
                self.scopes[scope].end = offset;
            }
            if has_left && self.is_complete() {
                break;
            }
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            entries.skip_attributes(abbreviation.attributes())?;
            let tag = abbreviation.tag();
            if is_scope(tag) && abbreviation.has_children() {
                open.push((depth, self.scopes.len()));
                self.scopes.push(offset..UnitOffset(usize::MAX));
            }
            let mut names = abbreviation.attributes().iter().map(|attribute| attribute.name());
            if (tag == gimli::DW_TAG_subprogram || (tag == gimli::DW_TAG_inlined_subroutine && inside.is_some()))
                && names.any(|name| matches!(name, gimli::DW_AT_low_pc | gimli::DW_AT_ranges))
            {
                let entry = unit.entry(offset)?;
                if self.claim(unit, &entry, addresses) {
                    inside = inside.or(Some(depth));
                } else if let Some(AttributeValue::UnitRef(next)) = entry.attr_value(gimli::DW_AT_sibling)
                    && next > offset
                    && nested == Nested::Skip
                {
                    (entries, base) = (unit.entries_raw(Some(next))?, depth);
                }
            }
        }
        Ok(())
    }

    /// False if the function covers none of the addresses.
    fn claim<'a>(&mut self, unit: UnitRef<Slice<'a>>, entry: &Entry<'a>, addresses: &[u64]) -> bool {
        let Ok(mut ranges) = unit.die_ranges(entry) else { return false };
        let mut covers = false;
        while let Ok(Some(range)) = ranges.next() {
            for chain in self.found[within(addresses, range.begin, range.end)].iter_mut().filter(|_| range.begin != 0) {
                covers = true;
                if entry.tag() == gimli::DW_TAG_subprogram {
                    *chain = vec![entry.offset()];
                } else if (1..MAX_INLINED).contains(&chain.len()) && chain.last() != Some(&entry.offset()) {
                    chain.push(entry.offset());
                }
            }
        }
        covers
    }
}

fn is_scope(tag: gimli::DwTag) -> bool {
    use gimli::{DW_TAG_class_type, DW_TAG_module, DW_TAG_namespace, DW_TAG_structure_type, DW_TAG_union_type};
    [DW_TAG_namespace, DW_TAG_class_type, DW_TAG_structure_type, DW_TAG_union_type, DW_TAG_module].contains(&tag)
}

/// Follows references between units, which link-time optimisation, Rust and `dwz` all make.
pub struct Units<'d, 'a> {
    dwarf: &'d Dwarf<Slice<'a>>,
    own: OnceCell<Vec<UnitHeader<Slice<'a>>>>,
    supplementary: OnceCell<Vec<UnitHeader<Slice<'a>>>>,
    parsed: RefCell<HashMap<UnitKey, Rc<Unit<Slice<'a>>>>>,
    /// The highest offset of the file's own that a reference has led to.
    pub farthest: Cell<usize>,
}

impl<'d, 'a> Units<'d, 'a> {
    pub fn new(dwarf: &'d Dwarf<Slice<'a>>) -> Self {
        Self {
            dwarf,
            own: OnceCell::new(),
            supplementary: OnceCell::new(),
            parsed: RefCell::default(),
            farthest: Cell::new(0),
        }
    }

    fn name(
        &self,
        unit: UnitRef<Slice<'a>>,
        entry: Entry<'a>,
        scopes: &[Range<UnitOffset>],
        steps: usize,
    ) -> Option<String> {
        let linkage = string(unit, &entry, gimli::DW_AT_linkage_name);
        let linkage = linkage.or_else(|| string(unit, &entry, gimli::DW_AT_MIPS_linkage_name));
        if let Some(mangled) = linkage.filter(|name| is_mangled(name)) {
            return Some(demangle(&mangled));
        }
        let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
        let origin = origin.or_else(|| entry.attr_value(gimli::DW_AT_specification)).filter(|_| steps > 0);
        let is_supplementary = !std::ptr::eq(unit.dwarf, self.dwarf);
        let of_origin = match origin {
            Some(AttributeValue::UnitRef(offset)) => self.name(unit, unit.entry(offset).ok()?, scopes, steps - 1),
            Some(AttributeValue::DebugInfoRef(offset)) => self.name_elsewhere(is_supplementary, offset, steps - 1),
            Some(AttributeValue::DebugInfoRefSup(offset)) => self.name_elsewhere(true, offset, steps - 1),
            _ => None,
        };
        of_origin.or_else(|| {
            let around = scopes.iter().filter(|scope| scope.contains(&entry.offset())).take(MAX_SCOPES);
            let mut parts: Vec<String> = around.filter_map(|scope| scope_name(unit, scope.start)).collect();
            parts.push(string(unit, &entry, gimli::DW_AT_name)?);
            Some(parts.join("::"))
        })
    }

    fn name_elsewhere(&self, supplementary: bool, offset: DebugInfoOffset, steps: usize) -> Option<String> {
        let (dwarf, headers) = match supplementary {
            true => (self.dwarf.sup()?, &self.supplementary),
            false => (self.dwarf, &self.own),
        };
        self.farthest.update(|farthest| if supplementary { farthest } else { farthest.max(offset.0) });
        let headers = headers.get_or_init(|| {
            let mut headers = dwarf.units();
            std::iter::from_fn(|| headers.next().ok()?).collect()
        });
        let after = headers.partition_point(|header| header.debug_info_offset() <= Some(offset));
        let header = headers[after.checked_sub(1)?];
        let key = (supplementary, header.debug_info_offset()?);
        let known = self.parsed.borrow().get(&key).cloned();
        let unit = known.or_else(|| dwarf.unit(header).ok().map(Rc::new))?;
        if self.parsed.borrow().len() < MAX_KEPT_UNITS {
            self.parsed.borrow_mut().insert(key, unit.clone());
        }
        let entry = unit.entry(offset.to_unit_offset(&unit.header)?).ok()?;
        self.name(unit.unit_ref(dwarf), entry, &[], steps)
    }
}

fn scope_name(unit: UnitRef<Slice>, offset: UnitOffset) -> Option<String> {
    let entry = unit.entry(offset).ok()?;
    let unnamed = if entry.tag() == gimli::DW_TAG_namespace { "(anonymous namespace)" } else { "{unnamed}" };
    Some(string(unit, &entry, gimli::DW_AT_name).unwrap_or_else(|| unnamed.into()))
}

fn string<'a>(unit: UnitRef<Slice<'a>>, entry: &Entry<'a>, name: gimli::DwAt) -> Option<String> {
    Some(text(&unit.attr_string(entry.attr_value(name)?).ok()?))
}
