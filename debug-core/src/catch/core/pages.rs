//! Finds the pages of a mapping that are in memory or in swap, without touching any.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use nix::errno::Errno;

use super::PAGE_BYTES;

/// `struct pm_scan_arg`
#[repr(C)]
#[derive(Default)]
struct Scan {
    size: u64,
    flags: u64,
    start: u64,
    end: u64,
    walk_end: u64,
    regions: u64,
    region_count: u64,
    max_pages: u64,
    inverted: u64,
    all_of: u64,
    any_of: u64,
    reported: u64,
}

nix::ioctl_readwrite!(pagemap_scan, b'f', 16, Scan);

pub struct Pages(File);

impl Pages {
    pub fn open(tid: i32) -> io::Result<Self> {
        File::open(format!("/proc/{tid}/pagemap")).map(Self)
    }

    /// The runs of such pages, joined across gaps of up to `gap`. `bytes` is how much of them `smaps` counts.
    pub fn touched(&self, addresses: &Range<u64>, bytes: u64, gap: u64) -> io::Result<Vec<Range<u64>>> {
        let mut runs: Vec<Range<u64>> = Vec::new();
        let mut add = |run: Range<u64>| match runs.last_mut() {
            Some(last) if run.start <= last.end + gap => last.end = run.end,
            _ => runs.push(run),
        };
        match bytes {
            0 => {}
            _ if bytes == addresses.end - addresses.start => add(addresses.clone()),
            _ => match self.scan(addresses, &mut add) {
                Err(Errno::ENOTTY) => self.read_each(addresses, &mut add)?,
                scanned => scanned?,
            },
        }
        Ok(runs)
    }

    /// Skips what has no page tables, so a terabyte takes microseconds. Linux has had it since 6.7.
    fn scan(&self, addresses: &Range<u64>, add: &mut impl FnMut(Range<u64>)) -> nix::Result<()> {
        const PRESENT_OR_SWAPPED: u64 = 1 << 3 | 1 << 4;
        let mut regions = [[0u64; 3]; 512];
        let mut scan = Scan {
            size: size_of::<Scan>() as u64,
            start: addresses.start,
            end: addresses.end,
            region_count: regions.len() as u64,
            any_of: PRESENT_OR_SWAPPED,
            reported: PRESENT_OR_SWAPPED,
            ..Scan::default()
        };
        while scan.start < scan.end {
            scan.regions = regions.as_mut_ptr() as u64;
            // SAFETY: the kernel writes to `scan`, and to as many regions as it is told of.
            let count = unsafe { pagemap_scan(self.0.as_raw_fd(), &mut scan) }?;
            regions[..count as usize].iter().for_each(|&[start, end, _]| add(start..end));
            scan.start = if count == 0 { scan.end } else { scan.walk_end };
        }
        Ok(())
    }

    fn read_each(&self, addresses: &Range<u64>, add: &mut impl FnMut(Range<u64>)) -> io::Result<()> {
        const ENTRY_BYTES: u64 = 8;
        const AT_ONCE: u64 = 1 << 15;
        let (mut buffer, zeros) =
            (vec![0; (AT_ONCE * ENTRY_BYTES) as usize], vec![0; (AT_ONCE * ENTRY_BYTES) as usize]);
        let pages = addresses.start / PAGE_BYTES..addresses.end / PAGE_BYTES;
        for first in pages.clone().step_by(AT_ONCE as usize) {
            let entries = &mut buffer[..((pages.end - first).min(AT_ONCE) * ENTRY_BYTES) as usize];
            self.0.read_exact_at(entries, first * ENTRY_BYTES)?;
            if *entries != zeros {
                // The two highest bits say "present" and "swapped".
                let touched = (first..).zip(entries.as_chunks::<8>().0).filter(|(_, entry)| entry[7] >> 6 != 0);
                touched.for_each(|(page, _)| add(page * PAGE_BYTES..(page + 1) * PAGE_BYTES));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_and_new_kernels_find_the_same_pages() {
        let mut memory = memmap2::MmapMut::map_anon(64 << 20).unwrap();
        let _ = memory.advise(memmap2::Advice::NoHugePage);
        let start = memory.as_ptr() as u64;
        // More runs than one scan returns.
        let offsets: Vec<u64> = (0..1500).map(|index| index * 3 * PAGE_BYTES).collect();
        offsets.iter().for_each(|&offset| memory[offset as usize] = 1);
        let expected: Vec<_> = offsets.iter().map(|offset| start + offset..start + offset + PAGE_BYTES).collect();

        let (pages, all) = (Pages::open(std::process::id() as i32).unwrap(), start..start + memory.len() as u64);
        assert_eq!(pages.touched(&all, 1, 0).unwrap(), expected);
        assert_eq!(pages.touched(&all, 1, 2 * PAGE_BYTES).unwrap().len(), 1);
        let mut one_by_one = Vec::new();
        pages.read_each(&all, &mut |run| one_by_one.push(run)).unwrap();
        assert_eq!(one_by_one, expected);
    }
}
