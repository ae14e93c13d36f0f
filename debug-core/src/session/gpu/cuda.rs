//! cuda-gdb attaches to the GPU by itself, and has to share the program's temporary folder.
//!
//! Both it and the driver leave files there: an empty `cuda-dbg`, and `PID/session1/NvDebugAgent`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::unistd::{UnlinkatFlags, unlinkat};

use crate::session::{Session, View};

fn temporary_folder(session: &Session) -> PathBuf {
    session.process.environment().unwrap_or_default().remove("TMPDIR").unwrap_or("/tmp".into()).into()
}

pub fn environment(session: &Session) -> Vec<(&'static str, String)> {
    let root = match session.view {
        View::Chroot | View::Shared => String::new(),
        View::Mirror { .. } => format!("/proc/{}/root", session.process.pid),
    };
    vec![("TMPDIR", root + &super::text(&temporary_folder(session)))]
}

/// Removes, when dropped, what a session with cuda-gdb has left in the target.
pub struct Traces {
    session: Arc<Session>,
    folder: PathBuf,
    /// Sorted.
    earlier: Vec<OsString>,
}

impl Traces {
    pub fn of(session: &Arc<Session>) -> Option<Self> {
        session.debugs_cuda().then_some(())?;
        let folder = temporary_folder(session);
        Some(Self { earlier: session.root.list(&folder).ok()?, folder, session: session.clone() })
    }

    /// A folder goes only if it is empty.
    fn remove(&self, path: &Path, kind: UnlinkatFlags) -> Option<()> {
        let path = self.folder.join(path);
        unlinkat(self.session.root.locate(path.parent()?).ok()?, path.file_name()?, kind).ok()
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        let names = self.session.root.list(&self.folder).unwrap_or_default();
        for new in names.iter().filter(|name| self.earlier.binary_search(name).is_err()).map(Path::new) {
            let run = new.join("session1");
            if self.remove(&run.join("NvDebugAgent"), UnlinkatFlags::NoRemoveDir).is_some() {
                self.remove(&run, UnlinkatFlags::RemoveDir);
            } else if new != Path::new("cuda-dbg") {
                continue;
            }
            self.remove(new, UnlinkatFlags::RemoveDir);
        }
    }
}
