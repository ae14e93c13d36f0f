//! Keeps the agent and its debugger from getting the target killed, where both count against one memory limit.

use std::fs;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid};
use procfs::process::Status;

use super::Client;
use crate::protocol::Site;
use crate::target::{self, parse_proc};
use crate::{Problem, Result};

const MIB: u64 = 1 << 20;
const POLL: Duration = Duration::from_millis(25);
const POLLS_PER_SEARCH: u32 = 8;

/// What must be free for a task to start, and below what it is ended.
#[derive(Clone, Copy)]
pub struct Appetite {
    start: u64,
    reserve: u64,
}

impl Appetite {
    pub const DEBUGGER: Self = Self { start: 96 * MIB, reserve: 32 * MIB };
    pub const AGENT_ALONE: Self = Self { start: 8 * MIB, reserve: 4 * MIB };
}

/// Runs `task`, unless memory is short, and makes the agent finish when it becomes so.
pub fn guard(
    client: &Arc<Client>,
    site: Site,
    appetite: Appetite,
    task: impl FnOnce(Site) -> Result<()>,
) -> Result<()> {
    let Some(limit) = site.limits.memory else { return task(site) };
    // If the kernel has to choose after all, it should choose us.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    let shortage = |free: u64, when: &str| {
        let (target, limit, free) = (&site.description, limit / MIB, free / MIB);
        Problem::new(format!(
            "{when}: {target} has {free} MiB left of a memory limit of {limit} MiB, which gdbside counts against"
        ))
        .hint("`gdbside stacks` needs far less, and `gdbside run` starts a copy of the pod with room for a debugger")
    };
    let free = Users::find(&site).free(limit);
    if free < appetite.start {
        return Err(shortage(free, "this could get the target killed"));
    }
    let ran_short = Arc::new(OnceLock::new());
    let (client, site_seen, found) = (client.clone(), site.clone(), ran_short.clone());
    std::thread::spawn(move || {
        loop {
            let users = Users::find(&site_seen);
            for _ in 0..POLLS_PER_SEARCH {
                let free = users.free(limit);
                if free < appetite.reserve {
                    found.get_or_init(|| free);
                    client.finish();
                }
                // A debugger that is reading symbols heeds nothing. The agent repairs the target after it.
                if free < appetite.reserve / 2 {
                    users.kill_children();
                }
                std::thread::sleep(POLL);
            }
        }
    });
    let outcome = task(site.clone());
    ran_short.get().map_or(outcome, |&free| Err(shortage(free, "ended early, to keep the target alive")))
}

struct Users {
    targets: Vec<i32>,
    ours: Vec<i32>,
}

impl Users {
    fn find(site: &Site) -> Self {
        Self {
            targets: target::processes(site).iter().map(|process| process.pid).collect(),
            ours: target::neighbours(),
        }
    }

    fn free(&self, limit: u64) -> u64 {
        let targets =
            self.targets.first().and_then(|&pid| cgroup_use(pid, limit)).unwrap_or_else(|| resident(&self.targets));
        limit.saturating_sub(targets + resident(&self.ours))
    }

    fn kill_children(&self) {
        for &pid in self.ours.iter().filter(|&&pid| status(pid).is_some_and(|status| status.ppid == getpid().as_raw()))
        {
            let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
        }
    }
}

fn status(pid: i32) -> Option<Status> {
    parse_proc(format!("/proc/{pid}/status")).ok()
}

/// What the kernel cannot take back. Pages that forks share count once for each.
fn resident(pids: &[i32]) -> u64 {
    let own = |status: Status| status.rssanon.unwrap_or(0) + status.rssshmem.unwrap_or(0);
    pids.iter().filter_map(|&pid| status(pid)).map(own).sum::<u64>() << 10
}

/// The same by the container's own account, which also knows its files in memory.
fn cgroup_use(pid: i32, most: u64) -> Option<u64> {
    let root = crate::root::Root::of_process(pid).ok()?;
    let read = |file: &str| root.read_text(format!("/sys/fs/cgroup/{file}"), 1 << 16).ok();
    let v2 = || read("memory.max").zip(read("memory.stat"));
    let (limit, figures) = v2().or_else(|| read("memory/memory.limit_in_bytes").zip(read("memory/memory.stat")))?;
    // A privileged container sees the whole machine's.
    limit.trim().parse::<u64>().ok().filter(|&limit| limit <= most)?;
    let counted = figures
        .lines()
        .filter_map(|line| line.split_once(' '))
        .filter(|(key, _)| matches!(*key, "anon" | "rss" | "shmem"));
    Some(counted.filter_map(|(_, bytes)| bytes.parse::<u64>().ok()).fold(0, u64::saturating_add).min(most))
}
