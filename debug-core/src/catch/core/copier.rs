//! Sends a process's memory, if need be in several rounds: each sends the pages whose hash differs from the last.
//!
//! Reading and hashing is many times faster than any link, so the last round, for which the process is held, is short.
//! Unlike a fork or the kernel's dirty bits, this changes nothing in the process and sees what devices and other
//! processes have written.

use std::collections::{HashMap, HashSet};
use std::io::IoSliceMut;
use std::ops::Range;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use xxhash_rust::xxh3::xxh3_64;

use super::layout::Layout;
use super::{PAGE_BYTES, ThreadState, elf, notes};
use crate::bundle::{BLOCK_BYTES, Part, Shortfall, blocks};
use crate::catch::fault::Fault;
use crate::catch::outbox::Outbox;
use crate::catch::pace::{ESSENTIAL_BYTES, Pace};
use crate::protocol::CatchEvent;
use crate::snapshot::Memory;
use crate::target::Process;
use crate::{Context, Result};

/// A process this small is as quickly sent as hashed twice.
const SMALL_BYTES: u64 = 16 << 20;
const MAX_EARLY_ROUNDS: usize = 4;
/// In a process too large for a hash of each page, one hash covers several.
const MAX_HASHES: u64 = 2 << 20;

pub struct Core {
    pub parts: Vec<Part>,
    pub shortfall: Shortfall,
}

/// What a round did with one block.
struct Visit {
    hashes: Box<[u64]>,
    changed_bytes: u64,
}

pub struct Copier<'a> {
    outbox: &'a Outbox<'a>,
    process: &'a Process,
    /// A live thread of it.
    tid: i32,
    memory: Memory,
    /// The paths of the mapped files that the bundle holds.
    bundled: HashSet<String>,
    source: u32,
    /// About how many will be stored.
    pub bytes: u64,
    /// How many bytes one hash covers.
    grain: usize,
    /// Of each block of the last round.
    hashes: HashMap<Range<u64>, Box<[u64]>>,
}

impl<'a> Copier<'a> {
    pub fn new(outbox: &'a Outbox, process: &'a Process, tid: i32, bundled: HashSet<String>) -> Result<Self> {
        let failed = || outbox.catch.failed(process);
        let bytes = Layout::read(tid, &bundled).with_context(failed)?.stored_bytes();
        outbox.catch.tell(CatchEvent::Expect(bytes));
        let grain = (bytes / MAX_HASHES).next_power_of_two().clamp(PAGE_BYTES, BLOCK_BYTES) as usize;
        let (memory, source) = (Memory::open(tid).with_context(failed)?, outbox.new_source());
        Ok(Self { outbox, process, tid, memory, bundled, source, bytes, grain, hashes: HashMap::new() })
    }

    /// Sends memory while the process runs, for as long as each round leaves much less for the next.
    pub fn send_ahead(&mut self) -> Result<()> {
        let mut last = u64::MAX;
        for _ in 0..MAX_EARLY_ROUNDS {
            let layout = self.layout()?;
            let sent = if layout.stored_bytes() < SMALL_BYTES { 0 } else { self.early_round(&layout)? };
            if sent < SMALL_BYTES || sent > last / 2 {
                break;
            }
            last = sent;
        }
        self.outbox.drain();
        Ok(())
    }

    /// The process must be held. The core's first thread is the first of `threads`.
    pub fn finish(self, threads: &[ThreadState], fault: Option<&Fault>, pace: Pace) -> Result<Core> {
        let mut layout = self.layout()?;
        let all = layout.blocks_by_worth(threads.iter().map(ThreadState::stack_pointer).collect());
        let essential = all
            .iter()
            .scan(ESSENTIAL_BYTES, |left, block| left.checked_sub(block.end - block.start).map(|rest| *left = rest));
        let (essential, rest) = all.split_at(essential.count());
        self.send_changes(essential, pace.essential(true))?;
        let late = rest.iter().zip(self.send_changes(rest, pace)?).filter(|(_, visit)| visit.is_none());
        let (stale, missing): (HashSet<_>, HashSet<_>) =
            late.map(|(block, _)| block.clone()).partition(|block| self.hashes.contains_key(block));
        layout.leave_out(&missing);

        // A process that was killed meanwhile has left zeros in place of its memory.
        let notes = notes::encode(self.process, self.tid, threads, fault, &layout.files);
        let notes = notes.with_context(|| self.outbox.catch.failed(self.process))?;
        let head = self.outbox.send_bytes(&elf::head(&layout.segments, &notes), pace.essential(true))?;
        let memory = layout.stored().map(|range| Part { source: self.source, range });
        let [stale_bytes, missing_bytes] = [stale, missing].map(|all| all.iter().map(|it| it.end - it.start).sum());
        let shortfall = Shortfall { stale_bytes, missing_bytes, missing_files: 0 };
        Ok(Core { parts: head.into_iter().chain(memory).collect(), shortfall })
    }

    fn layout(&self) -> Result<Layout> {
        Layout::read(self.tid, &self.bundled).with_context(|| self.outbox.catch.failed(self.process))
    }

    /// Returns how many bytes had changed.
    fn early_round(&mut self, layout: &Layout) -> Result<u64> {
        let all: Vec<_> = layout.stored().flat_map(blocks).collect();
        let visits = self.send_changes(&all, Pace::UNHURRIED)?;
        let changed_bytes = visits.iter().flatten().map(|visit| visit.changed_bytes).sum();
        self.hashes = all.into_iter().zip(visits).filter_map(|(block, visit)| Some((block, visit?.hashes))).collect();
        Ok(changed_bytes)
    }

    fn send_changes(&self, all: &[Range<u64>], pace: Pace) -> Result<Vec<Option<Visit>>> {
        self.outbox.each_block((self.source, pace), all, |worker, block, buffer| {
            self.read(block.start, buffer);
            let hashes: Box<[u64]> = buffer.chunks(self.grain).map(xxh3_64).collect();
            let earlier = self.hashes.get(block);
            let has_changed: Vec<bool> =
                (0..hashes.len()).map(|at| earlier.is_none_or(|it| it[at] != hashes[at])).collect();
            let (mut start, mut changed_bytes) = (0, 0);
            for run in has_changed.chunk_by(|one, next| one == next) {
                let end = (start + run.len() * self.grain).min(buffer.len());
                if run[0] {
                    worker.send(block.start + start as u64, &buffer[start..end]);
                    changed_bytes += (end - start) as u64;
                }
                start = end;
            }
            Visit { hashes, changed_bytes }
        })
    }

    /// What cannot be read becomes zeros.
    fn read(&self, address: u64, buffer: &mut [u8]) {
        let remote = [RemoteIoVec { base: address as usize, len: buffer.len() }];
        let read = process_vm_readv(Pid::from_raw(self.tid), &mut [IoSliceMut::new(buffer)], &remote).unwrap_or(0);
        // The slower way also reads pages that the process has closed to itself.
        let addresses = (address + read as u64..).step_by(PAGE_BYTES as usize);
        for (address, page) in addresses.zip(buffer[read..].chunks_mut(PAGE_BYTES as usize)) {
            let read = self.memory.fill(address, page);
            page[read..].fill(0);
        }
    }
}
