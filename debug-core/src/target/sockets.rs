//! A process's sockets, and the tables of its network namespace.

use std::collections::HashMap;
use std::fs;

use procfs::net::{TcpNetEntry, UnixNetEntry};
use procfs::process::Process;

use super::numbered_entries;

/// The descriptor of each that it has open, by inode.
pub fn sockets(pid: i32) -> HashMap<u64, i32> {
    let inode = |number| socket_inode(fs::read_link(format!("/proc/{pid}/fd/{number}")).ok()?.to_str()?);
    let numbers = numbered_entries(&format!("/proc/{pid}/fd"));
    numbers.into_iter().filter_map(|number| Some((inode(number)?, number))).collect()
}

/// From what a descriptor's link says.
pub fn socket_inode(link: &str) -> Option<u64> {
    link.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

pub fn tcp_table(tid: i32) -> Vec<TcpNetEntry> {
    Process::new(tid).iter().flat_map(|process| [process.tcp(), process.tcp6()]).flatten().flatten().collect()
}

pub fn unix_table(tid: i32) -> Vec<UnixNetEntry> {
    Process::new(tid).and_then(|process| process.unix()).unwrap_or_default()
}
