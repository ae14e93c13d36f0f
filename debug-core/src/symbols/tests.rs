//! Real programs with damage in them, put through every reader of ELF and DWARF.

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use object::{Object, ObjectSection};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::{Binary, DebugFiles, Image};
use crate::elf::{Summary, linked_libraries};
use crate::root::Root;

const SOURCE: &str = "
    static inline __attribute__((always_inline)) int inner(volatile int *at) { return *at * 3; }
    int outer(volatile int *at) { int sum = 0; while (*at) sum += inner(at); return sum; }";
const WAYS: [&str; 4] = ["-shared -gdwarf-4", "-shared -gdwarf-5", "-shared -g -gz", "-c -g"];

static PROGRAMS: LazyLock<[Vec<u8>; 4]> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("sample.c"), SOURCE).unwrap();
    WAYS.map(|flags| {
        let mut compiler = Command::new("cc");
        compiler.current_dir(&folder).args(flags.split(' ')).args(["-O1", "-fPIC", "sample.c", "-o", "sample"]);
        assert!(
            compiler.arg(format!("-ffile-prefix-map={}=/build", folder.path().display())).status().unwrap().success()
        );
        std::fs::read(folder.path().join("sample")).unwrap()
    })
});

fn binary(bytes: Vec<u8>) -> Option<Binary> {
    Some(Binary::new("/none/sample".into(), Arc::new(Root::new(Path::new("/")).unwrap()), Image::new(bytes)?))
}

fn code_of(program: &[u8]) -> Vec<u64> {
    binary(program.into()).unwrap().code_sections().into_iter().flatten().step_by(2).collect()
}

/// The headers and each section, so that a small part is hit as often as a large one.
fn parts_of(program: &[u8]) -> Vec<(usize, usize)> {
    let image = Image::new(program.to_vec()).unwrap();
    let elf = image.elf().unwrap();
    let table = elf.elf_header().e_shoff.get(object::LittleEndian) as usize;
    let sections = elf.sections().filter_map(|it| it.file_range()).map(|(start, size)| (start as usize, size as usize));
    sections.filter(|part| part.1 > 0).chain([(0, 64), (64, 512), (table, program.len() - table)]).collect()
}

#[test]
fn the_samples_are_understood_while_they_are_sound() {
    for program in &PROGRAMS[..3] {
        let places = binary(program.clone()).unwrap().places(&code_of(program), &DebugFiles(&|_, _| Ok(false)), true);
        let names = |places: &[super::Place]| places.iter().flat_map(|it| it.function.clone()).collect::<Vec<_>>();
        assert!(places.iter().any(|places| names(places) == ["inner", "outer"]), "{places:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn each_address_of_a_damaged_program_gets_a_place(
        way in 0..WAYS.len(),
        damage in prop::collection::vec((any::<(Index, Index)>(), 1..9usize, prop_oneof![Just(0), Just(0xff), any::<u8>()]), 1..24),
        end in prop::option::weighted(0.1, any::<Index>()),
    ) {
        let (mut bytes, parts, mut addresses) = (PROGRAMS[way].clone(), parts_of(&PROGRAMS[way]), code_of(&PROGRAMS[way]));
        addresses.sort_unstable();
        for ((part, at), length, byte) in damage {
            let (start, size) = *part.get(&parts);
            bytes[start + at.index(size)..].iter_mut().take(length).for_each(|place| *place = byte);
        }
        bytes.truncate(end.map_or(usize::MAX, |end| end.index(bytes.len())));
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&bytes).unwrap();
        let _ = (Summary::read(file.try_clone().unwrap()), linked_libraries(file));

        let Some(binary) = binary(bytes) else { return Ok(()) };
        let files = DebugFiles(&|_, _| Ok(false));
        let _ = (binary.exported("outer"), binary.bias(0), binary.code_sections(), binary.debug_files_in_target());
        let _ = (binary.variable(addresses[0], &files), addresses.iter().filter_map(|&it| binary.rule(it)).count());
        let places = binary.places(&addresses, &files, true);
        prop_assert_eq!(places.iter().filter(|places| !places.is_empty()).count(), addresses.len());
    }
}
