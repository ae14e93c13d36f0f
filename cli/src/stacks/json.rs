//! The JSON form. Its keys are a promise to scripts, so they are spelled out here and not derived from other types.

use debug_core::stacks::{
    Finding, Frame, Kernel, KernelPlace, Origin, Party, ProcessStacks, Report, Seen, State, Thread, Usage, WaitKind,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::Failure;

pub fn write(output: &mut Vec<u8>, report: &Report, findings: &[Finding], failures: &[Failure]) {
    #[derive(Serialize)]
    struct Whole<'a> {
        version: u32,
        processes: Vec<Process<'a>>,
        findings: Vec<Value>,
        errors: Vec<Value>,
    }
    let error = |it: &Failure| json!({"target": it.target, "message": it.problem.message, "hint": it.problem.hint});
    let whole = Whole {
        version: 1,
        processes: report.processes.iter().map(Process::new).collect(),
        findings: findings.iter().map(finding).collect(),
        errors: failures.iter().map(error).collect(),
    };
    let json = serde_json::to_string_pretty(&whole).expect("its keys are all strings");
    output.extend_from_slice(crate::report::printable_json(json).as_bytes());
    output.push(b'\n');
}

fn finding(finding: &Finding) -> Value {
    let ids = |threads: &[Seen]| -> Value {
        threads
            .iter()
            .map(|it| json!({"target": it.process.target, "pid": it.process.pid, "tid": it.thread.tid}))
            .collect()
    };
    let Finding { kind, message, evidence, threads, queued } = finding;
    json!({"kind": kind, "message": message, "evidence": evidence, "threads": ids(threads), "queued": ids(queued)})
}

fn kernel(kernel: &Kernel) -> Value {
    let place = |place: &KernelPlace| {
        let frames: Vec<FrameForm> = place.frames.iter().map(FrameForm::new).collect();
        json!({"threads": place.threads, "first": place.first, "frames": frames})
    };
    json!({"name": kernel.name, "launch": kernel.launch, "places": kernel.places.iter().map(place).collect::<Value>()})
}

#[derive(Serialize)]
pub struct Process<'a> {
    target: &'a str,
    pid: i32,
    parent: i32,
    command: &'a str,
    rank: Option<u32>,
    worker_of_rank: Option<u32>,
    pause_ms: f64,
    shared_memory: Option<Usage>,
    threads: Vec<ThreadForm<'a>>,
    kernels: Option<Vec<Value>>,
}

impl<'a> Process<'a> {
    pub fn new(process: &'a ProcessStacks) -> Self {
        let is_worker = process.peers.generation > 0;
        Self {
            target: &process.target,
            pid: process.pid,
            parent: process.parent,
            command: &process.command,
            rank: process.peers.rank.filter(|_| !is_worker),
            worker_of_rank: process.peers.rank.filter(|_| is_worker),
            pause_ms: process.pause.as_micros() as f64 / 1000.0,
            shared_memory: process.shared_memory,
            threads: process.threads.iter().map(ThreadForm::new).collect(),
            kernels: process.kernels.as_ref().map(|kernels| kernels.iter().map(kernel).collect()),
        }
    }
}

#[derive(Serialize)]
struct ThreadForm<'a> {
    tid: i32,
    name: &'a str,
    state: State,
    holds_gil: bool,
    remark: Option<&'a str>,
    wait: Option<WaitForm<'a>>,
    frames: Vec<FrameForm<'a>>,
}

#[derive(Serialize)]
struct WaitForm<'a> {
    kind: WaitKind,
    object: &'a str,
    others: &'a [Party],
}

impl<'a> ThreadForm<'a> {
    fn new(thread: &'a Thread) -> Self {
        Self {
            tid: thread.tid,
            name: &thread.name,
            state: thread.state,
            holds_gil: thread.holds_gil,
            remark: thread.remark.as_deref(),
            wait: thread.wait.as_ref().map(|it| WaitForm { kind: it.kind, object: &it.object, others: &it.others }),
            frames: thread.frames.iter().map(|frame| FrameForm::new(frame)).collect(),
        }
    }
}

#[derive(Serialize)]
struct FrameForm<'a> {
    function: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    module: Option<&'a str>,
    offset: u64,
    origin: Origin,
    inlined: bool,
}

impl<'a> FrameForm<'a> {
    fn new(frame: &'a Frame) -> Self {
        let Frame { file, line, module, offset, origin, inlined, .. } = frame;
        let (file, module) = (file.as_deref(), module.as_deref());
        Self { function: frame.name(), file, line: *line, module, offset: *offset, origin: *origin, inlined: *inlined }
    }
}
