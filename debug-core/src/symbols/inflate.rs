//! Compressed sections. A large one is inflated into a nameless file, so that only the pages read take memory.

use std::io::{self, BufWriter, Read, Write};

use object::CompressionFormat;

use super::mapped::Mapped;

pub const MAX_IN_MEMORY: u64 = 16 << 20;
const MAX_BYTES: u64 = 4 << 30;

/// A `size` below the real one gives the start.
pub fn inflate(format: CompressionFormat, stored: Mapped, size: u64) -> Option<Mapped> {
    let reader: Box<dyn Read> = match format {
        CompressionFormat::None => return Some(stored),
        CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(&*stored)),
        CompressionFormat::Zstandard => Box::new(zstd::Decoder::with_buffer(&*stored).ok()?),
        _ => return None,
    };
    let mut reader = reader.take(size);
    if size <= MAX_IN_MEMORY {
        return Mapped::filled(size as usize, |data| reader.read_exact(data).ok());
    }
    let file = (size <= MAX_BYTES).then(tempfile::tempfile)?.ok()?;
    let mut writer = BufWriter::with_capacity(1 << 20, &file);
    while io::copy(&mut reader.by_ref().take(MAX_IN_MEMORY), &mut writer).ok()? > 0 {
        stored.release();
    }
    writer.flush().ok()?;
    Mapped::file(&file)
}

/// The symbols that Fedora and RHEL leave in a stripped file, as an ELF file in xz.
pub fn inflate_xz(stored: &[u8]) -> Option<Vec<u8>> {
    let mut data = Vec::new();
    lzma_rust2::XzReader::new(stored, false).take(MAX_IN_MEMORY).read_to_end(&mut data).ok()?;
    Some(data)
}
