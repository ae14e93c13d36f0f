//! Where CPython keeps the fields that a stack trace needs, as byte offsets.
//!
//! Up to 3.12 these are the values of `offsetof` in each version's headers. From 3.13 the interpreter publishes them
//! itself, at the start of `_PyRuntime`, and the tables here say where in that list each one is.

use crate::snapshot::memory::Memory;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub minor: u8,
    /// In the runtime.
    pub first_interpreter: u64,
    /// In an interpreter: the next one, and its first thread.
    pub interpreter: [u64; 2],
    /// Up to 3.11 the GIL is in the runtime. Later an interpreter points to it.
    pub gil: u64,
    /// In a thread's state: the next one, its `pthread_t`, and its frame (in 3.11 and 3.12, its `_PyCFrame`).
    pub thread: [u64; 3],
    /// In a frame: the previous one, its code, its instruction, and the byte that marks an entry from C.
    pub frame: [u64; 4],
    /// In a code object: its file, name, line table, first line, and instructions.
    pub code: [u64; 5],
}

impl Layout {
    pub fn of(minor: u8, runtime: u64, memory: &Memory) -> Option<Self> {
        let layout = |first_interpreter, interpreter, gil, thread, frame, code| Self {
            minor,
            first_interpreter,
            interpreter,
            gil,
            thread,
            frame,
            code,
        };
        let table = match minor {
            8 => layout(32, [0, 8], 1152, [8, 176, 24], [24, 32, 104, 0], [104, 112, 120, 40, 0]),
            9 => layout(32, [0, 8], 352, [8, 176, 24], [24, 32, 104, 0], [104, 112, 120, 40, 0]),
            10 => layout(32, [0, 8], 352, [8, 176, 24], [24, 32, 96, 0], [104, 112, 120, 40, 0]),
            11 => layout(40, [0, 16], 360, [8, 152, 56], [48, 32, 56, 68], [112, 128, 136, 72, 184]),
            12 => layout(40, [0, 72], 384, [8, 136, 56], [8, 0, 56, 70], [112, 128, 136, 68, 192]),
            13 => layout(40, [64, 72], 112, [168, 192, 184], [232, 240, 248, 264], [280, 296, 304, 312, 344]),
            14 => layout(40, [64, 72], 120, [192, 216, 208], [256, 264, 272, 288], [320, 336, 344, 352, 384]),
            15 => layout(40, [64, 72], 120, [192, 240, 208], [320, 328, 336, 352], [384, 400, 408, 416, 448]),
            _ => return None,
        };
        if minor < 13 {
            return Some(table);
        }
        let list: [u8; 512] = memory.array(runtime)?;
        // No real offset needs more than 16 bits, which keeps sums with one from overflowing.
        let published =
            |position: u64| u64::from(u16::from_le_bytes([list[position as usize], list[position as usize + 1]]));
        let is_free_threaded = published(16) != 0;
        (list.starts_with(b"xdebugpy") && !is_free_threaded).then(|| {
            let Self { first_interpreter, interpreter, gil, thread, frame, code, .. } = table;
            let (first, gil) = (published(first_interpreter), published(gil));
            layout(
                first,
                interpreter.map(published),
                gil,
                thread.map(published),
                frame.map(published),
                code.map(published),
            )
        })
    }

    /// Where a string's characters start: if all are ASCII, and if not.
    pub fn characters(&self) -> (u64, u64) {
        if self.minor < 12 { (48, 72) } else { (40, 56) }
    }
}
