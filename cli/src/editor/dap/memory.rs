//! Memory and disassembly.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use debug_core::{Context, Problem, Result};
use serde_json::{Value, json};

use super::adapter::Adapter;
use super::frames::Place;
use super::gdb::{Aim, list, number, text};
use super::requests::Request;

/// A longer read is cut short, as the protocol allows.
const MAX_READ_BYTES: u64 = 1 << 20;
const MAX_INSTRUCTIONS: i64 = 10_000;
/// On x86 and on both vendors' GPUs.
const LONGEST_INSTRUCTION: u64 = 16;
const PAGE_BYTES: u64 = 4096;

pub fn address(reference: &str, offset: Option<i64>) -> Result<u64> {
    let address = number(&reference.into()).and_then(|address| address.checked_add_signed(offset.unwrap_or_default()));
    address.ok_or_else(|| Problem::new(format!("`{reference}` is not an address")))
}

impl Adapter {
    /// An address means the memory of the thread that is shown, which may be a GPU's.
    fn locate(&self, request: &Request) -> Result<(Aim, u64)> {
        self.execution.require_stopped()?;
        let address = address(&request.need::<String>("memoryReference")?, request.get("offset")?)?;
        Ok((self.aim(Place { thread: self.execution.stopped_thread(), level: 0 }), address))
    }

    pub async fn read_memory(&mut self, request: &Request) -> Result<Value> {
        let ((aim, address), count) = (self.locate(request)?, request.need::<u64>("count")?.min(MAX_READ_BYTES));
        let answer = self.gdb.call_at(&aim, &format!("-data-read-memory-bytes {address:#x} {count}")).await;
        let answer = answer.unwrap_or_default();
        let block = list(&answer["memory"]).first().filter(|block| number(&block["begin"]) == Some(address));
        let bytes = block.and_then(|block| hex::decode(text(&block["contents"])).ok()).unwrap_or_default();
        let (data, unreadable) = (BASE64_STANDARD.encode(&bytes), count.saturating_sub(bytes.len() as u64));
        Ok(json!({"address": format!("{address:#x}"), "data": data, "unreadableBytes": unreadable}))
    }

    pub async fn write_memory(&mut self, request: &Request) -> Result<Value> {
        let (aim, address) = self.locate(request)?;
        let bytes = BASE64_STANDARD.decode(request.need::<String>("data")?).context("`data` is not base64")?;
        self.gdb.call_at(&aim, &format!("-data-write-memory-bytes {address:#x} {}", hex::encode(&bytes))).await?;
        self.reread_variables();
        self.editor.invalidate("variables");
        Ok(json!({"bytesWritten": bytes.len()}))
    }

    /// Answers with just as many instructions as were asked for, some of which may be marked as invalid.
    pub async fn disassemble(&mut self, request: &Request) -> Result<Value> {
        let (aim, address) = self.locate(request)?;
        let (first, count) =
            (request.get::<i32>("instructionOffset")?.unwrap_or(0), request.need::<u32>("instructionCount")?);
        let (first, end) = (i64::from(first), i64::from(first) + i64::from(count));
        if first < -MAX_INSTRUCTIONS || end > MAX_INSTRUCTIONS {
            return Err(Problem::new(format!("at most {MAX_INSTRUCTIONS} instructions are read on each side")));
        }
        // x86 cannot be decoded backwards, but from far enough back the decoding falls into step.
        let reach = |instructions: i64| (instructions.max(0) as u64 + 4) * LONGEST_INSTRUCTION;
        let (page, mut before) = (address / PAGE_BYTES * PAGE_BYTES, Vec::new());
        if first < 0 {
            let starts = [address.saturating_sub(reach(-first)), page];
            before = self.instructions(&aim, starts.map(|start| (start, address))).await;
        }
        let ends = [address.saturating_add(reach(end)), page.saturating_add(PAGE_BYTES)];
        let after = self.instructions(&aim, ends.map(|end| (address, end))).await;

        let at = |index: i64| {
            let found = match usize::try_from(index) {
                Ok(index) => after.get(index),
                Err(_) => before.len().checked_sub(index.unsigned_abs() as usize).map(|index| &before[index]),
            };
            let beyond = address.saturating_add_signed(index * LONGEST_INSTRUCTION as i64);
            let invalid =
                || json!({"address": format!("{beyond:#x}"), "instruction": "??", "presentationHint": "invalid"});
            found.cloned().unwrap_or_else(invalid)
        };
        Ok(json!({"instructions": (first..end).map(at).collect::<Vec<_>>()}))
    }

    /// Those of the first range that can be read whole: the second stays within a page.
    async fn instructions(&mut self, aim: &Aim, ranges: [(u64, u64); 2]) -> Vec<Value> {
        for (start, end) in ranges {
            let Ok(answer) = self.gdb.call_at(aim, &format!("-data-disassemble -s {start:#x} -e {end:#x} -- 5")).await
            else {
                continue;
            };
            let mut instructions = Vec::new();
            for entry in list(&answer["asm_insns"]) {
                let source = self.source(entry).zip(number(&entry["line"]));
                for instruction in entry.get("line_asm_insn").map_or(std::slice::from_ref(entry), list) {
                    let mut shown = json!({"address": instruction["address"], "instruction": instruction["inst"]});
                    shown["instructionBytes"] = text(&instruction["opcodes"]).into();
                    if instruction["offset"] == "0" {
                        shown["symbol"] = instruction["func-name"].clone();
                    }
                    if let Some((source, line)) = &source {
                        shown["location"] = source.clone();
                        shown["line"] = line.saturating_sub(self.editor.line_shift()).into();
                    }
                    instructions.push(shown);
                }
            }
            return instructions;
        }
        Vec::new()
    }
}
