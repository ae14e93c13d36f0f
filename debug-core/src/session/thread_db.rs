//! Chooses the `libthread_db` through which gdb finds thread-local variables.
//!
//! gdb cannot be given both. It keeps the first that accepts the program, and gdbside's own does so at once, while
//! glibc's waits until libc has been read.

use std::path::PathBuf;

use super::Session;
use crate::target::Module;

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
        // A held program has only its loader yet, which lies beside the rest.
        let is_glibc = |module: &&Module| {
            ["libc.so.6", "libc-2.", "ld-linux", "ld-2."].iter().any(|name| module.name().starts_with(name))
        };
        let mut folders = session.modules.iter().filter(is_glibc).filter_map(|module| module.path.parent()).peekable();
        if folders.peek().is_none() {
            return Self::Own;
        }
        let found = folders.find(|folder| session.root.exists(folder.join("libthread_db.so.1")));
        found
            .filter(|_| session.view.runs_targets_code())
            .map_or(Self::Substitute, |folder| Self::Targets(folder.into()))
    }
}
