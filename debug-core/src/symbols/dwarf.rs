//! Finds the compilation units that hold the wanted addresses, and reads only those, one at a time.
//!
//! `addr2line` first parses the head of every unit, which for a large program takes more time and memory than all else.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::convert::Infallible;
use std::path::Path;

use gimli::{DebugInfoOffset, Dwarf, DwarfPackageSections, DwarfSections, LittleEndian, SectionId, UnitRef};

use super::debug_files::open;
use super::mapped::Mapped;
use super::unit::{Call, Units, functions_at};
use super::{Binary, DebugFiles, Image, Place, Slice, lines, text, within};

/// How far through the units to read before giving their pages back.
const RESIDENT_BYTES: usize = 16 << 20;

/// The places of each of the sorted addresses, innermost first.
pub fn places(binary: &Binary, debug: &Image, addresses: &[u64], files: &DebugFiles) -> Vec<Vec<Place>> {
    let supplement = files.supplement(binary, debug).map(|image| load(&image, |id| Some(id.name())));
    let sections = load(debug, |id| Some(id.name()));
    let dwarf = sections.borrow_with_sup(supplement.as_ref(), slice);
    let units = Units::new(&dwarf);
    let mut released_at = 0;
    let mut passing = |unit: DebugInfoOffset| {
        if unit.0.abs_diff(released_at) > RESIDENT_BYTES {
            released_at = unit.0;
            sections.borrow(Mapped::release);
        }
    };

    let mut all = vec![Vec::<Place>::new(); addresses.len()];
    for (offset, mut indexes) in by_unit(&dwarf, addresses, &mut passing) {
        passing(offset);
        // Several units claim an inline function of which the linker kept one copy.
        indexes.retain(|&index| all[index].is_empty());
        indexes.sort_unstable();
        indexes.dedup();
        if indexes.is_empty() {
            continue;
        }
        let Ok(unit) = dwarf.unit_header(offset).and_then(|header| dwarf.unit(header)) else { continue };
        let unit = unit.unit_ref(&dwarf);
        let wanted: Vec<u64> = indexes.iter().map(|&index| addresses[index]).collect();
        let split = in_split_unit(binary, unit, &wanted);
        let functions = split.unwrap_or_else(|| functions_at(unit, &units, &wanted));
        for ((index, calls), row) in indexes.into_iter().zip(functions).zip(lines::rows_at(unit, &wanted)) {
            // The line table places the innermost function, and each inlined call places the one around it.
            let mut position = row;
            let mut place = |function, next| {
                let (file, line) = std::mem::replace(&mut position, next).unzip();
                Place { function, file: file.and_then(|file| lines::file(unit, file)), line: line.filter(|&n| n > 0) }
            };
            all[index] = match calls.is_empty() && row.is_some() {
                true => vec![place(None, None)],
                false => calls.into_iter().rev().map(|call| place(call.function, call.called_at)).collect(),
            };
        }
    }
    all
}

fn load(image: &Image, name: impl Fn(SectionId) -> Option<&'static str>) -> DwarfSections<Mapped> {
    use SectionId::*;
    // Those that describe variables and macros are not.
    const NEEDED: [SectionId; 9] = [
        DebugAbbrev,
        DebugAddr,
        DebugAranges,
        DebugLine,
        DebugLineStr,
        DebugRanges,
        DebugRngLists,
        DebugStr,
        DebugStrOffsets,
    ];
    std::thread::scope(|scope| {
        // The largest section is inflated beside the others.
        let units = name(DebugInfo);
        let is_slow = units.is_some_and(|name| image.is_compressed(name));
        let mut helper = is_slow
            .then(|| std::thread::Builder::new().spawn_scoped(scope, move || section(image, units)).ok())
            .flatten();
        let others: HashMap<SectionId, Mapped> = NEEDED.into_iter().map(|id| (id, section(image, name(id)))).collect();
        let Ok(sections) = DwarfSections::load(|id| {
            Ok::<_, Infallible>(match id {
                DebugInfo => {
                    helper.take().and_then(|helper| helper.join().ok()).unwrap_or_else(|| section(image, units))
                }
                id => others.get(&id).cloned().unwrap_or_default(),
            })
        });
        sections
    })
}

fn section(image: &Image, name: Option<&str>) -> Mapped {
    name.and_then(|name| image.section(name)).unwrap_or_default().data
}

fn slice(bytes: &Mapped) -> Slice<'_> {
    Slice::new(bytes, LittleEndian)
}

/// For each unit, the positions of the addresses that it covers.
fn by_unit(
    dwarf: &Dwarf<Slice>,
    addresses: &[u64],
    passing: &mut impl FnMut(DebugInfoOffset),
) -> BTreeMap<DebugInfoOffset, Vec<usize>> {
    let mut found: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    let claim = |found: &mut BTreeMap<_, Vec<usize>>, unit, range: gimli::Range| {
        // The linker moves the code that it discards to address 0.
        let indexes = within(addresses, range.begin, range.end);
        if range.begin != 0 && !indexes.is_empty() {
            found.entry(unit).or_default().extend(indexes);
        }
    };
    let mut indexed = HashSet::new();
    let mut headers = dwarf.debug_aranges.headers();
    while let Ok(Some(header)) = headers.next() {
        indexed.insert(header.debug_info_offset());
        let mut entries = header.entries();
        while let Ok(Some(entry)) = entries.next() {
            claim(&mut found, header.debug_info_offset(), entry.range());
        }
    }
    // Clang writes no index, so its units are asked one by one.
    let is_complete = addresses.len() == found.values().flatten().collect::<HashSet<_>>().len();
    let mut headers = dwarf.units();
    while !is_complete && let Ok(Some(header)) = headers.next() {
        let offset = header.debug_info_offset().inspect(|&offset| passing(offset));
        let Some(offset) = offset.filter(|offset| !indexed.contains(offset)) else { continue };
        let Ok(mut ranges) = dwarf.unit(header).and_then(|unit| dwarf.unit_ranges(&unit)) else { continue };
        while let Ok(Some(range)) = ranges.next() {
            claim(&mut found, offset, range);
        }
    }
    found
}

/// With `-gsplit-dwarf`, a unit's functions are in its `.dwo` file, or in the `.dwp` file beside the binary.
fn in_split_unit(binary: &Binary, skeleton: UnitRef<Slice>, wanted: &[u64]) -> Option<Vec<Vec<Call>>> {
    let id = skeleton.dwo_id?;
    let read = |dwarf: &Dwarf<Slice>| {
        let mut unit = dwarf.unit(dwarf.units().next().ok()??).ok().filter(|unit| unit.dwo_id == Some(id))?;
        unit.copy_relocated_attributes(&skeleton);
        Some(functions_at(unit.unit_ref(dwarf), &Units::new(dwarf), wanted))
    };
    let in_package = open(binary, &binary.path.with_added_extension("dwp")).and_then(|image| {
        let sections = DwarfPackageSections::load(|id| Ok::<_, gimli::Error>(section(&image, id.dwo_name()))).ok()?;
        let package = sections.borrow(slice, Slice::new(&[], LittleEndian)).ok()?;
        read(&package.find_cu(id, skeleton.dwarf).ok()??)
    });
    in_package.or_else(|| {
        let name = text(&skeleton.attr_string(skeleton.dwo_name().ok()??).ok()?);
        let folder = skeleton.comp_dir.map(|folder| text(&folder)).unwrap_or_default();
        let sections = load(&open(binary, &Path::new(&folder).join(name))?, SectionId::dwo_name);
        let mut dwarf = sections.borrow(slice);
        dwarf.make_dwo(skeleton.dwarf);
        read(&dwarf)
    })
}
