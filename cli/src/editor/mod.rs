//! Editors: GDB/MI for those that expect gdb, and the Debug Adapter Protocol for the rest.

pub mod dap;
pub mod ide;
pub mod mi;
mod paths;
