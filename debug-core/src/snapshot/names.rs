//! Turns traces into frames. Each binary is read once, for the addresses of all processes together.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::Trace;
use super::capture::Subject;
use super::python::Position;
use super::space::Loaded;
use super::unwind::Step;
use crate::parallel::in_parallel;
use crate::stacks::{Frame, Origin};
use crate::symbols::{Binary, DebugFiles, Place};

/// The name of the frame between a signal handler and the code that it interrupted.
pub const SIGNAL_FRAME: &str = "<signal handler called>";

/// A binary, by its identity.
type Key = usize;

pub struct Names {
    native: HashMap<(Key, u64), Vec<Arc<Frame>>>,
    python: HashMap<(i32, Position), Arc<Frame>>,
}

impl Names {
    pub fn look_up<'a>(
        traces: impl Iterator<Item = (&'a Subject, &'a Trace)>,
        files: &DebugFiles,
        with_all_lines: bool,
    ) -> Self {
        let mut wanted: HashMap<Key, (&Binary, Origin, BTreeSet<u64>)> = HashMap::new();
        let mut python = HashMap::new();
        for (subject, trace) in traces {
            for (loaded, offset) in trace.walk.steps.iter().filter_map(|step| locate(subject, step)) {
                let entry =
                    wanted.entry(key(loaded)).or_insert((&loaded.binary, origin(subject, loaded), BTreeSet::new()));
                entry.2.insert(offset);
            }
            let Some(interpreter) = &subject.python else { continue };
            for &position in trace.python.runs.iter().flat_map(|run| &run.positions) {
                python.entry((subject.pid, position)).or_insert_with(|| {
                    let place = interpreter.place(position, &subject.space.memory);
                    Arc::new(frame(place, Some(&interpreter.binary), 0, Origin::Python))
                });
            }
        }
        let named = in_parallel(wanted.into_iter().collect(), |(key, (binary, origin, offsets))| {
            let offsets: Vec<u64> = offsets.into_iter().collect();
            let frames = |(offset, places): (u64, Vec<Place>)| {
                let inlined = (1..=places.len()).rev().map(|left| left > 1);
                let frame =
                    |(place, inlined)| Arc::new(Frame { inlined, ..frame(place, Some(binary), offset, origin) });
                ((key, offset), places.into_iter().zip(inlined).map(frame).collect())
            };
            let is_system = origin == Origin::Interpreter || is_named(binary, "libc.so");
            offsets
                .iter()
                .copied()
                .zip(binary.places(&offsets, files, with_all_lines || !is_system))
                .map(frames)
                .collect::<Vec<_>>()
        });
        Self { native: named.into_iter().flatten().collect(), python }
    }

    /// The frames of a trace that was looked up, innermost first. Python's come just inside the call that runs them.
    pub fn frames(&self, subject: &Subject, trace: &Trace) -> Vec<Arc<Frame>> {
        let mut frames = Vec::new();
        let mut runs = trace.python.runs.iter().peekable();
        let python = |positions: &[Position]| -> Vec<_> {
            let frames = positions.iter().filter_map(|&position| self.python.get(&(subject.pid, position)));
            // From 3.13 a call of a class leaves a frame of the interpreter's own, which tracebacks hide too.
            frames.filter(|frame| frame.file.as_deref() != Some("__init__")).cloned().collect()
        };
        let marker =
            |text: String, origin| Arc::new(frame(Place { function: Some(text), ..Place::default() }, None, 0, origin));
        let steps = &trace.walk.steps;
        for (index, step) in steps.iter().enumerate() {
            let named = locate(subject, step).and_then(|(loaded, offset)| self.native.get(&(key(loaded), offset)));
            let outermost = named.and_then(|named| named.last()?.function.as_deref());
            let mut evaluates = outermost.is_some_and(|name| name.starts_with("_PyEval_EvalFrameDefault"));
            let frame_end = steps.get(index + 1).map_or(0, |caller| caller.stack_pointer);
            while let Some(run) = runs.next_if(|run| match run.anchor {
                Some(anchor) => (step.stack_pointer..frame_end).contains(&anchor),
                None => std::mem::take(&mut evaluates),
            }) {
                frames.extend(python(&run.positions));
            }
            match named {
                _ if step.is_signal_frame => frames.push(marker(SIGNAL_FRAME.into(), Origin::Marker)),
                Some(named) => frames.extend(named.iter().cloned()),
                None => frames.push(Arc::new(frame(Place::default(), None, step.address, Origin::Native))),
            }
            if step.omitted > 0 {
                frames.push(marker(format!("<{} frames left out>", step.omitted), Origin::Marker));
            }
        }
        frames.extend(trace.walk.is_cut_short.then(|| marker("<the rest cannot be read>".into(), Origin::Marker)));
        // Where the native stack could not be followed to its end, the Python frames are still all there.
        frames.extend(runs.flat_map(|run| python(&run.positions)));
        frames
    }
}

fn locate<'a>(subject: &'a Subject, step: &Step) -> Option<(&'a Loaded, u64)> {
    subject.space.code_at(step.address).map(|loaded| (loaded, step.address.wrapping_sub(loaded.bias)))
}

fn is_named(binary: &Binary, part: &str) -> bool {
    binary.path.file_name().is_some_and(|name| name.to_string_lossy().contains(part))
}

fn key(loaded: &Loaded) -> Key {
    Arc::as_ptr(&loaded.binary).addr()
}

fn origin(subject: &Subject, loaded: &Loaded) -> Origin {
    match &subject.python {
        // A program that has Python linked into it is more than an interpreter.
        Some(python) if Arc::ptr_eq(&python.binary, &loaded.binary) && is_named(&loaded.binary, "python") => {
            Origin::Interpreter
        }
        _ if loaded.is_jit => Origin::Jit,
        _ => Origin::Native,
    }
}

fn frame(Place { function, file, line }: Place, binary: Option<&Binary>, offset: u64, origin: Origin) -> Frame {
    let module = binary.map(|binary| binary.path.to_string_lossy().into_owned());
    Frame { function, file, line, module, offset, origin, inlined: false }
}
