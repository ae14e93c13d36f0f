//! The bundle: one zstd tar that holds a core and all that a debugger needs beside it. `docs/bundle.md` is its format.
//!
//! The agent compresses each block as a zstd frame of its own. Frames can be joined, so the client makes the archive
//! by putting them in order, and never has more than a block in memory.

mod manifest;
mod piece;
mod spool;
#[cfg(test)]
mod tests;
mod unpack;

pub use self::manifest::{Manifest, ModuleRecord, ProcessRecord, Reason, Shortfall};
pub use self::piece::{BLOCK_BYTES, Compressor, Entry, Kind, Part, Piece, blocks};
pub use self::spool::Spool;
pub use self::unpack::{Summary, unpack};

pub const MANIFEST: &str = "manifest.json";
pub const REPORT_TEXT: &str = "report.txt";
pub const REPORT_JSON: &str = "report.json";
/// What a GPU's debugger said of a kernel that faulted.
pub const GPU_STATE: &str = "gpu.txt";
/// The folder that stands for the target's root.
pub const SYSROOT: &str = "sysroot";

pub const MAX_ENTRIES: usize = 100_000;
