//! Finds the target's own processes among all that the agent can see.

use std::collections::HashMap;
use std::fs;

use super::Process;
use super::process::all_pids;
use crate::protocol::{Placement, Scope, Site};

/// The processes of a target. The first is the one that the others descend from, or were started beside.
pub fn processes(site: &Site) -> Vec<Process> {
    let pids = all_pids();
    let read = |pid| Process::read(pid).ok();
    match &site.scope {
        Scope::Process(first) => descendants(*first, pids.into_iter().filter_map(read).collect()),
        Scope::Container { id } => {
            let mut own: Vec<i32> = pids.iter().copied().filter(|&pid| in_cgroup(pid, id)).collect();
            // A rootless engine on cgroup v1 makes no cgroups. The namespace's first process is then the container's.
            if own.is_empty() && site.placement == (Placement::Sidecar { shared_pids: false }) {
                let mounts = |pid| fs::read_link(format!("/proc/{pid}/ns/mnt")).ok();
                own = pids.into_iter().filter(|&pid| pid == 1 || mounts(pid) == mounts(1)).collect();
            }
            // Pids wrap around in a shared namespace, so the lowest need not be the oldest.
            own.sort_by_cached_key(|&pid| (started(pid), pid));
            own.into_iter().filter_map(read).collect()
        }
    }
}

fn in_cgroup(pid: i32, id: &str) -> bool {
    let groups = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
    // Podman's monitor sits in a group named after the container too.
    groups.lines().any(|line| line.contains(id) && !line.contains("conmon"))
}

/// In clock ticks since the machine started.
pub fn started(pid: i32) -> u64 {
    super::parse_proc::<procfs::process::Stat>(format!("/proc/{pid}/stat")).map_or(u64::MAX, |stat| stat.starttime)
}

fn descendants(first: i32, all: Vec<Process>) -> Vec<Process> {
    let mut family = Vec::new();
    let mut children: HashMap<i32, Vec<Process>> = HashMap::new();
    // gdbside may have been started from the very shell that it is pointed at.
    let guardian = nix::unistd::getppid().as_raw();
    let ours = [guardian, Process::read(guardian).map_or(guardian, |guardian| guardian.parent)];
    for process in all {
        if process.pid == first {
            family.push(process);
        } else if !ours.contains(&process.pid) {
            children.entry(process.parent).or_default().push(process);
        }
    }
    let mut next = 0;
    while let Some(parent) = family.get(next) {
        family.extend(children.remove(&parent.pid).unwrap_or_default());
        next += 1;
    }
    family
}
