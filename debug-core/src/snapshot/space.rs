//! A process's address space: what is mapped where, and which binary each piece of code belongs to.
//!
//! A binary is opened when a frame first lands in it. It is the very file that was mapped, or else a copy of the memory.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use super::jit;
use super::memory::Memory;
use crate::elf::BuildId;
use crate::root::Root;
use crate::symbols::{Binary, Image};

/// The most that is copied of a binary whose file is gone. Its code comes last, since only its tables are needed.
const MAX_COPIED_BYTES: u64 = 64 << 20;
const MAX_COPIED_SPAN: u64 = 4 << 30;

/// The binaries opened so far, by device and inode.
#[derive(Default)]
pub struct Binaries(Mutex<HashMap<String, Arc<Binary>>>);

#[derive(Clone)]
pub struct Loaded {
    pub binary: Arc<Binary>,
    /// What to add to an address of the file.
    pub bias: u64,
    pub is_jit: bool,
}

struct Mapping {
    addresses: Range<u64>,
    is_code: bool,
    offset: u64,
    /// Device and inode.
    file: String,
    path: String,
    /// Set on a file's first mapping.
    loaded: OnceLock<Option<Loaded>>,
}

pub struct AddressSpace {
    /// A live thread: once the first has exited, `/proc/PID` shows no memory.
    pub tid: i32,
    pub memory: Memory,
    pub root: Arc<Root>,
    mappings: Vec<Mapping>,
    binaries: Arc<Binaries>,
    jit: OnceLock<Vec<(Range<u64>, Loaded)>>,
}

impl AddressSpace {
    pub fn read(tid: i32, binaries: &Arc<Binaries>) -> io::Result<Self> {
        let memory = Memory::open(tid)?;
        let maps = fs::read(format!("/proc/{tid}/maps"))?;
        let mappings = String::from_utf8_lossy(&maps).lines().filter_map(Mapping::parse).collect();
        let root = Arc::new(Root::of_process(tid)?);
        Ok(Self { tid, memory, root, mappings, binaries: binaries.clone(), jit: OnceLock::new() })
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        let index = self.mappings.partition_point(|mapping| mapping.addresses.end <= address);
        self.mappings.get(index)?.addresses.contains(&address).then_some(index)
    }

    pub fn mapping_around(&self, address: u64) -> Option<Range<u64>> {
        Some(self.mappings[self.index_of(address)?].addresses.clone())
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.index_of(address).is_some_and(|index| self.mappings[index].is_code)
    }

    pub fn code_at(&self, address: u64) -> Option<&Loaded> {
        let index = self.index_of(address).filter(|&index| self.mappings[index].is_code)?;
        self.load(index).or_else(|| {
            let objects = self.jit.get_or_init(|| jit::objects(self));
            objects.iter().find(|(addresses, _)| addresses.contains(&address)).map(|(_, loaded)| loaded)
        })
    }

    /// The binary whose variables include the address. Those that start as zero follow the file's last mapping.
    pub fn data_at(&self, address: u64) -> Option<&Loaded> {
        let index = self.index_of(address)?;
        let mut nearby = [index, index.saturating_sub(1)].into_iter().filter_map(|index| self.load(index));
        nearby.find(|loaded| loaded.binary.contains(address.wrapping_sub(loaded.bias)))
    }

    /// The binaries whose paths are accepted.
    pub fn binaries(&self, accept: impl Fn(&Path) -> bool) -> impl Iterator<Item = &Loaded> {
        let code =
            self.mappings.iter().enumerate().filter(move |(_, mapping)| mapping.is_code && accept(mapping.path()));
        code.filter_map(|(index, _)| self.load(index))
    }

    fn load(&self, index: usize) -> Option<&Loaded> {
        let mapping = &self.mappings[index];
        // Reading a device's mapping could have effects.
        let is_device = mapping.path.starts_with("/dev/") && !mapping.path.starts_with("/dev/shm/");
        if is_device || !(mapping.path.starts_with('/') || mapping.path == "[vdso]") {
            return None;
        }
        let same_file = |index: &usize| self.mappings[*index].file == mapping.file;
        let mut first = (0..=index).rev().filter(same_file).find(|&index| self.mappings[index].offset == 0)?;
        // lld starts several segments in a file's first page.
        while mapping.path.starts_with('/')
            && first > 0
            && same_file(&(first - 1))
            && self.mappings[first - 1].offset == 0
        {
            first -= 1;
        }
        self.mappings[first].loaded.get_or_init(|| self.open(first)).as_ref()
    }

    fn open(&self, first: usize) -> Option<Loaded> {
        let mapping = &self.mappings[first];
        let new = |image| Binary::new(mapping.path().into(), self.root.clone(), image);
        let start = mapping.addresses.start;
        let mut binaries = self.binaries.0.lock().expect("no holder panics");
        let key = format!("{} {}", mapping.file, mapping.path);
        let binary = binaries.get(&key).cloned().or_else(|| {
            let head = Some(self.memory.bytes(start, 4096)).filter(|head| head.starts_with(b"\x7fELF\x02"))?;
            let on_disk = self.mapped_file(mapping, &head).map(new);
            on_disk.or_else(|| Some(new(self.copy(first)?).copied_from(start))).map(Arc::new)
        })?;
        binaries.insert(key, binary.clone());
        Some(Loaded { bias: binary.bias(start), binary, is_jit: false })
    }

    fn mapped_file(&self, mapping: &Mapping, head: &[u8]) -> Option<Image> {
        let Range { start, end } = mapping.addresses;
        let executable = format!("/proc/{}/exe", self.tid);
        let is_executable = || fs::read_link(&executable).is_ok_and(|path| path == Path::new(&mapping.path));
        // The first takes `SYS_ADMIN`. It and the second reach a file that was deleted.
        let mapped = File::open(format!("/proc/{}/map_files/{start:x}-{end:x}", self.tid)).ok();
        if let Some(file) = mapped.or_else(|| is_executable().then(|| File::open(&executable).ok())?) {
            return Image::map(&file);
        }
        let image = Image::map(&self.root.open(mapping.path()).ok()?)?;
        let is_same = match BuildId::in_segments(head) {
            Some(id) => image.build_id() == Some(id),
            None => !mapping.is_deleted(),
        };
        is_same.then_some(image)
    }

    /// Puts a file together again from its mappings. What was never mapped, as the section headers, is lost.
    fn copy(&self, first: usize) -> Option<Image> {
        let head = &self.mappings[first];
        if !head.path.starts_with('/') {
            let length = (head.addresses.end - head.addresses.start).min(MAX_COPIED_BYTES);
            return Image::new(self.memory.bytes(head.addresses.start, length as usize));
        }
        let mut parts: Vec<&Mapping> = self.mappings[first..].iter().filter(|part| part.file == head.file).collect();
        parts.sort_by_key(|part| part.is_code && part.offset != 0);
        let end = |part: &Mapping| part.offset.saturating_add(part.addresses.end - part.addresses.start);
        let length = parts.iter().map(|part| end(part)).max().filter(|&length| length <= MAX_COPIED_SPAN)?;
        let (mut bytes, mut budget) = (vec![0; length as usize], MAX_COPIED_BYTES);
        for part in parts {
            let wanted = (end(part) - part.offset).min(budget);
            budget -=
                self.memory.fill(part.addresses.start, &mut bytes[part.offset as usize..][..wanted as usize]) as u64;
        }
        const SECTION_TABLE_OFFSET: Range<usize> = 0x28..0x30;
        bytes[SECTION_TABLE_OFFSET].fill(0);
        Image::new(bytes)
    }
}

impl Mapping {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = fields.next()?.split_once('-')?;
        Some(Self {
            addresses: hex(start)?..hex(end)?,
            is_code: fields.next()?.contains('x'),
            offset: hex(fields.next()?)?,
            file: format!("{} {}", fields.next()?, fields.next()?),
            path: fields.next().unwrap_or_default().trim_start().replace("\\012", "\n"),
            loaded: OnceLock::new(),
        })
    }

    fn is_deleted(&self) -> bool {
        self.path.ends_with(" (deleted)")
    }

    fn path(&self) -> &Path {
        Path::new(self.path.trim_end_matches(" (deleted)"))
    }
}

pub fn executable(tid: i32) -> PathBuf {
    let path = fs::read_link(format!("/proc/{tid}/exe")).unwrap_or_default();
    path.to_string_lossy().trim_end_matches(" (deleted)").into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_mapping_keeps_any_path(start: u64, end: u64, offset: u64, path in "(/[a-z é\n\x1b-]{0,20})?", junk in "[-0-9f x]{0,40}") {
            let line = format!("{start:x}-{end:x} r-xp {offset:08x} fe:00 7    {}", path.replace('\n', "\\012"));
            let mapping = Mapping::parse(&line).unwrap();
            prop_assert_eq!((mapping.addresses, mapping.offset, mapping.is_code, mapping.path), (start..end, offset, true, path));
            Mapping::parse(&junk);
        }
    }
}
