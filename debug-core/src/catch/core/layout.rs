//! Decides which of a process's memory goes into its core.
//!
//! | Mapping | Stored |
//! |---|---|
//! | private memory | the pages that were touched; the rest reads as zeros |
//! | a program or library in the bundle | what was written to, and its first page; the rest is read from the file |
//! | a program or library that is gone | all of it |
//! | shared memory, or a small or changed data file | the pages that the process has touched |
//! | a large data file, a device, or `MADV_DONTDUMP` | nothing |

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;

use object::elf::{PF_R, PF_W, PF_X};

use super::PAGE_BYTES;
use super::pages::Pages;
use crate::bundle::{BLOCK_BYTES, blocks};
use crate::target::Mapping;

/// Zeros cost almost nothing, and each segment costs gdb time.
const MAX_BRIDGED_GAP: u64 = 64 << 10;
const MAX_DATA_FILE_BYTES: u64 = 16 << 20;

#[derive(Debug, PartialEq, Eq)]
pub struct Segment {
    pub addresses: Range<u64>,
    /// How much of its start the core holds.
    pub stored: u64,
    pub flags: u32,
}

/// Part of a file that the bundle holds.
pub struct MappedFile {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub path: String,
}

#[derive(Default)]
pub struct Layout {
    pub segments: Vec<Segment>,
    pub files: Vec<MappedFile>,
}

/// An entry of `smaps`.
struct Usage {
    mapping: Mapping,
    /// In memory or in swap.
    touched: u64,
    /// Its own copies of pages, in memory or in swap.
    written: u64,
    flags: String,
}

impl Layout {
    pub fn read(tid: i32, bundled: &HashSet<String>) -> io::Result<Self> {
        let (usages, pages) = (usages(tid)?, Pages::open(tid)?);
        let lost_code = usages.iter().map(|usage| &usage.mapping).filter(|it| it.is_code() && it.is_deleted);
        let lost_libraries: HashSet<&str> = lost_code.map(|it| &*it.path).collect();
        let mut layout = Self::default();
        for usage @ Usage { mapping, .. } in &usages {
            let (all, length, path) = (mapping.addresses.clone(), mapping.length(), &*mapping.path);
            let mut add =
                |addresses, stored| layout.segments.push(Segment { addresses, stored, flags: elf_flags(mapping) });
            if ["dd", "io", "pf"].into_iter().any(|flag| usage.has_flag(flag)) || mapping.is_device() {
                continue;
            }
            let is_lost = mapping.is_deleted && lost_libraries.contains(path);
            if bundled.contains(path) && mapping.allows('p') {
                // gdb finds the build id in the first page.
                let first_page = if mapping.offset == 0 { PAGE_BYTES } else { 0 };
                add(all.clone(), if usage.written > 0 { length } else { first_page });
                layout.files.push(MappedFile { addresses: all, offset: mapping.offset, path: path.into() });
            } else if path == "[vdso]" || (is_lost && mapping.allows('p') && mapping.allows('r')) {
                add(all, length);
            } else if mapping.file.is_none() {
                // Reading an untouched page that the program fills on demand would wait for the program.
                let gap = if usage.has_flag("um") { 0 } else { MAX_BRIDGED_GAP };
                let runs = pages.touched(&all, usage.touched, gap)?;
                let first = runs.first().map_or(all.end, |run| run.start);
                if first > all.start && mapping.allows('r') {
                    add(all.start..first, 0);
                }
                for (index, run) in runs.iter().enumerate() {
                    add(run.start..runs.get(index + 1).map_or(all.end, |next| next.start), run.end - run.start);
                }
            } else if usage.holds_state() || usage.touched <= MAX_DATA_FILE_BYTES {
                pages
                    .touched(&all, usage.touched, 0)?
                    .into_iter()
                    .for_each(|run| add(run.clone(), run.end - run.start));
            }
        }
        Ok(layout)
    }

    pub fn stored(&self) -> impl Iterator<Item = Range<u64>> {
        self.segments.iter().map(Segment::stored_addresses).filter(|addresses| !addresses.is_empty())
    }

    pub fn stored_bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.stored).sum()
    }

    /// The stored blocks, for a capture that may be cut short: the innermost part of each stack, and then the smallest
    /// segments first. Those hold the variables of libraries and threads, and the loader's lists.
    pub fn blocks_by_worth(&self, mut stack_pointers: Vec<u64>) -> Vec<Range<u64>> {
        stack_pointers.sort_unstable();
        let mut ranked = Vec::new();
        for all in self.stored() {
            ranked.extend(blocks(all.clone()).map(|block| {
                let below = &stack_pointers[..stack_pointers.partition_point(|&pointer| pointer < block.end)];
                let is_stack = below.last() >= Some(&block.start.saturating_sub(BLOCK_BYTES).max(all.start));
                (if is_stack { 0 } else { all.end - all.start }, block)
            }));
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, block)| block).collect()
    }

    /// No segment covers these blocks afterwards, so that a debugger cannot take them for zeros.
    pub fn leave_out(&mut self, missing: &HashSet<Range<u64>>) {
        for segment in std::mem::take(&mut self.segments) {
            let (stored, Segment { addresses, flags, .. }) = (segment.stored_addresses(), segment);
            let mut keep = |addresses: Range<u64>, stored| {
                self.segments.extend((!addresses.is_empty()).then_some(Segment { addresses, stored, flags }));
            };
            let mut start = addresses.start;
            for block in blocks(stored.clone()).filter(|block| missing.contains(block)) {
                keep(start..block.start, block.start - start);
                start = block.end;
            }
            keep(start..addresses.end, stored.end - start);
        }
    }
}

impl Segment {
    fn stored_addresses(&self) -> Range<u64> {
        self.addresses.start..self.addresses.start + self.stored
    }
}

impl Usage {
    fn has_flag(&self, flag: &str) -> bool {
        self.flags.split(' ').any(|own| own == flag)
    }

    /// Whether it is more than a view of a file that outlives the process.
    fn holds_state(&self) -> bool {
        self.written > 0 || self.mapping.is_deleted || self.mapping.path.starts_with("/dev/")
    }
}

fn elf_flags(mapping: &Mapping) -> u32 {
    [('r', PF_R), ('w', PF_W), ('x', PF_X)].iter().filter(|it| mapping.allows(it.0)).map(|it| it.1.0).sum()
}

fn usages(tid: i32) -> io::Result<Vec<Usage>> {
    let mut usages: Vec<Usage> = Vec::new();
    for line in BufReader::with_capacity(1 << 16, File::open(format!("/proc/{tid}/smaps"))?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        let (key, value) = line.split_once(' ').unwrap_or_default();
        let Some((key, last)) = key.strip_suffix(':').zip(usages.last_mut()) else {
            usages.extend(Mapping::parse(&line).map(|mapping| Usage {
                mapping,
                touched: 0,
                written: 0,
                flags: String::new(),
            }));
            continue;
        };
        let bytes = || value.trim().trim_end_matches(" kB").parse::<u64>().unwrap_or(0) << 10;
        match key {
            "Rss" | "Shared_Hugetlb" | "Private_Hugetlb" => last.touched += bytes(),
            "Anonymous" => last.written += bytes(),
            "Swap" => (last.touched, last.written) = (last.touched + bytes(), last.written + bytes()),
            "VmFlags" => last.flags = value.into(),
            _ => {}
        }
    }
    Ok(usages)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each segment is so many pages that are stored, and so many that are not.
    fn layout(sizes: &[(u64, u64)]) -> Layout {
        let segment = |(index, &(stored, rest)): (u64, &(u64, u64))| {
            let start = (index << 32) + PAGE_BYTES;
            Segment { addresses: start..start + (stored + rest) * PAGE_BYTES, stored: stored * PAGE_BYTES, flags: 6 }
        };
        Layout { segments: (0..).zip(sizes).map(segment).collect(), files: Vec::new() }
    }

    #[test]
    fn a_stack_comes_before_variables_and_those_before_a_heap() {
        let order = layout(&[(1000, 0), (2, 0), (2000, 0)]).blocks_by_worth(vec![(2 << 32) + 5 * BLOCK_BYTES + 8]);
        let starts: Vec<u64> = order.iter().take(4).map(|block| block.start).collect();
        let stack = |block| (2 << 32) + block * BLOCK_BYTES;
        assert_eq!(starts, [stack(5), stack(6), (1 << 32) + PAGE_BYTES, PAGE_BYTES]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn only_what_is_left_out_goes(sizes in prop::collection::vec((0..300u64, 0..3u64), 1..4), choice: u32) {
            let mut layout = layout(&sizes);
            let covered = |layout: &Layout| layout.segments.iter().map(|it| it.addresses.end - it.addresses.start).sum::<u64>();
            let (before, mut choices) = (covered(&layout), (0..).map(|bit| choice >> bit & 1 == 1));
            let (missing, kept): (Vec<_>, Vec<_>) = layout.stored().flat_map(blocks).partition(|_| choices.next().unwrap());
            layout.leave_out(&missing.iter().cloned().collect());
            prop_assert_eq!(Vec::from_iter(layout.stored().flat_map(blocks)), kept);
            prop_assert_eq!(before - covered(&layout), missing.iter().map(|block| block.end - block.start).sum::<u64>());
        }
    }
}
