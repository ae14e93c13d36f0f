//! Threads that sleep on a futex: which lock that is, and who holds it.
//!
//! Threads are copied one after another, so two that merely take turns can seem to wait for each other. A wait counts
//! as endless only if the thread slept on, unwoken, from before all the locks were read until after.

use std::collections::HashMap;
use std::sync::Arc;

use super::Waits;
use crate::snapshot::{Captured, Look, Snapshot};
use crate::stacks::{Frame, Origin, Party, State, Wait, WaitKind};
use crate::target::threads;

pub struct Futexes(HashMap<i32, Futex>);

pub struct Futex {
    address: u64,
    is_shared: bool,
    is_endless: bool,
    /// The 32-bit words from 4 bytes before the address to 16 after it.
    words: [i32; 6],
}

const TID_MASK: i32 = 0x3fff_ffff;
/// How many of the innermost frames may belong to a lock's own code.
const LOCK_FRAMES: usize = 8;

impl Futexes {
    pub fn read(snapshot: &Snapshot) -> Self {
        let read = |thread: &Captured| {
            let call = thread.call.as_ref().filter(|call| call.number == Some(libc::SYS_futex))?;
            let [address, operation, _, timeout, ..] = call.arguments;
            let memory = &snapshot.subject.space.memory;
            let mut words = [memory.int(address.wrapping_sub(4)).unwrap_or(0); 6];
            let bytes: [u8; 20] = memory.array(address).unwrap_or_default();
            words[1..].iter_mut().zip(bytes.as_chunks().0).for_each(|(word, bytes)| *word = i32::from_le_bytes(*bytes));
            let is_shared = operation as i32 & libc::FUTEX_PRIVATE_FLAG == 0;
            Some((thread.look.tid, Futex { address, is_shared, is_endless: timeout == 0, words }))
        };
        let mut futexes: HashMap<_, _> = snapshot.threads.iter().filter_map(read).collect();
        for thread in &snapshot.threads {
            if let Some(futex) = futexes.get_mut(&thread.look.tid) {
                futex.is_endless = futex.is_endless && thread.look.still_holds(snapshot.subject.pid);
            }
        }
        Self(futexes)
    }

    pub fn of(&self, thread: &Captured) -> Option<&Futex> {
        self.0.get(&thread.look.tid).filter(|_| thread.call.is_some())
    }
}

/// A lock's sort, where it starts, and the thread that it records as its holder.
type Lock = (&'static str, u64, Option<i32>);

impl Futex {
    fn lock(&self, frames: &[Arc<Frame>]) -> Option<Lock> {
        let inner = || frames.iter().take(LOCK_FRAMES).take_while(|frame| frame.origin != Origin::Python);
        let within = |parts: &[&str]| inner().any(|frame| parts.iter().any(|part| frame.name().contains(part)));
        let is_musl =
            frames.first().is_some_and(|frame| frame.module_name().contains("musl")) || within(&["__timedwait"]);
        let [before, word, _, at_8, at_12, at_16] = self.words;
        let (address, is_aligned) = (self.address, self.address.is_multiple_of(8));
        // In a stripped static program: glibc's mutex is 2 when contended, and has an owner, users and a small kind.
        let looks_like_mutex = || {
            inner().all(|frame| frame.function.is_none())
                && is_aligned
                && word == 2
                && at_8 > 0
                && at_12 > 0
                && at_16 & !0x3f3 == 0
        };
        if within(&["lll_lock_wait_private"]) {
            Some(("a lock of the C library", address, None))
        } else if within(&["pthread_mutex_", "mtx_lock", "mtx_timedlock"]) || looks_like_mutex() {
            // musl sleeps on its mutex's second word, which holds the owner unless the type in the first is the plain one.
            Some(match is_aligned {
                true => ("mutex", address, Some(at_8)),
                false => ("mutex", address.wrapping_sub(4), (before & 15 != 0).then_some(word & TID_MASK)),
            })
        } else if within(&["pthread_rwlock_"]) {
            // glibc has readers sleep at offset 8 and writers at 12, and keeps the one writer at 24.
            Some(match (is_musl, is_aligned) {
                (true, _) => ("read-write lock", address, None),
                (_, true) => ("read-write lock", address.wrapping_sub(8), Some(at_16)),
                (_, false) => ("read-write lock", address.wrapping_sub(12), Some(at_12)),
            })
        } else if within(&["::lock_contended", "::read_contended", "::write_contended"]) {
            Some(("Rust lock", address, None))
        } else {
            is_python_lock(frames).then_some(("Python lock", address, None))
        }
    }
}

/// Python builds its conditions, events and queues on locks too, but takes those from inside its own library.
fn is_python_lock(frames: &[Arc<Frame>]) -> bool {
    let Some(script) = frames.iter().position(|frame| frame.origin == Origin::Python) else { return false };
    let takers = ["PyThread_acquire_lock", "_PyMutex_LockTimed", "_PyRecursiveMutex_Lock", "_PySemaphore_Wait"];
    let names = || frames[..script].iter().map(|frame| frame.name());
    frames[script].is_own()
        && names().any(|name| takers.iter().any(|taker| name.starts_with(taker)))
        && !frames[..script]
            .iter()
            .any(|frame| frame.name().contains("queue") || frame.module_name().starts_with("_queue"))
}

impl Waits<'_> {
    pub(super) fn on_futex(&mut self, snapshot: &Snapshot, futex: &Futex, frames: &[Arc<Frame>]) -> Wait {
        let is_endless = futex.is_endless;
        if let Some(party) = joined(snapshot, futex) {
            return Wait { others: vec![party], is_endless, ..Wait::idle(WaitKind::Thread, "the end of a thread") };
        }
        let Some((sort, address, owner)) = futex.lock(frames) else {
            return Wait { is_endless, ..Wait::idle(WaitKind::Condition, "a condition") };
        };
        let variable = self.variables.entry((snapshot.subject.pid, address)).or_insert_with(|| {
            let loaded = snapshot.subject.space.data_at(address)?;
            loaded.binary.variable(address.wrapping_sub(loaded.bias), self.files)
        });
        let object = variable.as_ref().map_or(format!("{sort} at {address:#x}"), |name| format!("{sort} `{name}`"));
        let mut wait = Wait { is_endless, ..Wait::new(WaitKind::Lock, object) };
        let Some(owner) = owner.filter(|&owner| owner > 0) else { return wait };

        let others = self.snapshots.iter().copied().filter(|_| futex.is_shared);
        wait.others.extend([snapshot].into_iter().chain(others).find_map(|snapshot| live_thread(snapshot, owner)));
        if wait.others.is_empty() && futex.is_shared {
            wait.others.extend(Party::with_pid(owner));
        }
        if wait.others.is_empty() && is_endless && self.has_died(snapshot, futex, owner) {
            wait.dead_owner = Some(owner);
        }
        wait
    }

    /// The owner may be newer than the snapshot, or have let go and ended since. If it was not there afterwards and the
    /// lock is as it was, neither is so.
    fn has_died(&mut self, snapshot: &Snapshot, futex: &Futex, owner: i32) -> bool {
        let pid = snapshot.subject.pid;
        let living = self.living.entry(pid).or_insert_with(|| {
            let looks = threads(pid).into_iter().filter_map(|tid| Look::at(pid, tid));
            looks.filter(|look| look.state != State::Dead).map(|look| look.own_tid).collect()
        });
        let now = |index: u64| snapshot.subject.space.memory.int(futex.address.wrapping_add(index * 4));
        !living.contains(&owner) && (0..5).zip(&futex.words[1..]).all(|(index, &word)| now(index) == Some(word))
    }
}

fn live_thread(snapshot: &Snapshot, own_tid: i32) -> Option<Party> {
    let thread = snapshot.threads.iter().find(|it| it.look.own_tid == own_tid && it.look.state != State::Dead)?;
    Some(Party::thread(snapshot, thread))
}

/// `pthread_join` sleeps on a field of the other thread's `pthread_t`, a structure that starts with its own address.
fn joined(snapshot: &Snapshot, futex: &Futex) -> Option<Party> {
    let memory = &snapshot.subject.space.memory;
    let (glibc, musl) = ((0x2d0, 0x2d0), (0x38, 0x30));
    [glibc, musl].into_iter().find_map(|(field, tid)| {
        let thread = futex.address.checked_sub(field).filter(|&thread| memory.word(thread) == Some(thread))?;
        live_thread(snapshot, memory.int(thread + tid)?)
    })
}
