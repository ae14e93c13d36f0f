//! Chooses the `libthread_db` through which gdb finds thread-local variables.
//!
//! gdb cannot be given both. It keeps the first that accepts the program, and gdbside's own does so at once, while
//! glibc's waits until libc has been read.

use std::path::{Path, PathBuf};

use super::Session;
use crate::target::LIBRARY_FOLDERS;

pub enum ThreadDb {
    /// The target's, in this folder of its root.
    Targets(PathBuf),
    /// gdbside's, for a glibc whose own is missing or may not be run.
    Substitute,
    /// gdbside's, for musl or a static program.
    Own,
}

impl ThreadDb {
    pub fn choose(session: &Session) -> Self {
        let folder_of = |names: [&str; 2]| {
            session
                .modules
                .iter()
                .find(|module| names.iter().any(|name| module.name().starts_with(name)))?
                .path
                .parent()
        };
        let libc = match (folder_of(["libc.so.6", "libc-2."]), folder_of(["ld-linux", "ld-2."])) {
            (Some(libc), _) => Some(libc),
            // A held program has only its loader yet.
            (None, Some(loader)) => {
                let mut usual = [loader].into_iter().chain(LIBRARY_FOLDERS.map(Path::new));
                usual.find(|folder| session.root.exists(folder.join("libc.so.6")))
            }
            (None, None) => return Self::Own,
        };
        let found = libc.filter(|folder| session.root.exists(folder.join("libthread_db.so.1")));
        found
            .filter(|_| session.view.runs_targets_code())
            .map_or(Self::Substitute, |folder| Self::Targets(folder.into()))
    }
}
