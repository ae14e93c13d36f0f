//! The source lines around each frame: from the user's files, or else from the target's, where Python keeps them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Cursor;
use std::path::Path;

use super::{Excerpt, Origin, Thread};
use crate::agent::Client;
use crate::protocol::Wanted;
use crate::snapshot::AddressSpace;
use crate::source::is_source;

const CONTEXT_LINES: usize = 3;
const MAX_FILES: usize = 500;
const MAX_FILE_BYTES: usize = 4 << 20;
const MAX_LINE_CHARACTERS: usize = 240;

pub fn excerpts<'a>(threads: impl Iterator<Item = (&'a AddressSpace, &'a Thread)>, client: &Client) -> Vec<Excerpt> {
    let mut wanted: BTreeMap<&str, (&AddressSpace, BTreeSet<u32>)> = BTreeMap::new();
    for (space, thread) in threads {
        for frame in thread.frames.iter().filter(|frame| frame.origin == Origin::Python || frame.is_own()) {
            if let Some((file, line)) = frame.file.as_deref().zip(frame.line) {
                wanted.entry(file).or_insert((space, BTreeSet::new())).1.insert(line);
            }
        }
    }
    let mut excerpts = Vec::new();
    for (file, (space, numbers)) in wanted.into_iter().take(MAX_FILES) {
        // A script in the target is what runs there, whatever the user's copy has since become.
        let script = file.ends_with(".py").then(|| in_target(file, space)).flatten();
        let Some(text) = script.or_else(|| from_client(file, client)).or_else(|| in_target(file, space)) else {
            continue;
        };
        excerpts.extend(numbers.into_iter().filter_map(|line| around(file, &text, line)));
    }
    excerpts
}

fn from_client(file: &str, client: &Client) -> Option<String> {
    let mut buffer = Cursor::new(vec![0; MAX_FILE_BYTES].into_boxed_slice());
    client.fetch(Wanted::Source(file.into()), &mut buffer).ok()?.then_some(())?;
    Some(String::from_utf8_lossy(&buffer.get_ref()[..buffer.position() as usize]).into_owned())
}

fn in_target(file: &str, space: &AddressSpace) -> Option<String> {
    // A frame's file is whatever the target says it is, and the page is made to be passed around.
    is_source(Path::new(file)).then_some(())?;
    let folder = std::fs::read_link(format!("/proc/{}/cwd", space.tid)).unwrap_or_default();
    space.root.read_text(folder.join(file), MAX_FILE_BYTES as u64).ok()
}

fn around(file: &str, text: &str, line: u32) -> Option<Excerpt> {
    let skipped = (line as usize).saturating_sub(CONTEXT_LINES + 1);
    let lines = text.trim_start_matches('\u{feff}').lines().take(line as usize + CONTEXT_LINES).skip(skipped);
    let lines: Vec<String> = lines.map(|text| text.chars().take(MAX_LINE_CHARACTERS).collect()).collect();
    (skipped + lines.len() >= line as usize).then(|| Excerpt {
        file: file.into(),
        line,
        first_line: skipped as u32 + 1,
        lines,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::around;

    #[test]
    fn a_file_from_windows_gives_clean_lines_and_a_short_file_none() {
        let excerpt = around("a.c", "\u{feff}one\r\ntwo\r\nthree\r\nfour\r\nfive\r\n", 1).unwrap();
        assert_eq!((excerpt.first_line, excerpt.lines.join("|")), (1, "one|two|three|four".into()));
        assert!(around("a.c", "one\n", 2).is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_excerpt_holds_its_line(text in "[aé\r\n\n]{0,30}", line in prop_oneof![1..12u32, Just(u32::MAX)]) {
            let shown = around("a.c", &text, line).map(|it| it.lines[(line - it.first_line) as usize].clone());
            prop_assert_eq!(shown.as_deref(), text.lines().nth(line as usize - 1));
        }
    }
}
