//! Watches the threads that run, to tell one that spins from one that was caught at work.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::outline::own_frame;
use super::{Frame, Origin, Spin, State};
use crate::agent::Client;
use crate::parallel::in_parallel;
use crate::snapshot::{Look, Snapshot, Trace};

const INTERVAL: Duration = Duration::from_millis(100);
/// A loop that calls more of the program's functions than this is doing something.
const MAX_HELPERS: usize = 2;

/// The later traces of each thread that never slept.
#[derive(Default)]
pub struct Samples {
    pub traces: HashMap<i32, Vec<Trace>>,
    watched: Duration,
}

impl Samples {
    pub fn take(snapshots: &mut [&mut Snapshot], count: u32, client: &Client) -> Self {
        let started = Instant::now();
        let running =
            snapshots.iter().flat_map(|snapshot| &snapshot.threads).filter(|it| it.look.state == State::Running);
        let mut traces: HashMap<_, _> = running.filter(|_| count > 1).map(|it| (it.look.tid, Vec::new())).collect();
        for _ in 1..count {
            if client.is_finishing() {
                break;
            }
            // A stop counts as a sleep, so each interval is judged by itself.
            let look = |snapshot: &Snapshot| -> Vec<Look> {
                let watched = snapshot.threads.iter().filter(|thread| traces.contains_key(&thread.look.tid));
                watched.filter_map(|thread| Look::at(snapshot.subject.pid, thread.look.tid)).collect()
            };
            let before: HashMap<_, _> =
                snapshots.iter().flat_map(|it| look(it)).map(|it| (it.tid, it.sleeps)).collect();
            std::thread::sleep(INTERVAL);
            let sampled = in_parallel(snapshots.iter_mut().collect(), |snapshot| {
                let looks = look(snapshot);
                let never_slept =
                    |now: &&Look| now.state == State::Running && before.get(&now.tid) == Some(&now.sleeps);
                let awake: Vec<&Look> = looks.iter().filter(never_slept).collect();
                awake.iter().map(|look| look.tid).zip(snapshot.sample(&awake)).collect::<Vec<_>>()
            });
            let extended = sampled.into_iter().flatten().filter_map(|(tid, trace)| {
                let mut earlier = traces.remove(&tid)?;
                earlier.push(trace?);
                Some((tid, earlier))
            });
            traces = extended.collect();
        }
        Self { traces, watched: started.elapsed() }
    }

    /// Judges a thread by its first frames and its later ones.
    pub fn spin(&self, first: &[Arc<Frame>], later: &[Vec<Arc<Frame>>]) -> Option<Spin> {
        let outwards = |frames: &[Arc<Frame>]| -> Vec<(usize, String)> {
            let frames = frames.iter().enumerate().rev().filter(|(_, frame)| frame.origin != Origin::Interpreter);
            frames.map(|(index, frame)| (index, frame.name().to_owned())).collect()
        };
        let start = outwards(first);
        let shared = |frames| start.iter().zip(outwards(frames)).take_while(|(one, other)| one.1 == other.1).count();
        let depth = later.iter().map(|frames| shared(frames)).min()?;
        let innermost_shared = start.get(depth.checked_sub(1)?)?.0;

        let inside = later.iter().map(Vec::as_slice).chain([first]).flat_map(|frames| {
            outwards(frames).into_iter().skip(depth).filter(|(index, _)| frames[*index].is_own()).map(|(_, name)| name)
        });
        let frame = innermost_shared + own_frame(&first[innermost_shared..]).unwrap_or(0);
        let samples = later.len() as u32 + 1;
        (inside.collect::<HashSet<_>>().len() <= MAX_HELPERS).then_some(Spin { samples, watched: self.watched, frame })
    }
}
