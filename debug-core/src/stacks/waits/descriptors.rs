//! Which processes have a pipe or a socket open.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::stacks::Party;
use crate::target::{Process, all_pids, numbered_entries};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
}

impl Direction {
    pub fn opposite(self) -> Self {
        if self == Self::In { Self::Out } else { Self::In }
    }
}

/// Each open file's name, with the pids and the numbers that it is open under.
type Table = HashMap<PathBuf, Vec<(i32, i32)>>;

pub struct Descriptors {
    pids: Vec<i32>,
    of_target: Option<Table>,
    /// Of every process that can be seen, which on a host is many.
    of_all: Option<Table>,
}

impl Descriptors {
    pub fn of(processes: &[Process]) -> Self {
        Self { pids: processes.iter().map(|process| process.pid).collect(), of_target: None, of_all: None }
    }

    /// Those in the target if there are any, and otherwise those outside it.
    pub fn holders(&mut self, name: &str, direction: Option<Direction>) -> Vec<Party> {
        let find = |table: &Table| -> Vec<Party> {
            let open = table
                .get(Path::new(name))
                .into_iter()
                .flatten()
                .filter(|&&(pid, number)| allows(pid, number, direction));
            let mut pids: Vec<i32> = open.map(|&(pid, _)| pid).collect();
            pids.dedup();
            pids.into_iter().filter_map(Party::with_pid).collect()
        };
        let inside = find(self.of_target.get_or_insert_with(|| list(&self.pids)));
        if inside.is_empty() { find(self.of_all.get_or_insert_with(|| list(&all_pids()))) } else { inside }
    }
}

fn list(pids: &[i32]) -> Table {
    let mut table = Table::new();
    for &pid in pids {
        for number in numbered_entries(&format!("/proc/{pid}/fd")) {
            if let Ok(name) = fs::read_link(format!("/proc/{pid}/fd/{number}")) {
                table.entry(name).or_default().push((pid, number));
            }
        }
    }
    table
}

/// The link's own permissions show how the file was opened.
fn allows(pid: i32, number: i32, direction: Option<Direction>) -> bool {
    let Some(direction) = direction else { return true };
    let bit = if direction == Direction::In { 0o400 } else { 0o200 };
    fs::symlink_metadata(format!("/proc/{pid}/fd/{number}")).is_ok_and(|link| link.permissions().mode() & bit != 0)
}
