//! Code that was compiled at run time, such as a SYCL or OpenCL kernel on the CPU device.
//!
//! A JIT announces its object files to debuggers in a list that starts at `__jit_debug_descriptor`.

use std::ops::Range;
use std::sync::Arc;

use super::space::{AddressSpace, Loaded};
use crate::symbols::{Binary, Image};

const DESCRIPTOR_BYTES: u64 = 24;
// Offsets in the descriptor, and in an entry of its list.
const FIRST_ENTRY: u64 = 16;
const NEXT_ENTRY: u64 = 0;
const OBJECT: u64 = 16;
const OBJECT_SIZE: u64 = 24;
const MAX_OBJECTS: usize = 4096;
const MAX_BYTES: u64 = 64 << 20;

/// Each section of announced code, with its object.
pub fn objects(space: &AddressSpace) -> Vec<(Range<u64>, Loaded)> {
    let memory = &space.memory;
    let descriptor = |loaded: &Loaded| {
        Some(loaded.binary.address_of("__jit_debug_descriptor", DESCRIPTOR_BYTES)?.wrapping_add(loaded.bias))
    };
    let firsts =
        space.binaries(|_| true).filter_map(descriptor).map(|descriptor| memory.pointer(descriptor, FIRST_ENTRY));
    let entries = firsts.flat_map(|first| memory.list(first, NEXT_ENTRY).take(MAX_OBJECTS));

    let mut budget = MAX_BYTES;
    let mut objects = Vec::new();
    for (address, size) in
        entries.filter_map(|entry| memory.pointer(entry, OBJECT).zip(memory.pointer(entry, OBJECT_SIZE)))
    {
        let Some(left) = budget.checked_sub(size) else { continue };
        budget = left;
        let Some(image) = Image::new(memory.bytes(address, size as usize)) else { continue };
        let binary = Arc::new(Binary::new("[jit]".into(), space.root.clone(), image));
        let loaded = Loaded { binary, bias: 0, is_jit: true };
        objects.extend(loaded.binary.code_sections().into_iter().map(|addresses| (addresses, loaded.clone())));
    }
    objects
}
