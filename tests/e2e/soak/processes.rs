//! Finds a round's processes in the host's `/proc`, among those of other rounds and other tests.

use std::fs;
use std::path::PathBuf;

use gdbside_tests::process;

fn all() -> impl Iterator<Item = i32> {
    fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn has(pid: i32, file: &str, text: &str) -> bool {
    fs::read(format!("/proc/{pid}/{file}")).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))
}

fn namespace(pid: i32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/ns/pid")).ok()
}

/// The living processes in the target's pid namespace whose command line holds `text`.
pub fn beside(target: i32, text: &str) -> Vec<i32> {
    let Some(targets) = namespace(target) else { return Vec::new() };
    all()
        .filter(|&pid| namespace(pid).as_ref() == Some(&targets) && has(pid, "cmdline", text))
        .filter(|&pid| process::is_alive(pid))
        .collect()
}

pub fn agents(target: i32) -> Vec<i32> {
    // In a pod, the agent begins by taking in its toolkit.
    ["agent", "lodge"].iter().flat_map(|command| beside(target, &format!("libexec/gdbside\0{command}"))).collect()
}

/// The ticker, or its holder, whose last argument is `mark`.
pub fn ticker(mark: &str) -> Option<i32> {
    let arguments = format!("/app/ticker\x000\0{mark}\0");
    // The client has the same arguments.
    let own = namespace(std::process::id().cast_signed());
    all().find(|&pid| has(pid, "cmdline", &arguments) && namespace(pid).is_some_and(|its| Some(its) != own))
}

/// Whether a process still has `mark` in its environment, as all do that the client starts.
pub fn has_heirs(mark: &str) -> bool {
    all().any(|pid| has(pid, "environ", mark))
}

pub fn parent(pid: i32) -> Option<i32> {
    Some(procfs::process::Process::new(pid).ok()?.stat().ok()?.ppid)
}
