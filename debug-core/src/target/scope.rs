//! Finds the target's own processes among all that the agent can see.

use std::collections::HashMap;
use std::fs;
use std::io::Read;

use super::Process;
use super::process::all_pids;
use crate::protocol::{Placement, Scope, Site};

/// The processes of a target. The first is the one that the others descend from, or were started beside.
pub fn processes(site: &Site) -> Vec<Process> {
    let pids = all_pids();
    let read = |pid| Process::read(pid).ok();
    match &site.scope {
        Scope::Process(first) => descendants(*first, pids).into_iter().filter_map(read).collect(),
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

/// The processes of the agent's own container.
pub fn neighbours() -> Vec<i32> {
    let groups = |pid: &str| fs::read(format!("/proc/{pid}/cgroup")).ok();
    let own = groups("self");
    all_pids().into_iter().filter(|pid| groups(&pid.to_string()) == own).collect()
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

/// Only the family's own processes are read further than their parent: a host has many, and some may hang a reader.
fn descendants(first: i32, all: Vec<i32>) -> Vec<i32> {
    let parents: HashMap<i32, i32> = all.iter().filter_map(|&pid| Some((pid, parent(pid)?))).collect();
    // gdbside may have been started from the very shell that it is pointed at.
    let guardian = nix::unistd::getppid().as_raw();
    let ours = [guardian, parents.get(&guardian).copied().unwrap_or(guardian)];
    let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
    for pid in all.into_iter().filter(|pid| !ours.contains(pid)) {
        children.entry(parents.get(&pid).copied().unwrap_or(0)).or_default().push(pid);
    }
    let mut family = Vec::from_iter(parents.contains_key(&first).then_some(first));
    let mut next = 0;
    while let Some(parent) = family.get(next) {
        family.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    family
}

fn parent(pid: i32) -> Option<i32> {
    // Enough for the pid, the name in brackets, the state and the parent.
    let mut start = [0; 128];
    let length = fs::File::open(format!("/proc/{pid}/stat")).and_then(|mut file| file.read(&mut start)).ok()?;
    parent_in(&start[..length])
}

fn parent_in(stat: &[u8]) -> Option<i32> {
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_name_forges_a_parent(name in prop::collection::vec(prop::sample::select(&b"() S1\n\xff"[..]), 0..16), parent in 0..i32::MAX) {
            let stat = [b"7 (", &name[..], format!(") S {parent} 7 7").as_bytes()].concat();
            prop_assert_eq!(parent_in(&stat), Some(parent));
        }
    }
}
