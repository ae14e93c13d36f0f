//! Reads the Python frames of a thread from CPython's own structures.
//!
//! Only a thread itself changes its frames, so they are whole while it sleeps or is stopped, whoever has the GIL.

mod layout;
mod lines;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use self::layout::Layout;
use super::memory::Memory;
use super::space::{AddressSpace, Loaded};
use crate::symbols::{Binary, Place};
use crate::target::executable;

const MAX_INTERPRETERS: usize = 64;
const MAX_THREADS: usize = 1 << 16;
const MAX_FRAMES: usize = 1024;
const MAX_CHARACTERS: u64 = 4096;
const MAX_TABLE_BYTES: u64 = 1 << 20;

pub struct Python {
    /// The program or library that is the interpreter.
    pub binary: Arc<Binary>,
    layout: Layout,
    /// Each thread's state and the GIL that it takes, by the id that the process knows the thread by.
    threads: HashMap<i32, (u64, u64)>,
}

#[derive(Default)]
pub struct PythonStack {
    /// Innermost first.
    pub runs: Vec<Run>,
    pub holds_gil: bool,
    pub gil: Option<u64>,
}

/// The frames that one native call of the interpreter runs.
#[derive(Default)]
pub struct Run {
    pub positions: Vec<Position>,
    /// An address in that call's native frame. Versions before 3.11 have none, and make one call for each frame.
    pub anchor: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Position {
    code: u64,
    offset: i64,
}

impl Python {
    /// `Err` names an interpreter that is there but cannot be read.
    pub fn find(space: &AddressSpace, own_tids: &[i32]) -> Result<Option<Self>, String> {
        let program = executable(space.tid).unwrap_or_default();
        let is_candidate = |path: &Path| path == program || file_name(path).starts_with("libpython");
        let runtime =
            |loaded: &Loaded| Some((loaded.clone(), loaded.binary.exported("_PyRuntime")?.wrapping_add(loaded.bias)));
        let Some((loaded, runtime)) = space.binaries(is_candidate).find_map(runtime) else { return Ok(None) };
        let memory = &space.memory;
        let name = file_name(&loaded.binary.path);
        let layout = minor_version(&loaded, memory).and_then(|minor| Layout::of(minor, runtime, memory));
        let layout = layout.ok_or_else(|| name.to_owned())?;
        Ok(Some(Self { binary: loaded.binary, layout, threads: threads(&layout, runtime, memory, own_tids) }))
    }

    /// Copies no more than each frame's code and instruction, to keep a stop short.
    pub fn stack(&self, own_tid: i32, memory: &Memory) -> PythonStack {
        let Some(&(state, gil)) = self.threads.get(&own_tid) else { return PythonStack::default() };
        let (minor, [previous, code, instruction, entry]) = (self.layout.minor, self.layout.frame);
        let current = memory.pointer(state, self.layout.thread[2]);
        let (mut c_frame, mut next) = match minor {
            11 => (current, current.and_then(|c_frame| memory.pointer(c_frame, 8))),
            12 => (None, current.and_then(|c_frame| memory.pointer(c_frame, 0))),
            _ => (None, current),
        };
        let (mut runs, mut run) = (Vec::new(), Run::default());
        for _ in 0..MAX_FRAMES {
            let Some(address) = next else { break };
            let frame = memory.bytes(address, 128);
            let field = |at: u64| frame.get(at as usize..)?.first_chunk().map(|word| u64::from_le_bytes(*word));
            let (Some(code), Some(instruction), Some(&entry)) =
                (field(code), field(instruction), frame.get(entry as usize))
            else {
                break;
            };
            // From 3.14 the low bits of this pointer are tags.
            let code = code & !7;
            let offset = match minor {
                ..=9 => i64::from(instruction as i32),
                10 => i64::from(instruction as i32) * 2,
                _ => instruction.wrapping_sub(code).wrapping_sub(self.layout.code[4]) as i64,
            };
            // From 3.12 each entry from C leaves a frame of its own on the native stack, with an owner of 3 or more.
            let is_shim = minor >= 12 && entry >= 3;
            if !is_shim {
                run.positions.push(Position { code, offset });
            }
            if is_shim || minor < 11 || (minor == 11 && entry != 0) {
                run.anchor = if is_shim { Some(address) } else { c_frame };
                c_frame = c_frame.and_then(|c_frame| memory.pointer(c_frame, 16));
                runs.push(std::mem::take(&mut run));
            }
            next = field(previous).filter(|&previous| previous != 0);
        }
        runs.push(run);
        runs.retain(|run| !run.positions.is_empty());
        // The GIL's last holder, and whether it is locked.
        let holds_gil = memory.pointer(gil, 8) == Some(state) && memory.int(gil.wrapping_add(16)) == Some(1);
        PythonStack { runs, holds_gil, gil: Some(gil) }
    }

    pub fn place(&self, position: Position, memory: &Memory) -> Place {
        let [file, name, table, first_line, _] = self.layout.code;
        let string = |field| self.string(memory.pointer(position.code, field)?, memory);
        let line = || {
            let table = memory.pointer(position.code, table)?;
            let bytes = memory.bytes(table.wrapping_add(32), memory.pointer(table, 16)?.min(MAX_TABLE_BYTES) as usize);
            lines::line(self.layout.minor, &bytes, memory.int(position.code.wrapping_add(first_line))?, position.offset)
        };
        Place { function: string(name), file: string(file), line: line() }
    }

    fn string(&self, object: u64, memory: &Memory) -> Option<String> {
        let length = memory.pointer(object, 16)?.min(MAX_CHARACTERS) as usize;
        let state = memory.int(object.wrapping_add(32))?;
        let (width, is_compact, is_ascii) = ((state >> 2 & 7) as usize, state & 32 != 0, state & 64 != 0);
        let (ascii, other) = self.layout.characters();
        let start = object.wrapping_add(if is_ascii { ascii } else { other });
        let bytes = (is_compact && [1, 2, 4].contains(&width)).then(|| memory.bytes(start, length * width))?;
        let units =
            bytes.chunks(width).map(|unit| unit.iter().rev().fold(0, |code, &byte| code << 8 | u32::from(byte)));
        Some(units.map(|code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)).collect())
    }
}

/// Ends where a damaged list comes round again.
fn threads(layout: &Layout, runtime: u64, memory: &Memory, own_tids: &[i32]) -> HashMap<i32, (u64, u64)> {
    let ([next_interpreter, first_thread], [next_thread, pthread, _]) = (layout.interpreter, layout.thread);
    let interpreters = memory.list(memory.pointer(runtime, layout.first_interpreter), next_interpreter);
    let states = interpreters.take(MAX_INTERPRETERS).flat_map(|interpreter| {
        let gil =
            if layout.minor < 12 { runtime.checked_add(layout.gil) } else { memory.pointer(interpreter, layout.gil) };
        memory.list(memory.pointer(interpreter, first_thread), next_thread).map(move |state| (state, gil.unwrap_or(0)))
    });
    let (mut threads, mut seen) = (HashMap::new(), HashSet::new());
    for (state, gil) in states.take(MAX_THREADS).take_while(|&(state, _)| seen.insert(state)) {
        // Where glibc and musl keep the id in a `pthread_t`. Python's own copy is missing before 3.11.
        let ids = [0x2d0, 0x30].map(|offset| memory.int(memory.pointer(state, pthread)?.wrapping_add(offset)));
        if let Some(tid) = ids.into_iter().flatten().find(|tid| own_tids.binary_search(tid).is_ok()) {
            threads.entry(tid).or_insert((state, gil));
        }
    }
    threads
}

fn minor_version(loaded: &Loaded, memory: &Memory) -> Option<u8> {
    if let Some(address) = loaded.binary.exported("Py_Version") {
        return memory.array::<4>(address.wrapping_add(loaded.bias)).map(|version| version[2]);
    }
    // Before 3.11, each version is known by a function that it added.
    let added = [("PyIter_Send", 10), ("PyFrame_GetCode", 9), ("PyConfig_Read", 8)];
    added.into_iter().find(|(name, _)| loaded.binary.exported(name).is_some()).map(|(_, minor)| minor)
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
