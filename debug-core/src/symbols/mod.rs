//! What a program's files say about its addresses: how to leave a frame, and its function, file and line.
//!
//! Nothing here touches a process. Names are looked up in batches, so each table is read once and none is indexed.

mod binary;
mod cfi;
mod claims;
mod debug_files;
mod demangle;
mod dwarf;
mod image;
mod inflate;
mod lines;
mod mapped;
mod table;
#[cfg(test)]
mod tests;
mod unit;

pub use self::binary::Binary;
pub use self::cfi::{Cfa, Restore, Rule};
pub use self::debug_files::DebugFiles;
pub use self::image::Image;

type Slice<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;

/// One function at one address. Inlining puts several at the same address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// The positions in `sorted` of the addresses that lie in a range.
fn within(sorted: &[u64], start: u64, end: u64) -> std::ops::Range<usize> {
    let first = sorted.partition_point(|&address| address < start);
    first..first + sorted[first..].partition_point(|&address| address < end)
}

/// Text from the target, cut to a length that any real name or path stays under.
fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(8192)]).into_owned()
}
