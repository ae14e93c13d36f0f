//! What a thread waits for, from the system call that it sleeps in and the frames that led there.

mod descriptors;
mod file_locks;
mod futex;
mod sockets;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use self::descriptors::{Descriptors, Direction};
pub use self::futex::Futexes;
use self::sockets::Sockets;
use super::{Frame, Party, State, Wait, WaitKind};
use crate::snapshot::{Call, Captured, Snapshot};
use crate::symbols::DebugFiles;
use crate::target::{Process, socket_inode};

/// Looks things up in a whole target, each at most once and only if a thread waits for it.
pub struct Waits<'a> {
    processes: &'a [Process],
    snapshots: &'a [&'a Snapshot],
    files: &'a DebugFiles<'a>,
    descriptors: Descriptors,
    sockets: Sockets,
    /// By process and address.
    variables: HashMap<(i32, u64), Option<String>>,
    /// The threads that each process had after the snapshot, by the ids that it knows.
    living: HashMap<i32, HashSet<i32>>,
}

impl<'a> Waits<'a> {
    pub fn new(processes: &'a [Process], snapshots: &'a [&'a Snapshot], files: &'a DebugFiles<'a>) -> Self {
        let descriptors = Descriptors::of(processes);
        Self {
            processes,
            snapshots,
            files,
            descriptors,
            sockets: Sockets::default(),
            variables: HashMap::new(),
            living: HashMap::new(),
        }
    }

    pub fn of(
        &mut self,
        snapshot: &Snapshot,
        futexes: &Futexes,
        thread: &Captured,
        frames: &[Arc<Frame>],
    ) -> Option<Wait> {
        if let Some(wait) = for_gil(snapshot, thread, frames) {
            return Some(wait);
        }
        let in_kernel = match futexes.of(thread) {
            Some(futex) => Some(self.on_futex(snapshot, futex, frames)),
            None => thread.call.as_ref().and_then(|call| self.in_call(snapshot, thread, call)),
        };
        // These wait by polling, or on a condition of their own. A lock inside one may be part of a deadlock.
        let outwards = || frames.iter().rev();
        let for_ranks = outwards().find_map(|frame| frame.collective());
        let for_ranks = for_ranks.map(|call| Wait::new(WaitKind::Ranks, format!("other ranks, in `{call}`")));
        let for_gpu = outwards().find(|frame| frame.waits_for_gpu());
        let for_gpu = for_gpu.map(|frame| Wait::new(WaitKind::Gpu, format!("the device, in `{}`", frame.short_name())));
        match in_kernel {
            Some(wait) if wait.kind == WaitKind::Lock && wait.is_endless && !wait.others.is_empty() => Some(wait),
            wait => for_ranks.or(for_gpu).or(wait),
        }
    }

    fn in_call(&mut self, snapshot: &Snapshot, thread: &Captured, call: &Call) -> Option<Wait> {
        let [first, second, ..] = call.arguments;
        let space = &snapshot.subject.space;
        let mut on = |descriptor: i32, direction| self.on_descriptor(snapshot, thread, descriptor, direction);
        let events = || Some(Wait::idle(WaitKind::Events, "events"));
        match call.number? {
            libc::SYS_read
            | libc::SYS_readv
            | libc::SYS_pread64
            | libc::SYS_recvfrom
            | libc::SYS_recvmsg
            | libc::SYS_recvmmsg => on(first as i32, Direction::In),
            libc::SYS_write
            | libc::SYS_writev
            | libc::SYS_pwrite64
            | libc::SYS_sendto
            | libc::SYS_sendmsg
            | libc::SYS_sendmmsg
            | libc::SYS_sendfile
            | libc::SYS_connect
            | libc::SYS_fsync
            | libc::SYS_fdatasync => on(first as i32, Direction::Out),
            // This is how a read with a timeout is made.
            libc::SYS_poll | libc::SYS_ppoll if second == 1 => {
                let wants_input = space.memory.int(first.wrapping_add(4))? & i32::from(libc::POLLIN) != 0;
                let wait = on(space.memory.int(first)?, if wants_input { Direction::In } else { Direction::Out });
                // An event loop with nothing to do often polls just the pipe that wakes it.
                let is_idle = |wait: &Wait| wait.is_idle || (wants_input && wait.kind != WaitKind::Socket);
                wait.filter(|wait| wait.kind != WaitKind::File)
                    .map(|wait| Wait { is_idle: is_idle(&wait), ..wait })
                    .or_else(events)
            }
            libc::SYS_flock => file_locks::wait(space.tid, snapshot.subject.pid, first as i32),
            libc::SYS_fcntl if [libc::F_SETLKW, libc::F_OFD_SETLKW].contains(&(second as i32)) => {
                file_locks::wait(space.tid, snapshot.subject.pid, first as i32)
            }
            libc::SYS_accept | libc::SYS_accept4 => Some(Wait::idle(WaitKind::Events, "a connection")),
            libc::SYS_poll
            | libc::SYS_ppoll
            | libc::SYS_epoll_wait
            | libc::SYS_epoll_pwait
            | libc::SYS_epoll_pwait2
            | libc::SYS_io_uring_enter => events(),
            libc::SYS_select | libc::SYS_pselect6 if first as i32 > 0 => events(),
            libc::SYS_select | libc::SYS_pselect6 | libc::SYS_nanosleep | libc::SYS_clock_nanosleep => {
                Some(Wait::idle(WaitKind::Time, "time to pass"))
            }
            libc::SYS_pause | libc::SYS_rt_sigsuspend | libc::SYS_rt_sigtimedwait => {
                Some(Wait::idle(WaitKind::Time, "a signal"))
            }
            libc::SYS_semop | libc::SYS_semtimedop => {
                Some(Wait::idle(WaitKind::Condition, format!("System V semaphore {}", first as i32)))
            }
            libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_vfork => {
                let children = self.processes.iter().filter(|child| child.parent == snapshot.subject.pid);
                let awaited = |child: &&Process| {
                    call.number != Some(libc::SYS_wait4) || first as i32 <= 0 || first as i32 == child.pid
                };
                let others = children.filter(awaited).map(Party::of).collect();
                Some(Wait { others, ..Wait::idle(WaitKind::Child, "a child process") })
            }
            _ => None,
        }
    }

    fn on_descriptor(
        &mut self,
        snapshot: &Snapshot,
        thread: &Captured,
        number: i32,
        direction: Direction,
    ) -> Option<Wait> {
        let (pid, link) = (snapshot.subject.pid, format!("/proc/{}/fd/{number}", thread.look.tid));
        let name = std::fs::read_link(&link).ok()?.to_string_lossy().into_owned();
        // Asking about a file whose server has stopped answering would hang us too.
        let is_fifo = || {
            use std::os::unix::fs::FileTypeExt;
            thread.look.state == State::Sleeping
                && std::fs::metadata(&link).is_ok_and(|file| file.file_type().is_fifo())
        };
        let mut wait = if let Some(inode) = socket_inode(&name) {
            self.sockets.wait(thread.look.tid, inode, direction, &mut self.descriptors)
        } else if name.starts_with("pipe:") || is_fifo() {
            self.on_pipe(snapshot, number, &name, direction)
        } else {
            return Some(Wait::idle(WaitKind::File, format!("`{name}` (fd {number})")));
        };
        wait.object += &format!(" (fd {number})");
        // A thread in the background that reads is there to wait.
        wait.is_idle |= direction == Direction::In && thread.look.tid != pid;
        Some(wait)
    }

    fn on_pipe(&mut self, snapshot: &Snapshot, number: i32, name: &str, direction: Direction) -> Wait {
        let pid = snapshot.subject.pid;
        let others = self.descriptors.holders(name, Some(direction.opposite()));
        let parent = self.processes.iter().find(|process| process.pid == pid).map(|process| process.parent);
        let is_own = others.iter().all(|other| other.pid == pid);
        // A worker gets its work from its parent or its own threads, and a filter from its input.
        let is_fed = others.iter().any(|other| Some(other.pid) == parent) || (is_own && snapshot.threads.len() > 1);
        let is_idle = direction == Direction::In && (number == 0 || others.is_empty() || is_fed);
        let name =
            name.strip_prefix("pipe:").map_or(format!("`{name}`"), |inode| inode.trim_matches(['[', ']']).into());
        let object = if direction == Direction::In { "data from" } else { "room in" };
        Wait { others, is_idle, ..Wait::new(WaitKind::Pipe, format!("{object} pipe {name}")) }
    }
}

/// A thread that wants the GIL wakes every few milliseconds to ask again, so its frames tell more than its call.
fn for_gil(snapshot: &Snapshot, thread: &Captured, frames: &[Arc<Frame>]) -> Option<Wait> {
    const TAKERS: [&str; 4] = ["take_gil", "PyEval_RestoreThread", "PyEval_AcquireThread", "PyGILState_Ensure"];
    let holder = snapshot.gil_holder().filter(|&holder| holder != thread.look.tid)?;
    let by_address = thread.call.as_ref().is_some_and(|call| thread.trace.is_in_gil(call.arguments[0]));
    let mut inner = frames.iter().take_while(|frame| frame.origin != super::Origin::Python && !frame.is_own());
    (by_address || inner.any(|frame| TAKERS.contains(&frame.name()))).then(|| {
        let others =
            snapshot.threads.iter().filter(|it| it.look.tid == holder).map(|it| Party::thread(snapshot, it)).collect();
        Wait { others, is_endless: true, ..Wait::idle(WaitKind::Gil, "the GIL") }
    })
}

impl Party {
    fn of(process: &Process) -> Self {
        Self { pid: process.pid, tid: None, name: process.name.clone() }
    }

    fn with_pid(pid: i32) -> Option<Self> {
        Process::read(pid).ok().as_ref().map(Self::of)
    }

    fn thread(snapshot: &Snapshot, thread: &Captured) -> Self {
        Self { pid: snapshot.subject.pid, tid: Some(thread.look.tid), name: thread.look.name.clone() }
    }
}
