//! Reads the requests for each kind of breakpoint in code.

use std::path::PathBuf;

use debug_core::{Problem, Result};
use serde::Deserialize;
use serde_json::Value;

use super::{Group, Rules, Spot};
use crate::editor::dap::adapter::Adapter;
use crate::editor::dap::memory;
use crate::editor::dap::requests::Request;

/// One entry of `breakpoints`: what its kind needs, and what all kinds may have.
#[derive(Deserialize)]
pub(super) struct Entry<Kind> {
    #[serde(flatten)]
    pub kind: Kind,
    #[serde(flatten)]
    pub rules: Rules,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Source {
    path: Option<PathBuf>,
    source_reference: Option<usize>,
}

#[derive(Deserialize)]
struct Line {
    line: u32,
}

#[derive(Deserialize)]
struct Function {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Instruction {
    instruction_reference: String,
    offset: Option<i64>,
}

impl Adapter {
    pub async fn set_line_breakpoints(&mut self, request: &Request) -> Result<Value> {
        let group = match request.need("source")? {
            Source { source_reference: Some(reference @ 1..), .. } => {
                Group::Foreign(self.frames.foreign_source(reference)?.into())
            }
            Source { path: Some(path), .. } => Group::File(std::path::absolute(&path).unwrap_or(path)),
            _ => return Err(Problem::new("`source` needs a `path`")),
        };
        let entries = request.get::<Vec<Entry<Line>>>("breakpoints")?.unwrap_or_default().into_iter();
        let shift = self.editor.line_shift();
        let wanted = entries.map(|entry| (Spot::Line(u64::from(entry.kind.line) + shift), entry.rules));
        self.replace_breakpoints(group, wanted.collect()).await
    }

    pub async fn set_function_breakpoints(&mut self, request: &Request) -> Result<Value> {
        let entries = request.need::<Vec<Entry<Function>>>("breakpoints")?.into_iter();
        let wanted = entries.map(|entry| (Spot::Location(entry.kind.name), entry.rules));
        self.replace_breakpoints(Group::Functions, wanted.collect()).await
    }

    pub async fn set_instruction_breakpoints(&mut self, request: &Request) -> Result<Value> {
        let entries = request.need::<Vec<Entry<Instruction>>>("breakpoints")?.into_iter();
        let wanted = entries.map(|Entry { kind, rules }| {
            let address = memory::address(&kind.instruction_reference, kind.offset)?;
            Ok((Spot::Location(format!("*{address:#x}")), rules))
        });
        self.replace_breakpoints(Group::Instructions, wanted.collect::<Result<_>>()?).await
    }

    pub async fn set_exception_breakpoints(&mut self, request: &Request) -> Result<Value> {
        let filters = request.need::<Vec<String>>("filters")?;
        let known = filters.iter().filter_map(|filter| ["throw", "catch"].into_iter().find(|known| known == filter));
        let wanted = known.map(|event| (Spot::Exception(event), Rules::default()));
        self.replace_breakpoints(Group::Exceptions, wanted.collect()).await
    }
}
