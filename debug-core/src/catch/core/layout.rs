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

#[derive(Default)]
struct Mapping {
    addresses: Range<u64>,
    permissions: String,
    offset: u64,
    has_file: bool,
    path: String,
    /// In memory or in swap.
    touched: u64,
    /// Its own copies of pages, in memory or in swap.
    written: u64,
    flags: String,
}

impl Layout {
    pub fn read(tid: i32, bundled: &HashSet<String>) -> io::Result<Self> {
        let (mappings, pages) = (mappings(tid)?, Pages::open(tid)?);
        let with_code: HashSet<&str> = mappings.iter().filter(|it| it.allows('x')).map(|it| &*it.path).collect();
        let mut layout = Self::default();
        for mapping in &mappings {
            let (all, path) = (mapping.addresses.clone(), mapping.path.trim_end_matches(" (deleted)"));
            let length = all.end - all.start;
            let mut add =
                |addresses, stored| layout.segments.push(Segment { addresses, stored, flags: mapping.elf_flags() });
            if ["dd", "io", "pf"].into_iter().any(|flag| mapping.has_flag(flag)) || mapping.is_device() {
                continue;
            }
            if bundled.contains(path) && mapping.allows('p') {
                // gdb finds the build id in the first page.
                let first_page = if mapping.offset == 0 { PAGE_BYTES } else { 0 };
                add(all.clone(), if mapping.written > 0 { length } else { first_page });
                layout.files.push(MappedFile { addresses: all, offset: mapping.offset, path: path.into() });
            } else if path == "[vdso]" || mapping.is_lost_library(&with_code) {
                add(all, length);
            } else if !mapping.has_file {
                // Reading an untouched page that the program fills on demand would wait for the program.
                let gap = if mapping.has_flag("um") { 0 } else { MAX_BRIDGED_GAP };
                let runs = pages.touched(&all, mapping.touched, gap)?;
                let first = runs.first().map_or(all.end, |run| run.start);
                if first > all.start && mapping.allows('r') {
                    add(all.start..first, 0);
                }
                for (index, run) in runs.iter().enumerate() {
                    add(run.start..runs.get(index + 1).map_or(all.end, |next| next.start), run.end - run.start);
                }
            } else if mapping.holds_state() || mapping.touched <= MAX_DATA_FILE_BYTES {
                pages
                    .touched(&all, mapping.touched, 0)?
                    .into_iter()
                    .for_each(|run| add(run.clone(), run.end - run.start));
            }
        }
        Ok(layout)
    }

    pub fn stored(&self) -> impl Iterator<Item = Range<u64>> {
        let stored = self.segments.iter().filter(|segment| segment.stored > 0);
        stored.map(|segment| segment.addresses.start..segment.addresses.start + segment.stored)
    }

    pub fn stored_bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.stored).sum()
    }
}

impl Mapping {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = fields.next()?.split_once('-')?;
        Some(Self {
            addresses: hex(start)?..hex(end)?,
            permissions: fields.next()?.into(),
            offset: hex(fields.next()?)?,
            has_file: fields.next()? != "00:00",
            path: fields.nth(1).unwrap_or_default().trim_start().into(),
            ..Self::default()
        })
    }

    fn allows(&self, permission: char) -> bool {
        self.permissions.contains(permission)
    }

    fn elf_flags(&self) -> u32 {
        [('r', PF_R), ('w', PF_W), ('x', PF_X)].iter().filter(|it| self.allows(it.0)).map(|it| it.1.0).sum()
    }

    fn has_flag(&self, flag: &str) -> bool {
        self.flags.split(' ').any(|own| own == flag)
    }

    fn is_deleted(&self) -> bool {
        self.path.ends_with(" (deleted)")
    }

    /// Reading one could have effects.
    fn is_device(&self) -> bool {
        let is_memory = ["/dev/shm/", "/dev/zero", "/dev/hugepages/"].iter().any(|start| self.path.starts_with(start));
        self.path.starts_with("/dev/") && !is_memory
    }

    fn is_lost_library(&self, with_code: &HashSet<&str>) -> bool {
        self.has_file && self.allows('p') && self.allows('r') && self.is_deleted() && with_code.contains(&*self.path)
    }

    /// Whether it is more than a view of a file that outlives the process. Shared memory shows as a deleted file.
    fn holds_state(&self) -> bool {
        self.written > 0 || self.is_deleted() || self.path.starts_with("/dev/")
    }
}

fn mappings(tid: i32) -> io::Result<Vec<Mapping>> {
    let mut mappings: Vec<Mapping> = Vec::new();
    for line in BufReader::with_capacity(1 << 16, File::open(format!("/proc/{tid}/smaps"))?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        let (key, value) = line.split_once(' ').unwrap_or_default();
        let Some((key, last)) = key.strip_suffix(':').zip(mappings.last_mut()) else {
            mappings.extend(Mapping::parse(&line));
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
    Ok(mappings)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_mapping_keeps_any_path(start: u64, end: u64, offset: u64, path in "(/[a-z é\x1b:-]{0,20})?", junk in "[-0-9f x]{0,40}") {
            let mapping = Mapping::parse(&format!("{start:x}-{end:x} rw-p {offset:08x} fe:00 7    {path}")).unwrap();
            prop_assert_eq!((mapping.addresses, mapping.offset, mapping.has_file, mapping.path), (start..end, offset, true, path));
            Mapping::parse(&junk);
        }
    }
}
