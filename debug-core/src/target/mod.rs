//! The target's processes, as `/proc` shows them. Nothing here stops or changes one.

mod access;
mod choose;
mod identity;
mod maps;
mod modules;
mod process;
mod role;
mod scope;
mod sockets;
mod tracee;

pub use self::access::{Refusal, try_tracing, try_tracing_with};
pub use self::choose::choose;
pub use self::identity::{Capabilities, become_user_of};
pub use self::maps::{Mapping, executable};
pub use self::modules::{LIBRARY_FOLDERS, Module, modules};
pub use self::process::{
    Process, all_pids, is_fatal_only_untraced, is_in_our_namespace, is_traced_by, numbered_entries, own_pid,
    parse_proc, threads,
};
pub use self::role::Role;
pub use self::scope::{neighbours, processes, started};
pub use self::sockets::{socket_inode, sockets, tcp_table, unix_table};
pub use self::tracee::Tracee;
