//! cuda-gdb attaches to the GPU by itself. It only has to share the program's temporary folder.

use std::os::fd::AsFd;
use std::path::PathBuf;

use nix::unistd::{UnlinkatFlags, unlinkat};

use crate::protocol::Vendor;
use crate::session::{Session, View};

const FOLDER: &str = "cuda-dbg";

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

/// Removes, when dropped, the empty folder that cuda-gdb leaves in the target.
pub struct Traces(Option<std::fs::File>);

impl Traces {
    pub fn of(session: &Session) -> Self {
        let uses_cuda = session.gpu.as_ref().is_some_and(|gpu| gpu.vendor == Vendor::Nvidia);
        let folder =
            uses_cuda.then(|| temporary_folder(session)).filter(|folder| !session.root.exists(folder.join(FOLDER)));
        Self(folder.and_then(|folder| session.root.locate(&folder).ok()))
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        if let Some(folder) = &self.0 {
            let _ = unlinkat(folder.as_fd(), FOLDER, UnlinkatFlags::RemoveDir);
        }
    }
}
