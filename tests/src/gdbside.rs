//! Runs the built `gdbside` as a user with an empty home, in the repository's root.
//!
//! All runs share one cache folder, as one user's would, so a toolkit is packed once and not by every test.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;

use crate::{Engine, Outcome, Running, Terminal, cache, repository};

/// Variables by which the developer's own settings would reach a test.
const PERSONAL: &[&str] = &[
    "CLICOLOR_FORCE",
    "DEBUGINFOD_URLS",
    "DOCKER_CONFIG",
    "DOCKER_CONTEXT",
    "GDBHISTFILE",
    "KUBECONFIG",
    "NO_COLOR",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
];

/// Begins a command line: `gdbside(&["attach", target.name(), "--batch"]).run().succeeds()`.
pub fn gdbside(arguments: &[&str]) -> Gdbside {
    Gdbside::new(&Gdbside::executable(), arguments)
}

/// A command line. It can be run on pipes more than once, and then keeps its home.
pub struct Gdbside {
    command: Command,
    home: Arc<TempDir>,
}

impl Gdbside {
    pub fn new(executable: &Path, arguments: &[&str]) -> Self {
        let home = tempfile::tempdir().expect("create a home");
        let mut command = Command::new(executable);
        for name in PERSONAL {
            command.env_remove(name);
        }
        command.args(arguments).current_dir(repository());
        command.env("HOME", home.path()).env("XDG_CACHE_HOME", cache::folder("user-cache"));
        Self { command, home: Arc::new(home) }
    }

    /// `$GDBSIDE_UNDER_TEST`, or else the executable that cargo built along with this test or benchmark.
    pub fn executable() -> PathBuf {
        std::env::var_os("GDBSIDE_UNDER_TEST").map(PathBuf::from).unwrap_or_else(|| {
            let test = std::env::current_exe().expect("find the test's executable");
            test.ancestors().nth(2).expect("a test runs from PROFILE/deps").join("gdbside")
        })
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    /// Adds `--batch`, and an `--ex` for each command.
    pub fn batch(self, commands: &[&str]) -> Self {
        self.args(["--batch"]).args(commands.iter().flat_map(|command| ["--ex", command]))
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn engine(mut self, engine: &Engine) -> Self {
        engine.select(&mut self.command);
        self
    }

    /// Has it pack the newest gdb in place of this machine's. Needs `conda("gdb")`.
    pub fn with_newest_gdb(self) -> Self {
        let folder = cache::entry("bin", cache::Key::default().with("newest gdb"), |folder| {
            fs::create_dir(folder).expect("create a folder");
            std::os::unix::fs::symlink(cache::environment("gdb").join("bin/gdb"), folder.join("gdb")).expect("link");
        });
        self.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap_or_default()))
    }

    /// Before version 14, gdb cannot call a function on a processor with AMX. Needs `conda("gdb")`.
    pub fn able_to_call(self) -> Self {
        let has_amx = fs::read_to_string("/proc/cpuinfo").expect("read /proc/cpuinfo").contains("amx_tile");
        if has_amx || std::env::var_os("AMX").is_some() { self.with_newest_gdb() } else { self }
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Writes a file at `path` under the home.
    pub fn home_file(self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.home().join(path);
        fs::create_dir_all(path.parent().expect("under the home")).expect("create a folder in the home");
        fs::write(path, contents).expect("write a file in the home");
        self
    }

    /// For what has no method here.
    pub fn command(&mut self) -> &mut Command {
        &mut self.command
    }

    /// Runs to the end, with no input.
    #[track_caller]
    pub fn run(&mut self) -> Outcome {
        self.spawn().finish()
    }

    /// Starts it on pipes.
    #[track_caller]
    pub fn spawn(&mut self) -> Running {
        let mut running = Running::spawn(&mut self.command);
        running.home = Some(Arc::clone(&self.home));
        running
    }

    /// Starts it on a terminal.
    #[track_caller]
    pub fn terminal(&mut self, rows: u16, columns: u16) -> Terminal {
        let mut terminal = Terminal::spawn(&mut self.command, rows, columns);
        terminal.home = Some(Arc::clone(&self.home));
        terminal
    }
}
