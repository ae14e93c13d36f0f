//! How the content of a bundle travels: as compressed pieces of numbered sources, and then a list of entries.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// No piece crosses a multiple of this. A block fits a CPU's own cache, where it is read, hashed and compressed.
pub const BLOCK_BYTES: u64 = 256 << 10;
/// The fastest level that still codes entropy. The target may be waiting.
const LEVEL: i32 = 1;

/// Bytes of a file or of an address space. A later piece replaces what it overlaps.
#[derive(Debug, Serialize, Deserialize)]
pub struct Piece {
    pub source: u32,
    pub range: Range<u64>,
    pub frame: Bytes,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub path: String,
    pub kind: Kind,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Kind {
    File(Vec<Part>),
    /// A second name for the file at this path of the archive.
    Link(String),
    Folder,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub source: u32,
    pub range: Range<u64>,
}

/// Cuts a range where blocks meet.
pub fn blocks(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    let from = move |start: u64| (start < end).then(|| start..(start | (BLOCK_BYTES - 1)).saturating_add(1).min(end));
    std::iter::successors(from(range.start), move |last| from(last.end))
}

pub struct Compressor(zstd::bulk::Compressor<'static>);

impl Default for Compressor {
    fn default() -> Self {
        let mut compressor = zstd::bulk::Compressor::new(LEVEL).expect("the level is valid");
        compressor.include_checksum(true).expect("zstd has checksums");
        Self(compressor)
    }
}

impl Compressor {
    pub fn frame(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.0.compress(bytes).expect("the output has room for any input")
    }

    pub fn piece(&mut self, source: u32, start: u64, bytes: &[u8]) -> Piece {
        Piece { source, range: start..start + bytes.len() as u64, frame: self.frame(bytes).into() }
    }
}
