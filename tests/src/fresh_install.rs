//! A gdbside and a gdb that no engine has seen, so that a session with them is a first use.
//!
//! They are copies with a few bytes appended. Removing the usual toolkit instead would break other tests' sessions.

use std::env;
use std::process::Command;

use tempfile::TempDir;

use crate::{Container, Gdbside, docker, run};

pub struct FreshInstall {
    folder: TempDir,
}

impl FreshInstall {
    pub fn create() -> Self {
        let folder = tempfile::tempdir().expect("create a folder");
        // Another process writes them: a file open for writing here could leak into a fork, and then not be executed.
        let script = r#"cp "$1" gdbside; cp "$2" gdb; pwd >>gdbside; pwd >>gdb"#;
        let programs = [Gdbside::executable(), which::which("gdb").expect("find gdb")];
        run(Command::new("sh").args(["-ec", script, "sh"]).args(programs).current_dir(&folder)).succeeds();
        Self { folder }
    }

    pub fn gdbside(&self, arguments: &[&str]) -> Gdbside {
        let (folder, path) = (self.folder.path(), env::var_os("PATH").unwrap_or_default());
        let path = env::join_paths([folder.to_owned()].into_iter().chain(env::split_paths(&path))).expect("a PATH");
        Gdbside::new(&folder.join("gdbside"), arguments).env("PATH", path).env("XDG_CACHE_HOME", folder.join("cache"))
    }

    /// Removes the toolkit that was packed. A session on `target` shows which volumes hold it.
    pub fn uninstall(self, target: &Container) {
        let mut session = self.gdbside(&["attach", target.name(), "--ex", "p 1"]).spawn();
        session.expect("$1 = 1");
        let volumes = docker(&["inspect", "--format", "{{range .Mounts}}{{.Name}} {{end}}", &target.sidecars()[0]]);
        session.finish().succeeds();
        target.assert_released();
        for files in volumes.split_whitespace() {
            let (seal, _) = files.rsplit_once('-').expect("its seal's name, and a random word");
            docker(&["volume", "rm", seal, files]);
        }
    }
}
