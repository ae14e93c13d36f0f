//! The note for a breakpoint that was not found: what the user may have meant, from the program's symbol table.

use std::collections::BTreeSet;
use std::fs::File;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol, ReadCache, SymbolKind};

use crate::session::Session;

const SHOWN: usize = 3;
/// The target is stopped meanwhile.
const MAX_SYMBOLS: usize = 200_000;

pub fn pending_note(session: &Session, location: &str) -> String {
    let (kind, wanted) = match location.rsplit_once(':') {
        Some((file, line)) if line.parse::<u32>().is_ok() => (SymbolKind::File, file.rsplit('/').next()),
        _ => (SymbolKind::Text, location.split(['(', '<']).next().and_then(|name| name.rsplit([':', ' ']).next())),
    };
    let program = File::open(format!("/proc/{}/exe", session.process.pid)).ok();
    let own_libraries = session.modules.iter().filter(|module| {
        module.path != session.process.executable && module.file.as_ref().is_some_and(|file| file.has_debug_info)
    });
    let files = program.into_iter().chain(own_libraries.filter_map(|module| session.root.open(&module.path).ok()));
    let symbols: Vec<String> = files.flat_map(|file| symbols(file, kind)).take(MAX_SYMBOLS).collect();
    let near = closest(wanted.unwrap_or(location), symbols.iter().flat_map(|symbol| identifiers(symbol)));

    let note = format!("`{location}` is not found yet; the breakpoint stays pending, since a library may bring it");
    if near.is_empty() { note } else { format!("{note} (near matches: {})", near.join(", ")) }
}

fn symbols(file: File, kind: SymbolKind) -> Vec<String> {
    let data = ReadCache::new(file);
    let Ok(elf) = ElfFile64::<LittleEndian, _>::parse(&data) else { return Vec::new() };
    let symbols = elf.symbols().chain(elf.dynamic_symbols()).filter(|symbol| symbol.kind() == kind);
    symbols.take(MAX_SYMBOLS).filter_map(|symbol| symbol.name().ok().map(Into::into)).collect()
}

/// The names in a symbol. A mangled one gives each with its length in front, which is far quicker than demangling.
fn identifiers(symbol: &str) -> Vec<&str> {
    if !symbol.starts_with("_Z") && !symbol.starts_with("_R") {
        return vec![symbol];
    }
    let (mut names, mut rest) = (Vec::new(), symbol);
    while let Some(start) = rest.find(|character: char| character.is_ascii_digit()) {
        let after = rest[start..].trim_start_matches(|character: char| character.is_ascii_digit());
        let length = rest[start..rest.len() - after.len()].parse().unwrap_or_default();
        let (name, tail) = after.split_at_checked(length).unwrap_or(("", after));
        names.push(name);
        rest = tail;
    }
    names
}

fn closest<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let (lower, tolerance) = (wanted.to_lowercase(), wanted.len().div_ceil(3).min(3));
    let names: BTreeSet<&str> = names.filter(|name| name.len().abs_diff(wanted.len()) <= tolerance).collect();
    let scored = names.into_iter().map(|name| (strsim::osa_distance(&lower, &name.to_lowercase()), name));
    let near: BTreeSet<_> = scored.filter(|&(distance, name)| distance <= tolerance && name != wanted).collect();
    near.into_iter().take(SHOWN).map(|(_, name)| name).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_typing_slip_finds_the_name_inside_a_mangled_symbol() {
        let symbols = ["_ZL6GetDimN4sycl3_V12idILi1EEEi", "main", "get_dim", "Transform"];
        assert_eq!(closest("GetDmi", symbols.into_iter().flat_map(identifiers)), ["GetDim", "get_dim"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn mangled_names_come_back(names in prop::collection::vec("[a-z][a-z0-9]{0,20}", 1..5), junk in ".{0,20}") {
            let mangled: String = names.iter().map(|name| format!("{}{name}", name.len())).collect();
            let symbol = format!("_ZN{mangled}E{junk}");
            prop_assert_eq!(&identifiers(&symbol)[..names.len()], &names[..]);
        }
    }
}
