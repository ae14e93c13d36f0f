//! A `libthread_db` for when the target's own cannot be used: on musl, in a static program, or in a slim image.
//!
//! gdb finds thread-local variables only through this interface. On x86-64, both C libraries keep a table of each
//! module's block (the DTV) one word past the thread pointer.
#![no_std]

use core::ffi::{CStr, c_char, c_int, c_void};

type Process = *mut c_void;

const TD_OK: c_int = 0;
const TD_ERR: c_int = 1;
const MAX_MODULES: usize = 1 << 16;

// gdb exports these.
unsafe extern "C" {
    fn ps_pdread(process: Process, address: usize, buffer: *mut c_void, length: usize) -> c_int;
    fn ps_pglobal_lookup(process: Process, module: *const c_char, name: *const c_char, address: *mut usize) -> c_int;
    fn ps_lgetregs(process: Process, tid: c_int, registers: *mut [usize; 27]) -> c_int;
}

/// `td_thrhandle_t`
#[repr(C)]
pub struct Thread {
    process: Process,
    tid: usize,
}

/// The start of `td_thrinfo_t`, with the fields that gdb reads.
#[repr(C)]
pub struct ThreadInfo {
    unused_first: [usize; 2],
    pthread: usize,
    unused_second: [c_int; 11],
    state: c_int,
    unused_third: [c_int; 8],
    tid: c_int,
}

impl Thread {
    fn word(&self, address: usize, offset: usize) -> Option<usize> {
        let mut word = 0usize;
        // SAFETY: the buffer is one word long, and gdb checks the address.
        let status = unsafe { ps_pdread(self.process, address.wrapping_add(offset), (&raw mut word).cast(), 8) };
        (status == TD_OK).then_some(word)
    }

    fn pointer(&self) -> Option<usize> {
        const FS_BASE: usize = 21;
        let mut registers = [0; 27];
        // SAFETY: the array is a `user_regs_struct`. Unlike `ps_get_thread_area`, this works on a core too.
        (unsafe { ps_lgetregs(self.process, self.tid as c_int, &mut registers) } == TD_OK).then_some(registers[FS_BASE])
    }

    fn table(&self) -> Option<usize> {
        self.word(self.pointer()?, 8)
    }

    /// glibc's entries are two words wide, and leave the second word of the first one empty.
    fn is_glibc(&self) -> Option<bool> {
        Some(self.word(self.table()?, 8)? == 0)
    }

    fn block(&self, module: usize) -> Option<usize> {
        let table = self.table()?;
        if !self.is_glibc()? {
            return self.word(table, module.wrapping_mul(8));
        }
        // The length stands before the table. A thread gets the block of a library loaded later only on first use.
        (module <= self.word(table.wrapping_sub(16), 0)?).then_some(())?;
        self.word(table, module.wrapping_mul(16)).filter(|&block| block != 0 && block != usize::MAX)
    }

    /// Reads a field of a `link_map`. glibc says where that is in the third of three integers at the symbol `name`.
    fn glibc_field(&self, link_map: usize, name: &CStr) -> Option<usize> {
        let mut description = 0;
        // SAFETY: the names end with a zero, and `description` is writable.
        let status = unsafe { ps_pglobal_lookup(self.process, c"".as_ptr(), name.as_ptr(), &mut description) };
        (status == TD_OK).then_some(())?;
        self.word(link_map, self.word(description, 4)? >> 32).filter(|&value| value != 0 && value != usize::MAX)
    }

    /// A block at a fixed distance below the thread pointer need not be in the table.
    fn glibc_block(&self, link_map: usize) -> Option<usize> {
        match self.glibc_field(link_map, c"_thread_db_link_map_l_tls_offset") {
            Some(distance) => Some(self.pointer()?.wrapping_sub(distance)),
            None => self.block(self.glibc_field(link_map, c"_thread_db_link_map_l_tls_modid")?),
        }
    }

    /// musl numbers the modules that have thread-local data in the order of loading, and never unloads one.
    fn musl_module_number(&self, link_map: usize) -> Option<usize> {
        // Offsets in musl's `struct dso`, which starts as a `link_map` does.
        const PREVIOUS: usize = 32;
        const HEADERS: usize = 40;
        const HEADER_COUNT: usize = 48;
        const HEADER_BYTES: usize = 56;
        const PT_TLS: u32 = 7;
        let modules = core::iter::successors(Some(link_map), |&map| self.word(map, PREVIOUS).filter(|&map| map != 0));
        modules.take(MAX_MODULES).try_fold(0, |number, map| {
            let (headers, count) = (self.word(map, HEADERS)?, self.word(map, HEADER_COUNT)? as u16);
            let kind = |at: usize| self.word(headers, at * HEADER_BYTES).map(|word| word as u32);
            Some(number + usize::from((0..count.into()).any(|at| kind(at) == Some(PT_TLS))))
        })
    }
}

fn answer(value: Option<usize>, result: &mut usize) -> c_int {
    *result = value.unwrap_or_default();
    if value.is_some() { TD_OK } else { TD_ERR }
}

#[unsafe(no_mangle)]
pub extern "C" fn td_init() -> c_int {
    TD_OK
}

#[unsafe(no_mangle)]
pub extern "C" fn td_ta_new(process: Process, agent: &mut Process) -> c_int {
    *agent = process;
    TD_OK
}

/// gdb insists on this for a core, whose threads it knows already.
#[unsafe(no_mangle)]
pub extern "C" fn td_ta_thr_iter() -> c_int {
    TD_OK
}

#[unsafe(no_mangle)]
pub extern "C" fn td_ta_map_lwp2thr(process: Process, tid: c_int, thread: &mut Thread) -> c_int {
    *thread = Thread { process, tid: tid as usize };
    TD_OK
}

#[unsafe(no_mangle)]
pub extern "C" fn td_thr_get_info(thread: &Thread, info: &mut ThreadInfo) -> c_int {
    const TD_THR_ACTIVE: c_int = 4;
    (info.state, info.tid) = (TD_THR_ACTIVE, thread.tid as c_int);
    answer(thread.pointer(), &mut info.pthread)
}

/// gdb asks this of a static program.
#[unsafe(no_mangle)]
pub extern "C" fn td_thr_tlsbase(thread: &Thread, module: usize, base: &mut usize) -> c_int {
    answer(thread.block(module), base)
}

#[unsafe(no_mangle)]
pub extern "C" fn td_thr_tls_get_addr(thread: &Thread, link_map: usize, offset: usize, address: &mut usize) -> c_int {
    let is_glibc = thread.is_glibc().unwrap_or(true);
    let musl_block = || thread.block(thread.musl_module_number(link_map)?);
    let block = if is_glibc { thread.glibc_block(link_map) } else { musl_block() };
    answer(block.map(|block| block.wrapping_add(offset)), address)
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: stops the process; nothing above can panic.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}
