//! Bytes that may be a mapped file, whose pages can be given back as soon as they have been read.

use std::fs::File;
use std::sync::Arc;

use bytes::Bytes;
use memmap2::{Advice, Mmap, MmapMut, UncheckedAdvice};

#[derive(Clone, Default)]
pub struct Mapped {
    pub bytes: Bytes,
    file: Option<Arc<Mmap>>,
}

struct Owner(Arc<Mmap>);

impl AsRef<[u8]> for Owner {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Mapped {
    pub fn file(file: &File) -> Option<Self> {
        // SAFETY: every parser checks its bounds on bytes that may change. A file cut short under us ends the agent
        // with SIGBUS, which harms no target: the kernel releases what a dead tracer held.
        let map = Arc::new(unsafe { Mmap::map(file) }.ok()?);
        Some(Self { bytes: Bytes::from_owner(Owner(map.clone())), file: Some(map) })
    }

    /// Has `fill` write new memory. Faulting in small pages would take a third as long again as inflating into them.
    pub fn filled(length: usize, fill: impl FnOnce(&mut [u8]) -> Option<()>) -> Option<Self> {
        const HUGE_PAGE: usize = 2 << 20;
        let is_large = length > HUGE_PAGE / 4;
        let mut memory = MmapMut::map_anon(if is_large { length.next_multiple_of(HUGE_PAGE) } else { length }).ok()?;
        let _ = memory.advise(Advice::HugePage);
        fill(&mut memory[..length])?;
        Some(Self { bytes: Bytes::from_owner(memory).slice(..length), file: None })
    }

    pub fn part(&self, part: &[u8]) -> Self {
        Self { bytes: self.bytes.slice_ref(part), file: self.file.clone() }
    }

    /// For reading all of a file once, which would otherwise leave all of it in our memory.
    pub fn read_at(&self, offset: usize, buffer: &mut [u8]) {
        buffer.copy_from_slice(&self[offset..][..buffer.len()]);
        self.release();
    }

    /// Takes the whole file's pages out of our memory. They come back when they are next read.
    pub fn release(&self) {
        if let Some(file) = &self.file {
            // SAFETY: the mapping is of a file and read-only, so it reads the same afterwards.
            let _ = unsafe { file.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }
}

impl From<Vec<u8>> for Mapped {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes: bytes.into(), file: None }
    }
}

impl std::ops::Deref for Mapped {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}
