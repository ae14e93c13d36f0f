//! The report of a capture: the stacks as `stacks` shows them, with the crash or the hang as their first finding.

use std::time::Duration;

use debug_core::bundle::{ProcessRecord, Reason};
use debug_core::protocol::{Crash, Ending};
use debug_core::stacks::{Excerpt, Finding, Frame, Report, Seen, findings};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::gpu::KernelFault;
use crate::report::printable_json;
use crate::stacks::{Detail, json, text};

/// Source is shown around the innermost of the program's own frames, and one line of each of these many callers.
const CALLERS: usize = 3;

pub struct Summary {
    /// With colour codes.
    pub text: String,
    pub json: String,
    /// What a GPU's debugger said.
    pub gpu: Option<String>,
}

impl Summary {
    pub fn new(
        stacks: &Report,
        records: &[ProcessRecord],
        reason: Reason,
        crash: Option<&Crash>,
        kernel: Option<&KernelFault>,
        hang: Option<Duration>,
    ) -> Self {
        let mut all = findings(stacks);
        if let Some(crash) = crash {
            // What the other threads wait for did not kill it, but a full /dev/shm may have.
            all.retain(|finding| finding.kind == "shared-memory");
            all.insert(0, crash_finding(stacks, crash));
        } else if let Some(kernel) = kernel {
            all = vec![kernel_finding(kernel)];
        } else if let Some(hang) = hang {
            let message = format!("no progress for {}", humantime::format_duration(hang));
            all.insert(0, Finding { kind: "hang", message, evidence: vec![], threads: vec![], queued: vec![] });
        }
        all.extend(records.iter().filter_map(ProcessRecord::caveat).map(|message| {
            let evidence = vec!["`--max-pause` allows a longer one, which a liveness probe may not".into()];
            Finding { kind: "partial", message, evidence, threads: vec![], queued: vec![] }
        }));

        let mut bytes = Vec::new();
        json::write(&mut bytes, stacks, &all, &[]);
        let mut value: Value = serde_json::from_slice(&bytes).expect("it was just written");
        value["reason"] = json!(reason);
        value["crash"] = crash.map_or(Value::Null, |crash| {
            let Crash { pid, tid, signal, code, address, cause, message, frame, ending } = crash;
            json!({
                "pid": pid, "tid": tid, "signal": signal_name(*signal), "signal_number": signal, "code": code,
                "address": address.map(|address| format!("{address:#x}")), "cause": cause, "message": message,
                "frame": frame, "status": ending.status(),
            })
        });
        value["gpu_fault"] =
            kernel.map_or(Value::Null, |KernelFault { signal, cause, thread, frames, variables, .. }| {
                let frames = frames.iter().map(|it| json!({"function": it.name(), "file": it.file, "line": it.line}));
                let variables = variables.iter().map(|(name, value)| json!({"name": name, "value": value}));
                let [frames, variables]: [Value; 2] = [frames.collect(), variables.collect()];
                json!({"signal": signal, "cause": cause, "thread": thread, "frames": frames, "variables": variables})
            });
        Self {
            gpu: kernel.map(|kernel| kernel.transcript.clone()),
            text: text::render(stacks, &all, Detail::Brief),
            json: printable_json(format!("{value:#}\n")),
        }
    }
}

fn signal_name(number: i32) -> String {
    Signal::try_from(number).map_or(format!("signal {number}"), |signal| signal.to_string())
}

fn crash_finding<'a>(stacks: &'a Report, crash: &Crash) -> Finding<'a> {
    let threads: Vec<Seen> = stacks.threads().into_iter().filter(|seen| seen.thread.tid == crash.tid).collect();
    let name = threads.first().map_or("", |seen| &seen.process.name);
    let message = format!("{} in `{name}` (pid {}): {}", signal_name(crash.signal), crash.pid, crash.cause);

    let mut evidence = Vec::from_iter(crash.message.clone());
    match crash.ending {
        Ending::Exited(status) => evidence.push(format!("its handler then exited with status {status}")),
        Ending::Signalled(last) if crash.frame > 0 => {
            evidence.push(format!("its handler ran, and the process then died of {}", signal_name(last.into())));
        }
        Ending::Signalled(last) if i32::from(last) != crash.signal => {
            evidence
                .push(format!("it lived through that, as a PID 1 does, and then died of {}", signal_name(last.into())));
        }
        Ending::Signalled(_) => {}
    }
    let frames = threads.first().and_then(|seen| seen.thread.frames.get(crash.frame..)).unwrap_or_default();
    let mut own: Vec<&Frame> =
        frames.iter().map(AsRef::as_ref).filter(|it: &&Frame| it.is_own() && it.line.is_some()).collect();
    own.dedup();
    for (depth, frame) in own.into_iter().take(1 + CALLERS).enumerate() {
        evidence.push(format!("{} {frame}", if depth == 0 { "in" } else { "called from" }));
        evidence.extend(source(&stacks.excerpts, frame, depth == 0));
    }
    Finding { kind: "crash", message, evidence, threads, queued: Vec::new() }
}

fn kernel_finding<'a>(kernel: &KernelFault) -> Finding<'a> {
    const MAX_VARIABLES: usize = 12;
    const MAX_VALUE_CHARACTERS: usize = 100;
    let KernelFault { signal, cause, thread, frames, excerpt, variables, .. } = kernel;
    let mut evidence = Vec::new();
    for (depth, frame) in frames.iter().take(1 + CALLERS).enumerate() {
        evidence.push(format!("{} {frame}", if depth == 0 { "in" } else { "called from" }));
        if depth == 0 {
            evidence.extend(source(excerpt.as_slice(), frame, true));
            let show = |(name, value): &(String, String)| format!("  {name} = {value:.MAX_VALUE_CHARACTERS$}");
            evidence.extend(variables.iter().take(MAX_VARIABLES).map(show));
        }
    }
    let message = format!("{signal} in {thread}: {cause}");
    Finding { kind: "gpu-fault", message, evidence, threads: Vec::new(), queued: Vec::new() }
}

fn source(excerpts: &[Excerpt], frame: &Frame, with_context: bool) -> Vec<String> {
    let excerpt = excerpts.iter().find(|it| Some(&it.file) == frame.file.as_ref() && Some(it.line) == frame.line);
    let Some(excerpt) = excerpt else { return Vec::new() };
    let lines = (u64::from(excerpt.first_line)..)
        .zip(&excerpt.lines)
        .map(|(number, text)| (number == u64::from(excerpt.line), number, text));
    let show = |(is_current, number, text): (bool, u64, &String)| {
        let line = format!("{} {number:>5} | {}", if is_current { ">" } else { " " }, text.replace('\t', "    "));
        line.trim_end().to_owned()
    };
    lines.filter(|line| with_context || line.0).map(show).collect()
}
