//! Jobs that hang, and what `stacks --json` says of them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use gdbside_tests::{DEADLINE, Gdbside, Outcome, Program, Running, gdbside, repository};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

pub fn fixture(file: &str) -> Program {
    Program::fixture(&format!("stacks/{file}"))
}

pub fn source(file: &str) -> PathBuf {
    repository().join("tests/fixtures/stacks").join(file)
}

/// "file:line" of the line that holds `text`, so that no test has a number to keep up to date.
pub fn line_of(file: &str, text: &str) -> String {
    let source = std::fs::read_to_string(source(file)).expect("read the fixture");
    format!("{file}:{}", source.lines().position(|line| line.contains(text)).expect("the fixture has the text") + 1)
}

/// A process of this host in a folder of its own. It and its descendants are killed on drop.
pub struct Job {
    pub running: Running,
    pub folder: TempDir,
}

impl Job {
    pub fn spawn(command: &mut Command) -> Self {
        let folder = tempfile::tempdir().expect("create a folder");
        Self { running: Running::spawn(command.current_dir(&folder)), folder }
    }

    /// Waits for it to print "ready".
    #[track_caller]
    pub fn ready(command: &mut Command) -> Self {
        let mut job = Self::spawn(command);
        job.running.expect("ready");
        job
    }

    #[track_caller]
    pub fn start(program: impl AsRef<OsStr>, arguments: &[&str]) -> Self {
        Self::ready(Command::new(program).args(arguments))
    }

    pub fn pid(&self) -> i32 {
        self.running.pid()
    }

    pub fn target(&self) -> String {
        format!("pid/{}", self.pid())
    }

    pub fn stacks(&self) -> Gdbside {
        gdbside(&["stacks", &self.target()])
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let parents: Vec<_> =
            procfs::process::all_processes().into_iter().flatten().flat_map(|it| it?.stat()).collect();
        let mut family = vec![self.pid()];
        while let Some(pid) = family.pop() {
            family.extend(parents.iter().filter(|stat| stat.ppid == pid).map(|stat| stat.pid));
            let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
        }
    }
}

pub struct Stacks {
    pub json: Value,
    pub outcome: Outcome,
}

impl Stacks {
    #[track_caller]
    pub fn take(command: Gdbside) -> Self {
        Self::when(command, |_| true)
    }

    /// Takes snapshots until the target has got to where `is_there` holds.
    #[track_caller]
    pub fn when(command: Gdbside, is_there: impl Fn(&Self) -> bool) -> Self {
        let (mut command, started) = (command.args(["--json"]), Instant::now());
        loop {
            let outcome = command.run();
            let stacks = Self { json: outcome.succeeds().json(), outcome };
            if is_there(&stacks) {
                return stacks;
            }
            stacks.outcome.check(started.elapsed() < DEADLINE, "other stacks");
            std::thread::sleep(started.elapsed() / 5);
        }
    }

    /// Waits until there are so many threads, and all are in a wait.
    #[track_caller]
    pub fn at_rest(command: Gdbside, threads: usize) -> Self {
        Self::when(command, |stacks| {
            stacks.threads().count() == threads && stacks.threads().all(|thread| thread["wait"].is_object())
        })
    }

    /// Waits until a finding's message or evidence has each of the texts.
    #[track_caller]
    pub fn finding(command: Gdbside, kind: &str, texts: &[&str]) -> Self {
        Self::when(command, |stacks| {
            stacks.of_kind(kind).any(|it| texts.iter().all(|text| it.to_string().contains(text)))
        })
    }

    pub fn processes(&self) -> &[Value] {
        list(&self.json["processes"])
    }

    pub fn threads(&self) -> impl Iterator<Item = &Value> {
        self.processes().iter().flat_map(|process| list(&process["threads"]))
    }

    #[track_caller]
    pub fn thread(&self, name: &str) -> &Value {
        let thread = self.threads().find(|thread| thread["name"] == name);
        thread.unwrap_or_else(|| panic!("expected a thread `{name}`\n{}", self.outcome))
    }

    pub fn kinds(&self) -> Vec<&str> {
        list(&self.json["findings"]).iter().map(|finding| text(&finding["kind"])).collect()
    }

    pub fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Value> {
        list(&self.json["findings"]).iter().filter(move |finding| finding["kind"] == kind)
    }

    /// The process and the thread of each of the `threads` or `queued` in the findings of a kind.
    pub fn members(&self, kind: &str, key: &str) -> Vec<(&Value, &Value)> {
        let resolve = |id: &Value| {
            let process = self.processes().iter().find(|it| it["target"] == id["target"] && it["pid"] == id["pid"])?;
            Some((process, list(&process["threads"]).iter().find(|thread| thread["tid"] == id["tid"])?))
        };
        self.of_kind(kind)
            .flat_map(|finding| list(&finding[key]))
            .map(|id| resolve(id).expect("a listed thread"))
            .collect()
    }

    pub fn names(&self, kind: &str, key: &str) -> Vec<&str> {
        let mut names: Vec<&str> = self.members(kind, key).iter().map(|(_, thread)| text(&thread["name"])).collect();
        names.sort_unstable();
        names
    }

    /// Checks that some thread has these frames in this order, innermost first. Each is the start of "function file:line".
    #[track_caller]
    pub fn has_frames(&self, wanted: &[&str]) -> &Self {
        self.outcome.check(self.reaches(wanted), format_args!("a thread with the frames {wanted:?}"));
        self
    }

    pub fn reaches(&self, wanted: &[&str]) -> bool {
        self.threads().any(|thread| {
            let mut frames = frames(thread).into_iter();
            wanted.iter().all(|wanted| frames.any(|frame| format!("{frame} ").starts_with(&format!("{wanted} "))))
        })
    }
}

/// Each as "function file:line", or as "function".
pub fn frames(thread: &Value) -> Vec<String> {
    let show = |frame: &Value| match frame["file"].as_str().and_then(|file| Path::new(file).file_name()) {
        Some(file) => format!("{} {}:{}", text(&frame["function"]), file.display(), frame["line"]),
        None => text(&frame["function"]).to_owned(),
    };
    list(&thread["frames"]).iter().map(show).collect()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().expect("an array")
}

pub fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}
