//! Compresses and sends the content of a bundle, with a bound on what waits in the agent's memory.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::Catch;
use super::pace::Pace;
use crate::bundle::{Compressor, Entry, Kind, Part, ProcessRecord, blocks};
use crate::parallel::in_parallel;
use crate::protocol::{Capture, CatchEvent, Crash, Question};
use crate::stacks::{self, Report};
use crate::{Problem, Result};

/// How many blocks a worker takes at a time.
const BATCH: usize = 32;

pub struct Outbox<'a> {
    pub catch: &'a Catch<'a>,
    sources: AtomicU32,
    queued: Mutex<usize>,
}

/// What one thread needs to read and send blocks.
pub struct Worker<'a> {
    outbox: &'a Outbox<'a>,
    compressor: Compressor,
    source: u32,
    pace: Pace,
}

impl<'a> Outbox<'a> {
    pub fn new(catch: &'a Catch) -> Self {
        Self { catch, sources: 0.into(), queued: 0.into() }
    }

    pub fn new_source(&self) -> u32 {
        self.sources.fetch_add(1, Relaxed)
    }

    /// Calls `visit` for each block, on several threads, with a buffer of the block's length. A block for which it
    /// is too late gets `None`.
    pub fn each_block<T: Send>(
        &self,
        (source, pace): (u32, Pace),
        blocks: &[Range<u64>],
        visit: impl Fn(&mut Worker, &Range<u64>, &mut [u8]) -> T + Sync,
    ) -> Result<Vec<Option<T>>> {
        let client = self.catch.client;
        let results = in_parallel(blocks.chunks(BATCH).collect(), |batch| {
            let mut worker = Worker { outbox: self, compressor: Compressor::default(), source, pace };
            let mut buffer = Vec::new();
            let each = batch.iter().take_while(|_| !client.is_finishing()).map(|block| {
                (!pace.is_too_late()).then(|| {
                    buffer.resize((block.end - block.start) as usize, 0);
                    visit(&mut worker, block, &mut buffer)
                })
            });
            each.collect::<Vec<_>>()
        });
        if client.is_finishing() { Err(abandoned()) } else { Ok(results.into_iter().flatten().collect()) }
    }

    /// Sends a whole file, unless it gets too late for that. `read` fills a buffer from an offset.
    pub fn send(&self, length: u64, pace: Pace, read: impl Fn(u64, &mut [u8]) + Sync) -> Result<Option<Part>> {
        let (source, all) = (self.new_source(), Vec::from_iter(blocks(0..length)));
        let sent = self.each_block((source, pace), &all, |worker, block, buffer| {
            read(block.start, buffer);
            worker.send(block.start, buffer);
        })?;
        Ok((!sent.contains(&None)).then_some(Part { source, range: 0..length }))
    }

    pub fn send_bytes(&self, bytes: &[u8], pace: Pace) -> Result<Option<Part>> {
        self.send(bytes.len() as u64, pace, |at, buffer| buffer.copy_from_slice(&bytes[at as usize..][..buffer.len()]))
    }

    /// Waits until the queue is empty.
    pub fn drain(&self) {
        self.catch.client.flush();
        *self.queued.lock().expect("no holder panics") = 0;
    }

    /// Sends the rest, and waits until the client has stored it all.
    pub fn conclude(
        &self,
        report: &Report,
        crash: Option<Crash>,
        cores: Vec<(ProcessRecord, Vec<Part>)>,
        files: Vec<Entry>,
    ) -> Result<()> {
        let (mut processes, mut entries) = (Vec::new(), Vec::new());
        for (mut record, core) in cores {
            record.core = if processes.is_empty() { "core".into() } else { format!("core.{}", record.pid) };
            entries.push(Entry { path: record.core.clone(), kind: Kind::File(core) });
            processes.push(record);
        }
        entries.extend(files);
        stacks::send(self.catch.client, report);
        self.catch.tell(CatchEvent::Captured(Box::new(Capture { crash, processes, entries })));
        if self.catch.client.agrees(Question::Receipt) { Ok(()) } else { Err(abandoned()) }
    }
}

impl Worker<'_> {
    pub fn send(&mut self, start: u64, bytes: &[u8]) {
        let piece = self.compressor.piece(self.source, start, bytes);
        let mut queued = self.outbox.queued.lock().expect("no holder panics");
        *queued += piece.frame.len();
        self.outbox.catch.tell(CatchEvent::Piece(piece));
        if *queued > self.pace.backlog {
            self.outbox.catch.client.flush_within(self.pace.time_left());
            *queued = 0;
        }
    }
}

fn abandoned() -> Problem {
    Problem::new("the agent was stopped during the capture").hint("the target was released; try again")
}
