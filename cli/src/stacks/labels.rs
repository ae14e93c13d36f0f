//! The lines that head a group of threads and sum up a report, in the text and in the page alike.

use std::collections::HashSet;

use debug_core::stacks::{Report, Seen, State, numbers};

const MAX_NAMES: usize = 4;

/// "waits for a condition", where that holds for them all.
pub fn activity(threads: &[Seen]) -> Vec<String> {
    let first = threads[0];
    let verb = if threads.len() == 1 { "waits" } else { "wait" };
    let awaited = first.awaited().filter(|it| threads.iter().all(|other| other.awaited().as_ref() == Some(it)));
    let runs = threads.iter().all(|seen| seen.thread.state == State::Running && seen.thread.wait.is_none());
    let parts = [
        awaited.map(|what| format!("{verb} for {what}")),
        runs.then(|| "running".into()),
        (first.thread.state == State::Dead).then(|| "has exited".into()),
        first.thread.holds_gil.then(|| "holds the GIL".into()),
        first.thread.remark.clone(),
    ];
    parts.into_iter().flatten().collect()
}

/// "3 threads of ranks 0-2: solver ×3"
pub fn heading(threads: &[Seen]) -> String {
    let noun = if threads.len() == 1 { "thread" } else { "threads" };
    let names =
        Seen::grouped(threads.iter().copied(), |seen| seen.thread.name.replace(|it: char| it.is_ascii_digit(), ""));
    let name = |alike: &Vec<Seen>| match (&alike[0].thread.name, &alike[alike.len() - 1].thread.name) {
        (only, _) if alike.len() == 1 => only.clone(),
        (first, _) if alike.iter().all(|seen| seen.thread.name == *first) => format!("{first} ×{}", alike.len()),
        _ if alike.len() <= MAX_NAMES => {
            alike.iter().map(|seen| seen.thread.name.as_str()).collect::<Vec<_>>().join(", ")
        }
        (first, last) => format!("{first} … {last} ×{}", alike.len()),
    };
    let mut shown: Vec<String> = names.iter().take(MAX_NAMES).map(name).collect();
    if names.len() > MAX_NAMES {
        shown.push(format!("{} more", names[MAX_NAMES..].iter().map(Vec::len).sum::<usize>()));
    }
    let is_one_process = threads.iter().all(|seen| seen.process_id() == threads[0].process_id());
    let tids = is_one_process.then(|| format!(" (tid {})", numbers(threads.iter().map(|seen| seen.thread.tid.into()))));
    format!(
        "{} {noun} of {}: {}{}",
        threads.len(),
        Seen::processes_label(threads),
        shown.join(", "),
        tids.unwrap_or_default()
    )
}

/// "12 threads in 3 processes; no thread was stopped"
pub fn summary(report: &Report) -> String {
    let counted = |count: usize, one, many| format!("{count} {}", if count == 1 { one } else { many });
    let threads = counted(report.processes.iter().map(|process| process.threads.len()).sum(), "thread", "threads");
    let targets = report.processes.iter().map(|process| &process.target).collect::<HashSet<_>>().len();
    let of = if targets > 1 { format!(" of {targets} targets") } else { String::new() };
    let pause = match report.processes.iter().map(|process| process.pause).max().filter(|pause| !pause.is_zero()) {
        Some(pause) => {
            format!("no thread was paused for more than {:.1} ms", (pause.as_secs_f64() * 1e4).ceil() / 10.0)
        }
        None => "no thread had to be paused".into(),
    };
    format!("{threads} in {}{of}; {pause}", counted(report.processes.len(), "process", "processes"))
}

/// For each kernel, a heading and the places of its threads.
pub fn kernels(report: &Report) -> Vec<(String, Vec<String>)> {
    let mut sections = Vec::new();
    for process in Seen::grouped(report.threads(), Seen::process_id) {
        let (Some(kernels), owner) = (&process[0].process.kernels, process[0].process_label()) else { continue };
        if kernels.is_empty() {
            sections.push((format!("no kernel of {owner} is running"), Vec::new()));
        }
        sections.extend(
            kernels.iter().map(|it| (format!("kernel `{}` of {owner}: {}", it.name, it.launch), it.whereabouts())),
        );
    }
    sections
}
