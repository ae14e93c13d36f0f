//! One process of the target.

use std::collections::HashMap;
use std::fmt;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use procfs::FromRead;
use procfs::process::{Stat, Status};

use super::Role;
use crate::{Problem, Result};

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    /// The kernel's short name: the script's for a script, and whatever the program has since called itself.
    pub name: String,
    /// In the process's own root. Empty where the kernel will not tell.
    pub executable: PathBuf,
    pub arguments: Vec<String>,
}

impl Process {
    /// Fails for a process that has ended, even if it has not been reaped.
    pub fn read(pid: i32) -> io::Result<Self> {
        let stat: Stat = parse_proc(format!("/proc/{pid}/stat"))?;
        if stat.state == 'Z' && stat.num_threads == 1 {
            return Err(io::ErrorKind::NotFound.into());
        }
        let executable = super::executable(pid).unwrap_or_default();
        let arguments = read_words(pid, "cmdline")?;
        let name = match &arguments[..] {
            // That is how a toolkit's programs are started.
            [_, option, _, program, ..] if stat.comm == "ld.so" && option == "--library-path" => {
                file_name(program).into()
            }
            _ => stat.comm,
        };
        Ok(Self { pid, parent: stat.ppid, name, executable, arguments })
    }

    pub fn status(&self) -> io::Result<Status> {
        parse_proc(format!("/proc/{}/status", self.pid))
    }

    /// The environment that the process started with.
    pub fn environment(&self) -> io::Result<HashMap<String, String>> {
        let words = read_words(self.pid, "environ")?;
        Ok(words
            .iter()
            .filter_map(|word| word.split_once('='))
            .map(|(name, value)| (name.into(), value.into()))
            .collect())
    }

    pub fn command(&self) -> String {
        if self.arguments.is_empty() { self.name.clone() } else { self.arguments.join(" ").trim_end().to_owned() }
    }

    /// The name of the program that runs. For a script that is its interpreter.
    pub fn program(&self) -> &str {
        let called = self.arguments.first().map_or(self.name.as_str(), |word| file_name(word));
        match self.executable.file_name().and_then(|name| name.to_str()) {
            // These are many programs in one, told apart by the name that they are called by.
            None | Some("busybox" | "toybox" | "coreutils") => called.trim_start_matches('-'),
            Some(name) => name,
        }
    }

    pub fn role(&self) -> Role {
        // mpirun and torchrun are often scripts, which only the short name gives away.
        match Role::of(self.program()) {
            Role::Program if Role::of(&self.name) == Role::Launcher && self.program().starts_with("python") => {
                Role::Launcher
            }
            role => role,
        }
    }

    /// Whether a user who types this pid or name could mean this process.
    pub fn answers_to(&self, wanted: &str) -> bool {
        let name = file_name(wanted);
        wanted.parse() == Ok(self.pid)
            || self.name == name
            || self.program() == name
            || self.arguments.first().is_some_and(|word| file_name(word) == name)
    }

    /// Refuses a process in which a debugger would find only the emulator.
    pub fn require_native(&self) -> Result<()> {
        let program = self.program();
        let is_qemu = program.starts_with("qemu-")
            && !["qemu-system", "qemu-kvm", "qemu-img"].iter().any(|tool| program.starts_with(tool));
        if is_qemu || program == "rosetta" || program.ends_with("-binfmt-P") {
            let problem =
                Problem::new(format!("it is emulated by `{program}`, so a debugger would see only the emulator"));
            return Err(problem.hint("run an image that was built for the engine's own CPU"));
        }
        Ok(())
    }
}

impl fmt::Display for Process {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "`{}` (pid {})", self.name, self.pid)
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn read_words(pid: i32, file: &str) -> io::Result<Vec<String>> {
    let bytes = fs::read(format!("/proc/{pid}/{file}"))?;
    Ok(String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect())
}

/// Parses a file of `/proc`. procfs's own readers fail on a name that is not UTF-8, and a target chooses its names.
pub fn parse_proc<T: FromRead>(path: impl AsRef<Path>) -> io::Result<T> {
    T::from_read(String::from_utf8_lossy(&fs::read(path)?).as_bytes()).map_err(io::Error::other)
}

/// The thread ids of a process; none once it is gone.
pub fn threads(pid: i32) -> Vec<i32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

pub fn all_pids() -> Vec<i32> {
    numbered_entries("/proc")
}

pub fn numbered_entries(folder: &str) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The pid by which a process knows itself.
pub fn own_pid(status: &Status) -> i32 {
    status.nstgid.as_ref().and_then(|pids| pids.last().copied()).unwrap_or(status.tgid)
}

/// Whether `signal` would kill this thread's process, but for its being a traced PID 1. That repeats a fault for ever.
pub fn is_fatal_only_untraced(tid: i32, signal: i32) -> bool {
    [libc::SIGABRT, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGSEGV].contains(&signal)
        && parse_proc::<Status>(format!("/proc/{tid}/status"))
            .is_ok_and(|status| own_pid(&status) == 1 && (status.sigcgt | status.sigign) >> (signal - 1) & 1 == 0)
}

pub fn is_traced_by(tid: i32, tracer: i32) -> bool {
    parse_proc::<Status>(format!("/proc/{tid}/status")).is_ok_and(|status| status.tracerpid == tracer)
}

/// `kind` is a name in `/proc/PID/ns`.
pub fn is_in_our_namespace(pid: i32, kind: &str) -> bool {
    let [ours, its] =
        ["self".into(), pid.to_string()].map(|pid| std::fs::read_link(format!("/proc/{pid}/ns/{kind}")).ok());
    ours == its
}
