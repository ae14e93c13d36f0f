//! A compilation unit's line table.

use std::path::{Component, PathBuf};

use gimli::UnitRef;

use super::{Slice, text, within};

/// A file, by its number in the unit, and a line.
pub type Position = (u64, u32);

/// Where each of the sorted addresses is.
pub fn rows_at(unit: UnitRef<Slice>, addresses: &[u64]) -> Vec<Option<Position>> {
    let mut found = vec![None; addresses.len()];
    let Some(mut rows) = unit.line_program.clone().map(|program| program.rows()) else { return found };
    let mut previous: Option<(u64, Position)> = None;
    let mut is_discarded = false;
    let mut missing = addresses.len();
    while missing > 0
        && let Ok(Some((_, row))) = rows.next_row()
    {
        match previous {
            None => is_discarded = row.address() == 0,
            Some((start, position)) if !is_discarded => {
                for slot in &mut found[within(addresses, start, row.address())] {
                    missing -= usize::from(slot.replace(position).is_none());
                }
            }
            Some(_) => {}
        }
        let line = row.line().map_or(0, |line| line.get() as u32);
        previous = (!row.end_sequence()).then_some((row.address(), (row.file_index(), line)));
    }
    found
}

/// The path that a file had when it was compiled.
pub fn file(unit: UnitRef<Slice>, number: u64) -> Option<String> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(number)?;
    let mut path = PathBuf::from(unit.comp_dir.map(|folder| text(&folder)).unwrap_or_default());
    // Folder 0 is the one of the compilation, which may be relative too.
    let folder = file.directory(header).filter(|_| file.directory_index() != 0);
    for part in folder.into_iter().chain([file.path_name()]) {
        path.push(text(&unit.attr_string(part).ok()?));
    }
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir if tidy.file_name().is_some() => drop(tidy.pop()),
            Component::CurDir => {}
            part => tidy.push(part),
        }
    }
    Some(tidy.to_string_lossy().into_owned())
}
