//! The agent's side: snapshots every process, and only then names the frames and works out what each thread waits for.

use std::borrow::Borrow;
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::excerpts::excerpts;
use super::peers::peers;
use super::spin::Samples;
use super::waits::{Futexes, Waits};
use super::{ProcessStacks, Report, StacksRequest, State, Thread, Usage};
use crate::agent::Client;
use crate::gpu::{Survey, Viewpoint};
use crate::parallel::in_parallel;
use crate::protocol::link::CHUNK_BYTES;
use crate::protocol::{Channel, Site, ToClient, Vendor};
use crate::snapshot::{Binaries, Captured, Names, Snapshot, kernel_function};
use crate::symbols::DebugFiles;
use crate::target::{Capabilities, Process, Refusal, become_user_of, choose, processes};
use crate::{Context, Problem, Result};

/// Sends the encoded [`Report`] as output.
pub fn run(client: &Client, site: &Site, request: &StacksRequest) -> Result<()> {
    prepare_to_read(client);
    // Where a cluster's policy withholds SYS_PTRACE, only the target's own user may trace it.
    if !Capabilities::own().contains(Capabilities::SYS_PTRACE)
        && let Some(Ok(status)) = processes(site).first().map(Process::status)
    {
        become_user_of(&status).context("cannot take on the target's user")?;
    }
    report(client, site, request).map(|report| send(client, &report))
}

pub fn prepare_to_read(client: &Client) {
    // Reading a process can block in the kernel for good, as when its memory is a file on a server that is gone.
    client.when_finishing(|| {
        std::thread::spawn(|| {
            std::thread::sleep(Duration::from_secs(6));
            std::process::exit(1);
        });
    });
    // Each process takes two descriptors until the end.
    let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
}

pub fn send(client: &Client, report: &Report) {
    let bytes = Bytes::from(report.encode());
    for chunk in bytes.chunks(CHUNK_BYTES) {
        client.send(ToClient::Output(Channel::Stdout, bytes.slice_ref(chunk)));
    }
}

pub fn report(client: &Client, site: &Site, request: &StacksRequest) -> Result<Report> {
    let all = processes(site);
    let mut taken = take_all(client, site, &all, request.process.as_deref())?;
    let samples =
        Samples::take(&mut taken.iter_mut().map(|it| &mut it.snapshot).collect::<Vec<_>>(), request.samples, client);
    tracing::debug!("captured");
    Ok(describe(client, request, &all, &taken, &samples, None))
}

/// The report of one process, whose threads the caller holds. No debug file is asked for after the deadline.
pub fn report_of_held(
    client: &Client,
    site: &Site,
    request: &StacksRequest,
    process: &Process,
    snapshot: &Snapshot,
    deadline: Option<Instant>,
) -> Report {
    let taken = Taken { process, futexes: Futexes::read(snapshot), snapshot };
    describe(client, request, &processes(site), &[taken], &Samples::default(), deadline)
}

/// Stops no thread and tells the client nothing. A thread that runs gets no frames.
pub fn report_of_sleeping(client: &Client, processes: &[Process]) -> Report {
    let binaries = Arc::default();
    let taken = processes.iter().filter_map(|process| {
        let snapshot = Snapshot::of_sleeping(process.pid, &binaries).ok()?;
        Some(Taken { process, futexes: Futexes::read(&snapshot), snapshot })
    });
    describe(client, &StacksRequest::default(), processes, &Vec::from_iter(taken), &Samples::default(), None)
}

fn describe(
    client: &Client,
    request: &StacksRequest,
    all: &[Process],
    taken: &[Taken<impl Borrow<Snapshot>>],
    samples: &Samples,
    deadline: Option<Instant>,
) -> Report {
    let may_fetch = || request.with_debug_files && deadline.is_none_or(|deadline| Instant::now() < deadline);
    let fetch = |wanted, file: &mut dyn Write| Ok(may_fetch() && client.fetch(wanted, file)?);
    let files = DebugFiles(&fetch);
    let later = |thread: &Captured| samples.traces.get(&thread.look.tid).into_iter().flatten();
    let snapshots: Vec<&Snapshot> = taken.iter().map(|taken| taken.snapshot.borrow()).collect();
    let traces = snapshots.iter().flat_map(|snapshot| {
        let traces = snapshot.threads.iter().flat_map(|thread| later(thread).chain([&thread.trace]));
        traces.map(|trace| (&*snapshot.subject, trace))
    });
    let names = Names::look_up(traces, &files, request.with_all_lines);
    tracing::debug!("named");

    let mut waits = Waits::new(all, &snapshots, &files);
    let mut peers = peers(all);
    let mut report = Report::default();
    for (Taken { process, futexes, .. }, snapshot) in taken.iter().zip(&snapshots) {
        let mut threads = Vec::new();
        for thread in &snapshot.threads {
            let frames = names.frames(&snapshot.subject, &thread.trace);
            let later: Vec<_> = later(thread).map(|trace| names.frames(&snapshot.subject, trace)).collect();
            threads.push(Thread {
                tid: thread.look.tid,
                name: thread.look.name.clone(),
                state: thread.look.state,
                wait: waits.of(snapshot, futexes, thread, &frames),
                has_moved: thread.has_moved(process.pid),
                holds_gil: snapshot.gil_holder() == Some(thread.look.tid),
                spin: samples.spin(&frames, &later),
                remark: remark(process, thread),
                frames,
            });
        }
        report.processes.push(ProcessStacks {
            target: String::new(),
            pid: process.pid,
            parent: process.parent,
            name: process.name.clone(),
            command: process.command(),
            peers: peers.remove(&process.pid).unwrap_or_default(),
            pause: snapshot.pause,
            shared_memory: snapshot.subject.space.root.usage("/dev/shm").ok().map(|(size, used)| Usage { size, used }),
            threads,
            gpu: request.with_gpu.then(|| open_gpu(process)).flatten(),
            kernels: None,
        });
    }
    if request.with_sources {
        let spaces = snapshots.iter().map(|snapshot| &snapshot.subject.space);
        let threads =
            spaces.zip(&report.processes).flat_map(|(space, it)| it.threads.iter().map(move |it| (space, it)));
        report.excerpts = excerpts(threads, client);
    }
    report
}

struct Taken<'a, S = Snapshot> {
    process: &'a Process,
    snapshot: S,
    futexes: Futexes,
}

/// A process that cannot be read gets a note, unless none can be.
fn take_all<'a>(client: &Client, site: &Site, all: &'a [Process], wanted: Option<&str>) -> Result<Vec<Taken<'a>>> {
    let chosen: Vec<&Process> = all.iter().filter(|process| wanted.is_none_or(|it| process.answers_to(it))).collect();
    if chosen.is_empty() {
        choose(site, all, wanted, |_| None)?;
    }
    let binaries = Arc::default();
    let results = in_parallel(chosen, |process| (!client.is_finishing()).then(|| take(site, process, &binaries))?);
    let (mut taken, mut problems) = (Vec::new(), Vec::new());
    for result in results.into_iter().flatten() {
        result.map_or_else(|problem| problems.push(problem), |one| taken.push(one));
    }
    if taken.is_empty() {
        let ended = || {
            Problem::new(format!("{} ended before it could be read", site.description)).hint("start it, and try again")
        };
        return Err(problems.into_iter().next().unwrap_or_else(ended));
    }
    for Problem { message, hint } in problems {
        client.note(hint.map_or(message.clone(), |hint| format!("{message}; {hint}")));
    }
    if let Some(name) = taken.iter().find_map(|taken| taken.snapshot.unknown_python.as_ref()) {
        client.note(format!("`{name}` gets no Python frames: only CPython 3.8 to 3.15 with a GIL can be read"));
    }
    Ok(taken)
}

/// `None` for a process that has ended meanwhile.
fn take<'a>(site: &Site, process: &'a Process, binaries: &Arc<Binaries>) -> Option<Result<Taken<'a>>> {
    if let Err(problem) = require_readable(process) {
        return Some(Err(problem.during(format!("cannot read {process} in {}", site.description))));
    }
    match Snapshot::of_sleeping(process.pid, binaries) {
        Ok(mut snapshot) => {
            // Before any stop, which wakes a thread and so spoils the proof that it slept on.
            let futexes = Futexes::read(&snapshot);
            snapshot.stop_the_rest();
            (!snapshot.threads.is_empty()).then_some(Ok(Taken { process, snapshot, futexes }))
        }
        Err(error) if error.kind() == ErrorKind::NotFound || error.raw_os_error() == Some(libc::ESRCH) => None,
        Err(_) if Process::read(process.pid).is_err() => None,
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            Some(Err(Refusal::of(process).problem(site, process)))
        }
        Err(error) => Some(Err(Problem::caused(format!("cannot read {process} in {}", site.description), &error))),
    }
}

pub fn require_readable(process: &Process) -> Result<()> {
    process.require_native()?;
    let mut start = [0; 5];
    let _ = File::open(format!("/proc/{}/exe", process.pid)).and_then(|mut file| file.read_exact(&mut start));
    match &start {
        b"\x7fELF\x01" => Err(Problem::new("it is a 32-bit program").hint("use `gdbside attach` on it")),
        _ => Ok(()),
    }
}

fn open_gpu(process: &Process) -> Option<Vendor> {
    let view = Viewpoint::of(process).ok()?;
    let is_gpu = |node: &str| node.starts_with("/dev/dri/") || node.starts_with("/dev/nvidia");
    view.open_devices.iter().any(|node| is_gpu(&node.to_string_lossy())).then(|| Survey::new(&view).vendor)?
}

fn remark(process: &Process, thread: &Captured) -> Option<String> {
    let tracer = || match Process::read(thread.look.tracer) {
        Ok(tracer) => tracer.to_string(),
        Err(_) => "a tracer outside its pid namespace".into(),
    };
    let why = match (thread.look.state, thread.refusal) {
        (State::Uninterruptible, _) => "in uninterruptible sleep".into(),
        (State::Stopped, _) => return Some("stopped by a signal".into()),
        (State::Traced, _) => return Some(format!("stopped by {}", tracer())),
        (_, Some(Errno::EPERM)) => format!("not stopped, since {} is tracing it", tracer()),
        (_, Some(Errno::ETIMEDOUT)) => "did not stop when asked".into(),
        (_, Some(error)) => format!("not stopped: {}", error.desc()),
        (_, None) => return None,
    };
    let place = kernel_function(process.pid, thread.look.tid).map(|function| format!(", in the kernel's `{function}`"));
    Some(why + &place.unwrap_or_default())
}
