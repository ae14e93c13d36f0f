//! Keeps pieces on the user's disk as they arrive, in any order, and then writes the archive from them.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::SystemTime;

use nix::fcntl::{FallocateFlags, fallocate};
use tar::{EntryType, Header};

use super::unpack::{is_plain, shortest_way};
use super::{BLOCK_BYTES, Compressor, Entry, Kind, MANIFEST, MAX_ENTRIES, Manifest, Part, Piece, blocks};
use crate::parallel::in_parallel;

/// The index is in memory, and the agent is not trusted to stop. This is 4 TiB in whole blocks.
const MAX_PIECES: usize = 1 << 24;
const TAR_RECORD: u64 = 512;
/// How many frames are fetched at a time, on several threads: one that has been patched is compressed again.
const BATCH: usize = 64;
/// Room is given back in stretches of this many bytes, since each time may make the file system wait for the disk.
const STRETCH_BYTES: u64 = 16 << 20;

pub struct Spool {
    /// Has no name, so nothing is left however the client ends.
    file: File,
    length: u64,
    /// By source and block, oldest first.
    index: HashMap<(u32, u64), Vec<Stored>>,
    pieces: usize,
    /// For each stretch of the file, how many of its pieces are still needed.
    needed: Vec<usize>,
    /// The client numbers its own sources from the top.
    own_source: u32,
    compressor: Compressor,
}

struct Stored {
    range: Range<u64>,
    at: u64,
    size: usize,
}

impl Stored {
    fn stretches(&self) -> Range<usize> {
        (self.at / STRETCH_BYTES) as usize..(self.at + self.size as u64).div_ceil(STRETCH_BYTES) as usize
    }
}

fn invalid(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the agent sent {what}"))
}

impl Spool {
    pub fn new_in(folder: &Path) -> io::Result<Self> {
        let (file, index, compressor) = (tempfile::tempfile_in(folder)?, HashMap::new(), Compressor::default());
        Ok(Self { file, length: 0, index, pieces: 0, needed: Vec::new(), own_source: u32::MAX, compressor })
    }

    pub fn add(&mut self, Piece { source, range, frame }: Piece) -> io::Result<()> {
        self.pieces += 1;
        if blocks(range.clone()).next() != Some(range.clone()) || self.pieces > MAX_PIECES {
            return Err(invalid("a piece that no bundle can hold"));
        }
        self.file.write_all_at(&frame, self.length)?;
        let stored = Stored { range, at: self.length, size: frame.len() };
        self.length += frame.len() as u64;
        self.needed.resize(stored.stretches().end, 0);
        self.needed[stored.stretches()].iter_mut().for_each(|count| *count += 1);
        self.index.entry((source, stored.range.start / BLOCK_BYTES)).or_default().push(stored);
        Ok(())
    }

    /// Adds a file of the client's own.
    pub fn add_file(&mut self, path: &str, mut content: impl Read) -> io::Result<Entry> {
        self.own_source -= 1;
        let (source, mut length, mut block) = (self.own_source, 0, Vec::new());
        while (&mut content).take(BLOCK_BYTES).read_to_end(&mut block)? > 0 {
            let piece = self.compressor.piece(source, length, &block);
            length = piece.range.end;
            self.add(piece)?;
            block.clear();
        }
        Ok(Entry { path: path.into(), kind: Kind::File(vec![Part { source, range: 0..length }]) })
    }

    pub fn write(mut self, mut manifest: Manifest, entries: &[Entry], archive: &mut impl Write) -> io::Result<()> {
        if entries.len() > MAX_ENTRIES {
            return Err(invalid("more files than a bundle can hold"));
        }
        manifest.entries = entries.len() as u64;
        manifest.bytes = entries.iter().map(size).fold(0, u64::saturating_add);
        let manifest = self.add_file(MANIFEST, &*serde_json::to_vec_pretty(&manifest)?)?;
        for entry in [&manifest].into_iter().chain(entries) {
            archive.write_all(&self.compressor.frame(&header(entry)?))?;
            let Kind::File(parts) = &entry.kind else { continue };
            let mut all = parts.iter().flat_map(|part| blocks(part.range.clone()).map(|range| (part.source, range)));
            while let batch @ [_, ..] = &Vec::from_iter(all.by_ref().take(BATCH))[..] {
                for frame in in_parallel(batch.into(), |(source, range)| self.frame(source, range)) {
                    archive.write_all(&frame?)?;
                }
                batch.iter().for_each(|(source, range)| self.forget(*source, range));
            }
            let padding = size(entry).wrapping_neg() % TAR_RECORD;
            archive.write_all(&self.compressor.frame(&vec![0; padding as usize]))?;
        }
        archive.write_all(&self.compressor.frame(&[0; 2 * TAR_RECORD as usize]))
    }

    /// Giving the room back spares a second copy on the disk, where the file system can.
    fn forget(&mut self, source: u32, written: &Range<u64>) {
        let Some(pieces) = self.index.get_mut(&(source, written.start / BLOCK_BYTES)) else { return };
        let spent = pieces.extract_if(.., |it| written.start <= it.range.start && it.range.end <= written.end);
        for stretch in spent.flat_map(|stored| stored.stretches()) {
            self.needed[stretch] -= 1;
            if self.needed[stretch] == 0 {
                let hole = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
                let _ = fallocate(&self.file, hole, stretch as i64 * STRETCH_BYTES as i64, STRETCH_BYTES as i64);
            }
        }
    }

    /// The newest bytes of a range inside one block.
    fn frame(&self, source: u32, wanted: Range<u64>) -> io::Result<Vec<u8>> {
        let all = self.index.get(&(source, wanted.start / BLOCK_BYTES)).into_iter().flatten();
        let pieces: Vec<_> = all.filter(|it| it.range.start < wanted.end && wanted.start < it.range.end).collect();
        let read = |stored: &Stored| {
            let mut frame = vec![0; stored.size];
            self.file.read_exact_at(&mut frame, stored.at).map(|()| frame)
        };
        let newest = pieces.last().ok_or_else(|| invalid("less than it promised"))?;
        if newest.range == wanted {
            return read(newest);
        }
        let mut block = vec![0; BLOCK_BYTES as usize];
        let within = |range: &Range<u64>| {
            let start = (range.start % BLOCK_BYTES) as usize;
            start..start + (range.end - range.start) as usize
        };
        let mut decompressor = zstd::bulk::Decompressor::new()?;
        for stored in pieces {
            decompressor.decompress_to_buffer(&read(stored)?, &mut block[within(&stored.range)])?;
        }
        Ok(Compressor::default().frame(&block[within(&wanted)]))
    }
}

fn size(entry: &Entry) -> u64 {
    let Kind::File(parts) = &entry.kind else { return 0 };
    parts.iter().map(|part| part.range.end.saturating_sub(part.range.start)).fold(0, u64::saturating_add)
}

/// The tar library refuses a path that is absolute or climbs, so no agent can make a bundle that harms plain `tar`.
fn header(entry: &Entry) -> io::Result<Vec<u8>> {
    let (kind, mode) = match entry.kind {
        Kind::File(_) => (EntryType::Regular, 0o600),
        Kind::Link(_) => (EntryType::Symlink, 0o777),
        Kind::Folder => (EntryType::Directory, 0o700),
    };
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(size(entry));
    header.set_mtime(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
    let mut builder = tar::Builder::new(Vec::new());
    match &entry.kind {
        Kind::Link(file) if is_plain(Path::new(file)) => {
            builder.append_link(&mut header, &entry.path, shortest_way(entry.path.as_ref(), file.as_ref()))?;
        }
        Kind::Link(_) => return Err(invalid("a link that leads out of the bundle")),
        Kind::File(_) | Kind::Folder => builder.append_data(&mut header, &entry.path, io::empty())?,
    }
    Ok(std::mem::take(builder.get_mut()))
}
