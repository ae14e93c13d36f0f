//! A process's address space: what is mapped where, and which binary each piece of code belongs to.
//!
//! A binary is opened when a frame first lands in it. It is the very file that was mapped, or else a copy of the memory.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use super::jit;
use super::memory::Memory;
use crate::elf::BuildId;
use crate::root::Root;
use crate::symbols::{Binary, Image};
use crate::target::{Mapping, executable};

/// The most that is copied of a binary whose file is gone. Its code comes last, since only its tables are needed.
const MAX_COPIED_BYTES: u64 = 64 << 20;
const MAX_COPIED_SPAN: u64 = 4 << 30;

/// Device and inode, and path.
type FileKey = (Option<String>, String);

/// The binaries opened so far.
#[derive(Default)]
pub struct Binaries(Mutex<HashMap<FileKey, Arc<Binary>>>);

#[derive(Clone)]
pub struct Loaded {
    pub binary: Arc<Binary>,
    /// What to add to an address of the file.
    pub bias: u64,
    pub is_jit: bool,
}

pub struct AddressSpace {
    /// A live thread: once the first has exited, `/proc/PID` shows no memory.
    pub tid: i32,
    pub memory: Memory,
    pub root: Arc<Root>,
    mappings: Vec<Mapping>,
    /// For each mapping. Only that of a file's first is used.
    loaded: Vec<OnceLock<Option<Loaded>>>,
    binaries: Arc<Binaries>,
    jit: OnceLock<Vec<(Range<u64>, Loaded)>>,
}

impl AddressSpace {
    pub fn read(tid: i32, binaries: &Arc<Binaries>) -> io::Result<Self> {
        let memory = Memory::open(tid)?;
        let mappings = Mapping::all_of(tid)?;
        let loaded = vec![OnceLock::new(); mappings.len()];
        let root = Arc::new(Root::of_process(tid)?);
        Ok(Self { tid, memory, root, mappings, loaded, binaries: binaries.clone(), jit: OnceLock::new() })
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        let index = self.mappings.partition_point(|mapping| mapping.addresses.end <= address);
        self.mappings.get(index)?.addresses.contains(&address).then_some(index)
    }

    pub fn mapping_around(&self, address: u64) -> Option<Range<u64>> {
        Some(self.mappings[self.index_of(address)?].addresses.clone())
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.index_of(address).is_some_and(|index| self.mappings[index].is_code())
    }

    pub fn code_at(&self, address: u64) -> Option<&Loaded> {
        let index = self.index_of(address).filter(|&index| self.mappings[index].is_code())?;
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
        let code = self
            .mappings
            .iter()
            .enumerate()
            .filter(move |(_, mapping)| mapping.is_code() && accept(mapping.path.as_ref()));
        code.filter_map(|(index, _)| self.load(index))
    }

    fn load(&self, index: usize) -> Option<&Loaded> {
        let mapping = &self.mappings[index];
        if mapping.is_device() || !(mapping.path.starts_with('/') || mapping.path == "[vdso]") {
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
        self.loaded[first].get_or_init(|| self.open(first)).as_ref()
    }

    fn open(&self, first: usize) -> Option<Loaded> {
        let mapping = &self.mappings[first];
        let new = |image| Binary::new(mapping.path.clone().into(), self.root.clone(), image);
        let start = mapping.addresses.start;
        let mut binaries = self.binaries.0.lock().expect("no holder panics");
        let key = (mapping.file.clone(), mapping.path.clone());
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
        let program = format!("/proc/{}/exe", self.tid);
        let is_program = || executable(self.tid).is_ok_and(|path| path == Path::new(&mapping.path));
        // The first takes `SYS_ADMIN`. It and the second reach a file that was deleted.
        let mapped = File::open(format!("/proc/{}/map_files/{start:x}-{end:x}", self.tid)).ok();
        if let Some(file) = mapped.or_else(|| is_program().then(|| File::open(&program).ok())?) {
            return Image::map(&file);
        }
        let image = Image::map(&self.root.open(&mapping.path).ok()?)?;
        let is_same = match BuildId::in_segments(head) {
            Some(id) => image.build_id() == Some(id),
            None => !mapping.is_deleted,
        };
        is_same.then_some(image)
    }

    /// Puts a file together again from its mappings. What was never mapped, as the section headers, is lost.
    fn copy(&self, first: usize) -> Option<Image> {
        let head = &self.mappings[first];
        if !head.path.starts_with('/') {
            let length = head.length().min(MAX_COPIED_BYTES);
            return Image::new(self.memory.bytes(head.addresses.start, length as usize));
        }
        let mut parts: Vec<&Mapping> = self.mappings[first..].iter().filter(|part| part.file == head.file).collect();
        parts.sort_by_key(|part| part.is_code() && part.offset != 0);
        let end = |part: &Mapping| part.offset.saturating_add(part.length());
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
