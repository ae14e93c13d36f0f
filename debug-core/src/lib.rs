//! The agent that gdbside runs beside a target, and the protocol that it speaks.
//!
//! This crate knows processes, ELF and gdb. It knows nothing of Docker or Kubernetes, and prints nothing.

pub mod agent;
pub mod bundle;
mod catch;
mod doctor;
pub mod elf;
pub mod gpu;
mod hold;
pub mod mi;
mod parallel;
mod problem;
pub mod protocol;
pub mod root;
mod seccomp;
mod session;
mod snapshot;
pub mod source;
pub mod stacks;
mod symbols;
pub mod target;
pub mod toolkit;

pub use self::problem::{Context, Problem, Result};
