//! The target's processes, as `/proc` shows them. Nothing here stops or changes one.

mod choose;
mod modules;
mod process;
mod role;
mod scope;

pub use self::choose::choose;
pub use self::modules::{Module, modules};
pub use self::process::{Process, parse_proc, threads};
pub use self::role::Role;
pub use self::scope::processes;
