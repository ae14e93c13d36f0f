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
        let stored = self.segments.iter().filter(|segment| segment.stored > 0);
        stored.map(|segment| segment.addresses.start..segment.addresses.start + segment.stored)
    }

    pub fn stored_bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.stored).sum()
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
