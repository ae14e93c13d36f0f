//! Finds the compilation units that hold the wanted addresses, and reads only those, one at a time.
//!
//! `addr2line` first parses the head of every unit, which for a large program takes more time and memory than all else.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::Path;

use gimli::{DebugInfoOffset, Dwarf, DwarfPackageSections, DwarfSections, LittleEndian, SectionId, UnitRef};

use super::claims::Claims;
use super::debug_files::open;
use super::inflate::MAX_IN_MEMORY;
use super::mapped::Mapped;
use super::unit::{Call, Units, functions_at};
use super::{Binary, DebugFiles, Image, Place, Slice, lines, text};

/// How far through the units to read before giving their pages back.
const RESIDENT_BYTES: usize = 16 << 20;

/// The places of each of the sorted addresses, innermost first.
pub fn places(binary: &Binary, debug: &Image, addresses: &[u64], files: &DebugFiles) -> Vec<Vec<Place>> {
    let supplement = files.supplement(binary, debug).map(|image| load(&image, |id| Some(id.name()), u64::MAX));
    let read = |extent| places_in(binary, &load(debug, |id| Some(id.name()), extent), supplement.as_ref(), addresses);
    let extent = end_of_needed_units(debug, addresses).unwrap_or(u64::MAX);
    match read(extent) {
        // With link-time optimisation, a unit's names are in later ones.
        (_, farthest) if farthest >= extent && extent != u64::MAX => read(u64::MAX).0,
        (all, _) => all,
    }
}

/// Inflating the C library's units is most of a small snapshot, and the later ones are seldom needed. A large section is
/// not worth the risk of inflating it twice.
fn end_of_needed_units(debug: &Image, addresses: &[u64]) -> Option<u64> {
    debug.inflated_size(SectionId::DebugInfo.name()).filter(|&size| size <= MAX_IN_MEMORY)?;
    let index = section(debug, Some(SectionId::DebugAranges.name()));
    let claims = Claims::in_index(&slice(&index).into(), addresses);
    let last = claims.by_unit.keys().last().filter(|_| claims.are_complete())?;
    claims.indexed.iter().filter(|&unit| unit > last).min().map(|next| next.0 as u64)
}

/// With the highest offset that a reference between units led to.
fn places_in(
    binary: &Binary,
    sections: &DwarfSections<Mapped>,
    supplement: Option<&DwarfSections<Mapped>>,
    addresses: &[u64],
) -> (Vec<Vec<Place>>, u64) {
    let dwarf = sections.borrow_with_sup(supplement, slice);
    let units = Units::new(&dwarf);
    let mut released_at = 0;
    let mut passing = |unit: DebugInfoOffset| {
        if unit.0.abs_diff(released_at) > RESIDENT_BYTES {
            released_at = unit.0;
            sections.borrow(Mapped::release);
        }
    };

    let mut claims = Claims::in_index(&dwarf.debug_aranges, addresses);
    if !claims.are_complete() {
        claims.ask_the_rest(&dwarf, &mut passing);
    }

    let mut all = vec![Vec::<Place>::new(); addresses.len()];
    for (offset, mut indexes) in claims.by_unit {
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
    (all, units.farthest.get() as u64)
}

/// Of compressed units, only the first `extent` bytes are read.
fn load(image: &Image, name: impl Fn(SectionId) -> Option<&'static str>, extent: u64) -> DwarfSections<Mapped> {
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
        let units_name = name(DebugInfo);
        let units = move || units_name.and_then(|name| image.start_of_section(name, extent)).unwrap_or_default().data;
        let is_slow = units_name.and_then(|name| image.inflated_size(name)).is_some();
        let mut helper = is_slow.then(|| std::thread::Builder::new().spawn_scoped(scope, units).ok()).flatten();
        let others: HashMap<SectionId, Mapped> = NEEDED.into_iter().map(|id| (id, section(image, name(id)))).collect();
        let Ok(sections) = DwarfSections::load(|id| {
            Ok::<_, Infallible>(match id {
                DebugInfo => helper.take().and_then(|helper| helper.join().ok()).unwrap_or_else(units),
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
        let sections = load(&open(binary, &Path::new(&folder).join(name))?, SectionId::dwo_name, u64::MAX);
        let mut dwarf = sections.borrow(slice);
        dwarf.make_dwo(skeleton.dwarf);
        read(&dwarf)
    })
}
