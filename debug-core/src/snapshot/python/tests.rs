//! The walk over made-up structures. The end-to-end tests read each real version.

use std::fs::File;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::root::Root;
use crate::snapshot::maze::{self, Word};
use crate::symbols::Image;

/// The walk never reads it.
static BINARY: LazyLock<Arc<Binary>> = LazyLock::new(|| {
    let image = Image::map(&File::open("/proc/self/exe").unwrap()).unwrap();
    Arc::new(Binary::new("python".into(), Root::new(Path::new("/")).unwrap().into(), image))
});

/// From 3.13 the offsets come from the target, and so can be anything.
fn layouts() -> impl Strategy<Value = Layout> {
    (8..=15u8, prop::array::uniform32(0..200u16)).prop_map(|(minor, offsets)| {
        let mut list = vec![u64::from_le_bytes(*b"xdebugpy"), 0, 0];
        list.extend(offsets.iter().chain(&offsets).map(|&offset| u64::from(offset & !6)));
        let words: Vec<Word> = list.into_iter().map(Word::Number).collect();
        maze::with(&words, |memory, runtime| Layout::of(minor, runtime, memory)).unwrap()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn a_walk_of_any_memory_ends_within_its_bounds(layout in layouts(), words in maze::words(256)) {
        maze::with(&words, |memory, start| {
            let own_tids = Vec::from_iter(0..128);
            let mut threads = threads(&layout, start, memory, &own_tids);
            assert!(threads.keys().all(|tid| own_tids.contains(tid)));
            threads.insert(1, (start, start));

            let python = Python { binary: BINARY.clone(), layout, threads };
            let positions: Vec<Position> = python.stack(1, memory).runs.into_iter().flat_map(|run| run.positions).collect();
            assert!(positions.len() <= MAX_FRAMES);
            for &position in positions.iter().take(4) {
                let Place { function, file, line } = python.place(position, memory);
                assert!(function.iter().chain(&file).all(|text| text.chars().count() as u64 <= MAX_CHARACTERS));
                assert_ne!(line, Some(0));
            }
        });
    }

    #[test]
    fn a_string_of_each_width_is_read_back(layout in layouts(), text in "[a-z]{1,9}|[a-zé]{1,9}|[a-z語]{1,9}|[a-z🐍]{1,9}") {
        let widest = text.chars().max().unwrap();
        let width = [1, 2, 4][usize::from(widest > '\u{ff}') + usize::from(widest > '\u{ffff}')];
        let (ascii, other) = layout.characters();
        let mut object = vec![0; if text.is_ascii() { ascii } else { other } as usize];
        (object[16], object[32]) = (text.chars().count() as u8, width << 2 | 32 | u8::from(text.is_ascii()) << 6);
        object.extend(text.chars().flat_map(|it| u32::from(it).to_le_bytes().into_iter().take(width.into())));
        object.extend([0; 7]);

        let words: Vec<Word> = object.as_chunks().0.iter().map(|word| Word::Number(u64::from_le_bytes(*word))).collect();
        let python = Python { binary: BINARY.clone(), layout, threads: HashMap::new() };
        prop_assert_eq!(maze::with(&words, |memory, start| python.string(start, memory)), Some(text));
    }
}
