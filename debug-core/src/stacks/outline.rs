//! Where a thread is in its program, apart from the detail that changes from one instant to the next.
//!
//! Ranks that wait in the same `MPI_Allreduce` are each at another place inside MPI, which polls. Their outlines, which
//! end at that call, are equal.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Frame, Origin, State, Thread, WaitKind};

#[derive(Clone, Copy)]
pub struct Outline<'a> {
    /// Innermost first.
    pub frames: &'a [Arc<Frame>],
}

impl Thread {
    /// The innermost frame of the user's code, and by preference one with a line.
    pub fn own_frame(&self) -> Option<usize> {
        own_frame(&self.frames)
    }

    pub fn outline(&self) -> Outline<'_> {
        let frames = &self.frames[..];
        let waits_in = match self.wait.as_ref().map(|wait| wait.kind) {
            Some(WaitKind::Ranks) => frames.iter().rposition(|frame| frame.collective().is_some()),
            Some(WaitKind::Gpu) => frames.iter().rposition(|frame| frame.waits_for_gpu()),
            _ => None,
        };
        let is_computing = self.state == State::Running && self.wait.is_none();
        let from_own = self.own_frame().map(|own| match is_computing {
            true => own,
            false => frames[..own].iter().rposition(|frame| frame.origin != Origin::Interpreter).unwrap_or(own),
        });
        Outline { frames: &frames[waits_in.or(from_own).unwrap_or(0)..] }
    }
}

pub fn own_frame(frames: &[Arc<Frame>]) -> Option<usize> {
    let with_line = frames.iter().position(|frame| frame.line.is_some() && frame.is_own());
    with_line.or_else(|| frames.iter().position(|frame| frame.is_own()))
}

impl<'a> Outline<'a> {
    /// The innermost frame counts by its function, and each other by the call that it makes. The interpreter's do not
    /// count: they differ with what it has optimised so far.
    fn places(&self) -> impl Iterator<Item = (&'a str, &'a str, u64)> {
        let frames = self.frames.iter().filter(|frame| frame.origin != Origin::Interpreter);
        frames.enumerate().map(|(depth, frame)| {
            let call = frame.line.map_or(if frame.module.is_some() { frame.offset } else { 0 }, u64::from);
            (frame.name(), frame.module_name(), if depth == 0 { 0 } else { call })
        })
    }
}

impl PartialEq for Outline<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.places().eq(other.places())
    }
}

impl Eq for Outline<'_> {}

impl Hash for Outline<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.places().for_each(|place| place.hash(hasher));
    }
}
