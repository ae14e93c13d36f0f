//! Stacks, a page at a time, and the source file of each frame.

use std::ops::Range;
use std::path::Path;

use debug_core::source::is_source;
use debug_core::stacks::Frame;
use debug_core::{Problem, Result};
use serde_json::{Value, json};

use super::adapter::Adapter;
use super::gdb::{Aim, list, number, text};
use super::handles::Handles;
use super::requests::Request;

/// For an editor that asks for all of a stack, which may have overflowed.
const MAX_FRAMES: u64 = 20_000;
const MAX_SOURCE_LINES: u64 = 200_000;
/// What VS Code asks for at a stop.
pub const FIRST_PAGE: Range<u64> = 0..20;

/// gdb lists one frame more, which tells whether these are all. It unwinds no further, so the depth is never counted.
pub fn listing(levels: Range<u64>) -> String {
    format!("-stack-list-frames {} {}", levels.start, levels.end)
}

#[derive(Clone, Copy)]
pub struct Place {
    pub thread: u64,
    pub level: u64,
}

#[derive(Default)]
pub struct Frames {
    pub places: Handles<Place>,
    /// The compiled paths of sources that the user does not have. The editor names each by its index, from 1.
    foreign: Vec<String>,
}

impl Frames {
    pub fn foreign_source(&self, reference: usize) -> Result<&str> {
        let path = reference.checked_sub(1).and_then(|index| self.foreign.get(index));
        path.map(String::as_str).ok_or_else(|| Problem::new(format!("there is no source {reference}")))
    }
}

impl Adapter {
    /// The frame that a request names, or else the innermost of the thread that has stopped.
    pub fn place(&self, request: &Request) -> Result<Place> {
        match request.get("frameId")? {
            Some(frame) => self.frames.places.get(frame),
            None => Ok(Place { thread: self.execution.stopped_thread(), level: 0 }),
        }
    }

    pub async fn stack_trace(&mut self, request: &Request) -> Result<Value> {
        let (thread, first) = (request.need("threadId")?, request.get::<u32>("startFrame")?.unwrap_or_default().into());
        let wanted = request.get::<u64>("levels")?.filter(|&levels| levels > 0).unwrap_or(MAX_FRAMES).min(MAX_FRAMES);
        if self.execution.is_running() {
            return Ok(json!({"stackFrames": [], "totalFrames": 0}));
        }
        if self.gpu.is_in_use() {
            self.refresh_threads().await?;
        }
        let stack = self.stack(thread, first..first + wanted).await?;
        let frames =
            (first..first + wanted).zip(&stack).map(|(level, frame)| self.frame(Place { thread, level }, frame));
        let mut body = json!({"stackFrames": frames.collect::<Vec<_>>()});
        if (1..=wanted).contains(&(stack.len() as u64)) {
            body["totalFrames"] = (first + stack.len() as u64).into();
        }
        Ok(body)
    }

    /// The frames of `levels`, and at least the next if there is one.
    async fn stack(&mut self, thread: u64, levels: Range<u64>) -> Result<Vec<Value>> {
        if let Some([Ok(answer)]) = self.gdb.previewed(thread, &[listing(FIRST_PAGE)]).await.as_deref() {
            let stack = list(&answer["stack"]);
            if levels.end.min(stack.len() as u64) <= FIRST_PAGE.end {
                return Ok(stack.iter().skip(levels.start as usize).cloned().collect());
            }
        }
        match self.gdb.read_all(&self.aim(Place { thread, level: 0 }), &[listing(levels)]).await?.remove(0) {
            Err(problem) if problem.message.contains("Not enough frames") => Ok(Vec::new()),
            answer => Ok(list(&answer?["stack"]).into()),
        }
    }

    fn frame(&mut self, place: Place, frame: &Value) -> Value {
        let function = frame["func"].as_str().filter(|&name| name != "??").unwrap_or(text(&frame["addr"]));
        let function = Frame { function: Some(function.into()), ..Frame::default() }.short_name();
        let mut shown = json!({"id": self.frames.places.add(place), "name": function, "line": 0, "column": 0});
        shown["instructionPointerReference"] = text(&frame["addr"]).into();
        match (self.source(frame), number(&frame["line"])) {
            (Some(source), Some(line)) => {
                shown["line"] = line.saturating_sub(self.editor.line_shift()).into();
                shown["column"] = self.editor.first_column().into();
                shown["source"] = source;
            }
            _ => {
                shown["presentationHint"] = "subtle".into();
                if let Some(library) = Path::new(text(&frame["from"])).file_name() {
                    shown["name"] = format!("{function} ({})", library.display()).into();
                }
            }
        }
        shown
    }

    /// The source of a frame or an instruction: the user's own file if there is one, and else the image's.
    pub fn source(&mut self, located: &Value) -> Option<Value> {
        let compiled = located["fullname"].as_str()?;
        let name = Path::new(compiled).file_name()?.to_string_lossy();
        // A program that was built here names its files, whether git tracks them or not.
        let built_here = || Some(Path::new(compiled).to_owned()).filter(|file| is_source(file) && file.is_file());
        if let Some(own) = self.paths.for_editor(compiled).or_else(built_here) {
            return Some(json!({"name": name, "path": own.to_string_lossy()}));
        }
        let foreign = &mut self.frames.foreign;
        let index = foreign.iter().position(|known| known == compiled).unwrap_or_else(|| {
            foreign.push(compiled.into());
            foreign.len() - 1
        });
        Some(json!({"name": name, "sourceReference": index + 1, "origin": compiled, "presentationHint": "deemphasize"}))
    }

    pub async fn source_text(&mut self, request: &Request) -> Result<Value> {
        self.execution.require_stopped()?;
        let compiled = self.frames.foreign_source(request.need("sourceReference")?)?.to_owned();
        let missing = || {
            Problem::new(format!("{compiled} is neither among your sources nor in the target"))
                .hint("name its folder with `source` in the launch configuration")
        };
        if compiled.contains(['\'', '\n']) {
            return Err(missing());
        }
        let command = format!("with style enabled off -- list '{compiled}':1,{MAX_SOURCE_LINES}");
        let listing = self.gdb.console(&Aim::default(), &command).await.map_err(|_| missing())?;
        let lines = listing.split_inclusive('\n').filter_map(|line| Some(line.split_once('\t')?.1));
        let content: String = lines.collect();
        // For a file that it cannot open, gdb prints one line that names it.
        if content.is_empty() || content.starts_with("in ") && content.lines().count() == 1 {
            return Err(missing());
        }
        Ok(json!({"content": content}))
    }
}
