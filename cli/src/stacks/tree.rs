//! All stacks as one tree, from their outermost frames inwards.

use std::collections::HashMap;

use debug_core::stacks::{Frame, Seen};

use super::Detail;
use super::merge::{steady, visible};

/// Browsers flatten what is nested much deeper.
const MAX_LEVELS: usize = 100;

/// A run of frames that all of `threads` share, and the ways in which they go on from there.
pub struct Branch<'a> {
    pub threads: Vec<Seen<'a>>,
    /// Outermost first.
    pub frames: Vec<&'a Frame>,
    pub branches: Vec<Branch<'a>>,
}

impl<'a> Branch<'a> {
    pub fn of(threads: Vec<Seen<'a>>, detail: Detail) -> Self {
        let outwards = |seen: &Seen<'a>| {
            (seen.id(), visible(steady(seen.thread, detail).frames, detail).into_iter().rev().collect())
        };
        let stacks: HashMap<_, Vec<&Frame>> = threads.iter().map(outwards).collect();
        Self::grow(threads, &|seen, depth| stacks[&seen.id()].get(depth).copied(), 0, 0)
    }

    fn grow(
        threads: Vec<Seen<'a>>,
        frame: &dyn Fn(&Seen<'a>, usize) -> Option<&'a Frame>,
        start: usize,
        level: usize,
    ) -> Self {
        let key = |seen: &Seen<'a>, depth| frame(seen, depth).map(|frame| (frame.name(), frame.location()));
        let shared = |depth| {
            let first = key(&threads[0], depth);
            frame(&threads[0], depth).filter(|_| threads[1..].iter().all(|seen| key(seen, depth) == first))
        };
        let frames: Vec<&Frame> = (start..).map_while(shared).collect();
        let depth = start + frames.len();
        let mut ways = Seen::grouped(threads.iter().copied(), |seen| key(seen, depth));
        ways.sort_by_key(|way| std::cmp::Reverse(way.len()));
        let forks = ways.len() > 1 && level < MAX_LEVELS;
        let branches = ways.into_iter().filter(|_| forks).map(|way| Self::grow(way, frame, depth, level + 1)).collect();
        Self { threads, frames, branches }
    }
}
