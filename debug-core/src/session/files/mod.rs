//! Supplies the files that the debugger looks for, at the moment when it does.

mod debug;
mod mirror;
mod sources;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;

use self::debug::DebugFiles;
use self::sources::Sources;
use super::workspace::{DEBUG_FILES, MIRROR};
use super::{Session, View};
use crate::seccomp::Reply;

pub struct Lookup<'a> {
    pub path: &'a Path,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Open,
    Examine,
    /// Newer versions of gdb try a debug file only if this finds it.
    ExamineLink,
    ReadLink,
}

pub struct Files {
    session: Arc<Session>,
    sources: Sources,
    debug_files: DebugFiles,
    debug_folder: PathBuf,
    /// The device and inode of each file that has taken the place of a mapped one.
    impostors: Vec<(u64, u64)>,
}

impl Files {
    /// Fetches the debug files of what is mapped now, so that the target need not wait for them.
    pub fn prefetched(session: &Arc<Session>) -> Self {
        let mut debug_files = DebugFiles::default();
        debug_files.prefetch(session);
        let mut impostors = Vec::new();
        for module in session.modules.iter().filter(|module| module.file.is_none()) {
            impostors.extend(session.root.metadata(&module.path).map(|file| (file.dev(), file.ino())));
            // The program itself can still be read through `/proc`.
            if module.path != session.process.executable {
                session.client.note(format!(
                    "{} was deleted or replaced after it was loaded, so its symbols are not read",
                    module.path.display()
                ));
            }
        }
        let debug_folder = session.view.agents(session.workspace.path(DEBUG_FILES));
        Self { session: session.clone(), sources: Sources::new(session), debug_files, debug_folder, impostors }
    }

    pub fn look_up(&mut self, lookup: &Lookup) -> Reply {
        let session = &self.session;
        if let Ok(name) = lookup.path.strip_prefix(&self.debug_folder) {
            self.debug_files.fetch_by_name(session, name);
            return Reply::Proceed;
        }
        match session.view {
            View::Mirror { .. } => match lookup.path.strip_prefix(session.workspace.path(MIRROR)) {
                Ok(path) if self.is_impostor(path) => return Reply::Fail(Errno::ENOENT),
                Ok(path) => return mirror::reflect(session, path, lookup.purpose),
                Err(_) => {}
            },
            // What the target preloads was not made for the toolkit's C library.
            View::Chroot if lookup.path == Path::new("/etc/ld.so.preload") => return Reply::Fail(Errno::ENOENT),
            _ if self.is_impostor(lookup.path) => return Reply::Fail(Errno::ENOENT),
            _ => {}
        }
        self.sources.look_up(session, lookup)
    }

    fn is_impostor(&self, path: &Path) -> bool {
        !self.impostors.is_empty()
            && self.session.root.metadata(path).is_ok_and(|file| self.impostors.contains(&(file.dev(), file.ino())))
    }
}
