//! Tells a server that has nothing to do from one that is stuck. Neither makes progress.
//!
//! Many a job has a port for its status or its peers, so only a program's leading thread makes it a server. Where the two
//! look alike it is taken to be stuck: a needless capture costs less than a missed one.

use std::collections::{HashMap, HashSet};

use procfs::net::{TcpState, UnixState};

use super::Catch;
use crate::snapshot::{Call, Memory};
use crate::stacks::{self, ProcessStacks, State, Thread, WaitKind};
use crate::target::{self, Process};

const MAX_WATCHED: u64 = 1 << 16;

/// Stops no thread. `busy` are those that have been using a CPU.
pub fn is_idle_server(catch: &Catch, programs: &[Process], busy: &HashSet<i32>) -> bool {
    let all: HashMap<i32, Listeners> = programs.iter().map(|it| (it.pid, Listeners::of(it.pid))).collect();
    if all.values().any(|it| it.keep_a_client_waiting) || all.values().all(|it| it.descriptors.is_empty()) {
        return false;
    }
    let report = stacks::report_of_sleeping(catch.client, programs);
    let serves = |process: &ProcessStacks| {
        let watched = leader(process).and_then(|leader| watched(process.pid, leader.tid)).unwrap_or_default();
        watched.iter().any(|descriptor| all[&process.pid].descriptors.contains(descriptor))
    };
    let is_stuck = |thread: &Thread| match &thread.wait {
        _ if thread.state == State::Running => busy.contains(&thread.tid),
        wait => wait.as_ref().is_some_and(|wait| !wait.is_idle && !thread.has_moved),
    };
    let is_parked = |thread: &Thread| thread.wait.as_ref().is_some_and(|wait| wait.kind == WaitKind::Condition);
    report.processes.iter().any(serves)
        && !report.processes.iter().any(|it| leader(it).is_some_and(is_parked) || it.threads.iter().any(is_stuck))
        && stacks::findings(&report).is_empty()
}

/// The first thread, or the one whose end that waits for.
fn leader(process: &ProcessStacks) -> Option<&Thread> {
    let thread = |tid| process.threads.iter().find(|thread| thread.tid == tid);
    let joined =
        |waiter: &&Thread| thread(waiter.wait.as_ref().filter(|it| it.kind == WaitKind::Thread)?.others.first()?.tid?);
    std::iter::successors(thread(process.pid), joined).take(process.threads.len()).last()
}

/// The descriptors for whose input a sleeping thread waits.
fn watched(pid: i32, tid: i32) -> Option<Vec<i32>> {
    let (call, memory) = (Call::of_sleeping(pid, tid)?, Memory::open(tid).ok()?);
    let [first, second, ..] = call.arguments;
    Some(match call.number? {
        libc::SYS_accept | libc::SYS_accept4 => vec![first as i32],
        libc::SYS_poll | libc::SYS_ppoll => {
            let entries = memory.bytes(first, second.min(MAX_WATCHED) as usize * size_of::<libc::pollfd>());
            entries.as_chunks().0.iter().map(|&entry| u64::from_le_bytes(entry) as i32).collect()
        }
        libc::SYS_select | libc::SYS_pselect6 => {
            let count = u64::from(first as u32).min(MAX_WATCHED) as usize;
            let bits = memory.bytes(second, count.div_ceil(8));
            (0..count.min(bits.len() * 8)).filter(|at| bits[at / 8] >> (at % 8) & 1 == 1).map(|at| at as i32).collect()
        }
        libc::SYS_epoll_wait | libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => {
            let details = std::fs::read_to_string(format!("/proc/{tid}/fdinfo/{}", first as i32)).ok()?;
            let descriptor = |line: &str| line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok();
            details.lines().filter_map(descriptor).collect()
        }
        _ => return None,
    })
}

/// The sockets on which a process listens.
#[derive(Default)]
struct Listeners {
    descriptors: HashSet<i32>,
    /// A connection is still to be accepted, or a request to be read.
    keep_a_client_waiting: bool,
}

impl Listeners {
    fn of(pid: i32) -> Self {
        let own = target::sockets(pid);
        if own.is_empty() {
            return Self::default();
        }
        let (mut tcp, mut unix) = (target::tcp_table(pid), target::unix_table(pid));
        tcp.retain(|socket| own.contains_key(&socket.inode));
        unix.retain(|socket| socket.path.is_some() && i32::from(socket.socket_type) != libc::SOCK_DGRAM);
        let on_ports = Vec::from_iter(tcp.iter().filter(|socket| socket.state == TcpState::Listen));
        let on_paths =
            Vec::from_iter(unix.iter().filter(|it| it.state == UnixState::UNCONNECTED && own.contains_key(&it.inode)));

        // A listener's queue counts connections. A Unix connection is "connecting" until it is accepted.
        let mut unread = tcp.iter().filter(|socket| socket.rx_queue > 0).map(|socket| socket.local_address.port());
        let mut connecting = unix.iter().filter(|socket| socket.state == UnixState::CONNECTING);
        let keep_a_client_waiting = unread.any(|port| on_ports.iter().any(|it| it.local_address.port() == port))
            || connecting.any(|socket| on_paths.iter().any(|it| it.path == socket.path));
        let inodes = on_ports.iter().map(|it| it.inode).chain(on_paths.iter().map(|it| it.inode));
        Self { descriptors: inodes.map(|inode| own[&inode]).collect(), keep_a_client_waiting }
    }
}
