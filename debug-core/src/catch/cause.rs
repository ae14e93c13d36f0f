//! Says in a few words what a signal means, from its code, its address and the frames that met it.

use std::sync::Arc;

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, SIGXCPU, SIGXFSZ};

use super::fault::Fault;
use crate::snapshot::{AddressSpace, SIGNAL_FRAME};
use crate::stacks::Frame;

/// A large frame is first touched this far from the stack pointer, at most.
const STACK_REACH: u64 = 64 << 10;
/// Linux maps nothing below this, so an address there is a field of a null pointer.
const NULL_REACH: u64 = 64 << 10;
const MAX_MESSAGE_BYTES: usize = 1000;

/// The first frame outside this many signal handlers.
pub fn frame_outside(frames: &[Arc<Frame>], handlers: Option<usize>) -> usize {
    let markers = frames.iter().enumerate().filter(|(_, frame)| frame.name() == SIGNAL_FRAME);
    markers.take(handlers.unwrap_or(0)).last().map_or(0, |(index, _)| index + 1)
}

pub fn explain(fault: &Fault, frames: &[Arc<Frame>], space: &AddressSpace, own_pid: i32) -> String {
    let within = |names: &[&str]| frames.iter().any(|frame| names.iter().any(|name| frame.name().contains(name)));
    let address = fault.address().unwrap_or_default();
    match (fault.signal, fault.sender()) {
        (SIGXCPU, _) if fault.code == libc::SI_KERNEL => "it reached its limit of CPU time".into(),
        (_, Some(0)) => "it was sent from outside the container".into(),
        (_, Some(sender)) if sender != own_pid => format!("it was sent by pid {sender}"),
        (SIGXFSZ, _) => "a file reached the limit on its size".into(),
        (SIGABRT, _) if within(&["__cxa_throw", "__cxa_rethrow", "rethrow_exception"]) => {
            "uncaught C++ exception".into()
        }
        (SIGABRT, _) if within(&["std::terminate"]) => "`std::terminate` was called".into(),
        (SIGABRT, _) if within(&["__assert_fail"]) => "an assertion failed".into(),
        (SIGABRT, _) if within(&["rust_panic", "core::panicking"]) => "a Rust panic".into(),
        (SIGABRT, _) if within(&["abort"]) => "`abort` was called".into(),
        (_, Some(_)) => "the program raised it itself".into(),
        (SIGSEGV, _) if fault.address().is_none() => "an invalid address or a forbidden instruction".into(),
        (SIGSEGV, _) if address == fault.counter => format!("a jump to {address:#x}, where there is no code"),
        (SIGSEGV, _) if address.abs_diff(fault.stack_pointer) <= STACK_REACH => "stack overflow".into(),
        (SIGSEGV, _) if address < NULL_REACH => format!("a null pointer was used (address {address:#x})"),
        (SIGSEGV, _) if space.mapping_around(address).is_none() => format!("nothing is mapped at address {address:#x}"),
        (SIGSEGV, _) => format!("address {address:#x} is protected against this access"),
        (SIGBUS, _) if fault.address().is_none() => "an invalid stack address".into(),
        (SIGBUS, _) => format!("nothing backs address {address:#x}: its file was cut short, or /dev/shm is full"),
        (SIGFPE, _) if fault.code == 1 => "an integer division by zero, or one that overflows".into(),
        (SIGFPE, _) => "a floating-point trap".into(),
        (SIGILL, _) => "a trap, or an instruction that this CPU lacks".into(),
        (SIGTRAP, _) => "a breakpoint instruction".into(),
        (SIGSYS, _) => "a seccomp filter forbids this system call".into(),
        _ => "the kernel sent it".into(),
    }
}

/// glibc keeps the message of a failed assertion or a damaged heap for debuggers, after a 32-bit size.
pub fn last_words(fault: &Fault, space: &AddressSpace) -> Option<String> {
    let is_libc =
        |path: &std::path::Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libc"));
    let mut libraries = space.binaries(is_libc).filter(|_| fault.signal == SIGABRT);
    let variable = libraries.find_map(|it| Some(it.binary.exported("__abort_msg")?.wrapping_add(it.bias)))?;
    let record = space.memory.word(variable).filter(|&record| record != 0)?;
    let bytes = space.memory.bytes(record.wrapping_add(4), MAX_MESSAGE_BYTES);
    Some(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?).trim().into())
}
