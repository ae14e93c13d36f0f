//! What a static program needs in place of libc, on x86-64 Linux: an entry point, its arguments and system calls.

use core::arch::{asm, naked_asm};

/// A string that the kernel or the compiler ended with a zero byte.
pub type Word = *const u8;

pub const PATH_MAX: usize = 4096;

/// The words that the kernel leaves on a new process's stack.
pub struct Start {
    /// Ends with a null.
    pub arguments: *mut Word,
    pub count: usize,
}

impl Start {
    pub fn environment(&self) -> *const Word {
        self.arguments.wrapping_add(self.count + 1)
    }
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    // The gap below the arguments lets a program put more in front of them.
    naked_asm!("mov rdi, rsp", "sub rsp, 64", "call {}", sym enter)
}

extern "C" fn enter(stack: *mut usize) -> ! {
    // SAFETY: the ABI puts the number of arguments first, and the arguments after it.
    crate::main(Start { count: unsafe { *stack }, arguments: stack.wrapping_add(1).cast() })
}

/// # Safety
/// The arguments must be what this call expects.
pub unsafe fn call(number: usize, [first, second, third]: [usize; 3]) -> isize {
    let result;
    // SAFETY: passed on to the caller.
    unsafe {
        asm!("syscall", inlateout("rax") number => result, in("rdi") first, in("rsi") second, in("rdx") third,
            lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    result
}

/// # Safety
/// `word` must be a [`Word`] that stays unchanged.
pub unsafe fn bytes(word: Word) -> &'static [u8] {
    // SAFETY: the reads end at the zero. They are volatile so that they do not become a call of `strlen`.
    unsafe { core::slice::from_raw_parts(word, (0..).take_while(|&at| word.add(at).read_volatile() != 0).count()) }
}

/// Joins `parts` in `buffer`, cutting off what does not fit.
pub fn join(buffer: &mut [u8; PATH_MAX], parts: &[&[u8]]) -> Word {
    let joined = parts.iter().copied().flatten().take(PATH_MAX - 1).chain(&[0]);
    buffer.iter_mut().zip(joined).for_each(|(to, from)| *to = *from);
    buffer.as_ptr()
}

/// Returns only on failure, with the error's number.
///
/// # Safety
/// `arguments` and `environment` must each end with a null.
pub unsafe fn execute(path: Word, arguments: *const Word, environment: *const Word) -> isize {
    const EXECVE: usize = 59;
    // SAFETY: passed on to the caller.
    -unsafe { call(EXECVE, [path as usize, arguments as usize, environment as usize]) }
}

pub fn fail(message: &[&[u8]], status: usize) -> ! {
    const WRITE: usize = 1;
    const EXIT: usize = 231;
    for part in message {
        // SAFETY: the slice is readable for its length.
        unsafe { call(WRITE, [2, part.as_ptr() as usize, part.len()]) };
    }
    loop {
        // SAFETY: takes no pointer.
        unsafe { call(EXIT, [status, 0, 0]) };
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    fail(&[], 125)
}

/// The compiler clears buffers with this.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn memset() {
    naked_asm!("mov r8, rdi", "mov eax, esi", "mov rcx, rdx", "rep stosb", "mov rax, r8", "ret")
}
