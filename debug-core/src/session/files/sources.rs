//! Hands gdb the user's copy of a source file under the path that it was compiled with.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use nix::errno::Errno;

use super::{Lookup, Purpose};
use crate::protocol::Wanted;
use crate::seccomp::Reply;
use crate::session::workspace::{SOURCES, WRITTEN};
use crate::session::{Session, View};
use crate::source::{is_foreign, is_source};

pub struct Sources {
    working_folder: PathBuf,
    /// Where in the workspace each file is that the client was asked for, if it had one.
    fetched: HashMap<PathBuf, Option<PathBuf>>,
    /// After a miss gdb tries the same name in other folders, and last in its working one. A hit there would be
    /// another file.
    missing: Option<OsString>,
    has_advised: bool,
}

impl Sources {
    pub fn new(session: &Session) -> Self {
        let working_folder = session.view.agents(session.workspace.path(WRITTEN));
        Self { working_folder, fetched: HashMap::new(), missing: None, has_advised: false }
    }

    pub fn look_up(&mut self, session: &Session, lookup: &Lookup) -> Reply {
        // Python looks for its modules in many places, and two folders of settings are named like D sources.
        let is_gdbs_own = lookup.path.extension().is_some_and(|extension| extension == "py")
            || ["gdbinit.d", "gconv-modules.d"].iter().any(|name| lookup.path.ends_with(name));
        if !is_source(lookup.path) || is_gdbs_own || matches!(lookup.purpose, Purpose::ReadLink | Purpose::ExamineLink)
        {
            return Reply::Proceed;
        }
        let in_image = session.root.open(lookup.path).ok().filter(|_| lookup.path.is_absolute());
        let wants_clients = in_image.is_none() || session.request.prefer_client_sources;
        let clients = wants_clients.then(|| self.open_clients(session, lookup.path)).flatten();
        if in_image.is_some() {
            self.missing = None;
        } else if clients.is_none() {
            self.advise(session, lookup.path);
        }
        let file = clients.or(in_image.filter(|_| matches!(session.view, View::Mirror { .. })));
        match (file, lookup.purpose) {
            (None, _) => Reply::Proceed,
            (Some(file), Purpose::Open) => Reply::Open(file),
            // gdb goes on to open a file that it may not examine.
            (Some(_), _) => Reply::Fail(Errno::EACCES),
        }
    }

    /// gdb shows only a line's number when it lacks the file. The first time, this says what to do about it.
    fn advise(&mut self, session: &Session, path: &Path) {
        let is_users = !is_foreign(path) && !path.starts_with(&self.working_folder);
        if is_users && !std::mem::replace(&mut self.has_advised, true) {
            let place = if session.request.prefer_client_sources { "under `--source`" } else { "tracked by git here" };
            let path = path.display();
            session.client.note(format!("{path} is not in the image and not {place}; name its folder with `--source`"));
        }
    }

    fn open_clients(&mut self, session: &Session, path: &Path) -> Option<File> {
        let place = match path.strip_prefix(&self.working_folder) {
            // This is how gdb comes back for a file that it found by a relative path.
            Ok(relative) => {
                if relative.components().count() == 1 {
                    self.missing = None;
                }
                self.fetched.get(relative)?.clone()
            }
            Err(_) if self.missing.as_deref() == path.file_name() => None,
            Err(_) => {
                let path = path.strip_prefix(".").unwrap_or(path);
                let next = Path::new(SOURCES).join(self.fetched.len().to_string());
                let fetch = || fetch(session, path, &next).unwrap_or(false).then_some(next);
                let place = self.fetched.entry(path.into()).or_insert_with(fetch).clone();
                self.missing = place.is_none().then(|| path.file_name().unwrap_or_default().into());
                place
            }
        };
        session.workspace.root.open(place?).ok()
    }
}

fn fetch(session: &Session, path: &Path, place: &Path) -> io::Result<bool> {
    let mut file = session.workspace.root.create(place, 0o644)?;
    let found = session.client.fetch(Wanted::Source(path.to_string_lossy().into_owned()), &mut file)?;
    // gdb would warn that the copy is newer than the program.
    file.set_modified(UNIX_EPOCH).map(|()| found)
}
