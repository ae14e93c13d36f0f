//! The debugger's own folder, outside the target. The target's code can write here too, so the agent treats it as
//! someone else's root.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::protocol::SessionRequest;
use crate::root::Root;
use crate::{Context, Result};

pub const HOME: &str = "home";
/// The working directory. What the debugger leaves in it goes back to the user.
pub const WRITTEN: &str = "files";
pub const DEBUG_FILES: &str = "debug";
pub const SOURCES: &str = "sources";
pub const MIRROR: &str = "root";
pub const SCRIPTS: &str = "scripts";

pub struct Workspace {
    folder: TempDir,
    pub root: Root,
}

fn prefix(agent: i32) -> String {
    format!("gdbside-{agent}-")
}

pub fn own_prefix() -> String {
    prefix(std::process::id() as i32)
}

/// The guardian calls this once the agent has ended, however it did.
pub fn remove_workspaces_of(agent: i32) {
    for entry in ["/tmp".into(), std::env::temp_dir()].iter().flat_map(std::fs::read_dir).flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(&prefix(agent)) {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
}

impl Workspace {
    pub fn new(request: &SessionRequest) -> Result<Self> {
        let make = || {
            std::fs::create_dir_all("/tmp")?;
            // Not TMPDIR: gdb's commands cannot quote every path.
            let private = Permissions::from_mode(0o700);
            let folder = tempfile::Builder::new().prefix(&own_prefix()).permissions(private).tempdir_in("/tmp")?;
            let root = Root::new(folder.path())?;
            [HOME, WRITTEN, DEBUG_FILES, SOURCES, MIRROR].into_iter().try_for_each(|name| root.create_folders(name))?;
            std::io::Result::Ok(Self { folder, root })
        };
        let workspace = make().context("cannot make the debugger's folder in /tmp")?;
        for (path, contents) in &request.settings {
            workspace.write(Path::new(HOME).join(path), contents)?;
        }
        Ok(workspace)
    }

    pub fn path(&self, below: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(below)
    }

    pub fn write(&self, below: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path(&below);
        let written = self.root.create(below, 0o644).and_then(|mut file| file.write_all(contents.as_ref()));
        written.with_context(|| format!("cannot write {}", path.display())).map(|()| path)
    }
}
