//! Stands at `TOOLKIT/bin/NAME`, and runs `TOOLKIT/libexec/NAME` on the toolkit's own loader and libraries.
//!
//! `LD_LIBRARY_PATH` would not do: the target's programs that the debugger starts would inherit it.
#![no_std]
#![no_main]

mod system;

use system::{PATH_MAX, Start, Word, bytes, execute, fail, join};

fn main(start: Start) -> ! {
    // SAFETY: the lists are as the kernel made them, and `_start` left room in front of the arguments.
    unsafe {
        let own = bytes(own_path(&start));
        let name = own.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let toolkit = own.get(..own.len().saturating_sub("bin/".len() + name.len())).unwrap_or_default();
        let [loader, libraries, program] = &mut [[0; PATH_MAX]; 3];
        let arguments = start.arguments.sub(3);
        *arguments = join(loader, &[toolkit, b"lib/ld.so"]);
        *arguments.add(1) = c"--library-path".as_ptr().cast();
        *arguments.add(2) = join(libraries, &[toolkit, b"lib"]);
        *arguments.add(3) = join(program, &[toolkit, b"libexec/", name]);
        execute(*arguments, arguments, start.environment());
        fail(&[b"gdbside: cannot start the toolkit's ", name, b"\n"], 127)
    }
}

/// The path that was executed, which the first argument need not be.
fn own_path(start: &Start) -> Word {
    const AT_EXECFN: usize = 31;
    // SAFETY: pairs of a key and a value follow the environment's null, and Linux always passes this key.
    unsafe {
        let mut next = start.environment();
        while !(*next).is_null() {
            next = next.add(1);
        }
        next = next.add(1);
        while *next as usize != AT_EXECFN {
            next = next.add(2);
        }
        *next.add(1)
    }
}
