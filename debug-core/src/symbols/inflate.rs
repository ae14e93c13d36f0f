//! Compressed sections. A large one is inflated into a nameless file, so that only the pages read take memory.

use std::io::{self, BufWriter, Read, Write};

use bytes::Bytes;
use object::CompressionFormat;

const MAX_IN_MEMORY: u64 = 16 << 20;
const MAX_BYTES: u64 = 4 << 30;

pub fn inflate(format: CompressionFormat, stored: Bytes, size: u64) -> Option<Bytes> {
    let reader: Box<dyn Read> = match format {
        CompressionFormat::None => return Some(stored),
        CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(&*stored)),
        CompressionFormat::Zstandard => Box::new(ruzstd::decoding::StreamingDecoder::new(&*stored).ok()?),
        _ => return None,
    };
    let mut reader = reader.take(size);
    if size <= MAX_IN_MEMORY {
        let mut data = vec![0; size as usize];
        reader.read_exact(&mut data).ok()?;
        return Some(data.into());
    }
    let file = (size <= MAX_BYTES).then(tempfile::tempfile)?.ok()?;
    let mut writer = BufWriter::with_capacity(1 << 20, &file);
    io::copy(&mut reader, &mut writer).and_then(|_| writer.flush()).ok()?;
    super::image::map(&file)
}

/// The symbols that Fedora and RHEL leave in a stripped file, as an ELF file in xz.
pub fn inflate_xz(stored: &[u8]) -> Option<Bytes> {
    let mut data = Vec::new();
    lzma_rust2::XzReader::new(stored, false).take(MAX_IN_MEMORY).read_to_end(&mut data).ok()?;
    Some(data.into())
}
