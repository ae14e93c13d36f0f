//! The sysroot of a debugger that cannot enter the target's root: a folder of links, each made as it is looked up.
//!
//! The agent resolves every path inside the target, so an absolute symlink there never leads to a file of ours.

use std::io;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::Purpose;
use crate::seccomp::Reply;
use crate::session::Session;
use crate::session::workspace::MIRROR;

/// Python lists a folder before it imports from it.
const MAX_LISTED: usize = 4096;

pub fn reflect(session: &Session, path: &Path, purpose: Purpose) -> Reply {
    let is_real_file = link(session, path).unwrap_or(false);
    if purpose == Purpose::Open {
        for name in session.root.list(path).unwrap_or_default().into_iter().take(MAX_LISTED) {
            let _ = link(session, &path.join(name));
        }
    }
    // `realpath` must stop here: it would read `/proc/PID/root` as `/`.
    if purpose == Purpose::ReadLink && is_real_file { Reply::Fail(Errno::EINVAL) } else { Reply::Proceed }
}

/// Makes `path` and the folders above it exist in the mirror. True if it is a file, and no symlink in the target.
fn link(session: &Session, path: &Path) -> io::Result<bool> {
    let (target, workspace) = (&session.root, &session.workspace);
    let (Some(parent), real) = (path.parent(), target.real_path(path)?) else { return Ok(false) };
    link(session, parent)?;
    let below = |path: &Path| -> PathBuf { Path::new(MIRROR).iter().chain(path.iter().skip(1)).collect() };
    let is_folder = target.metadata(&real)?.is_dir();
    // Links that are there already stay as they are.
    let _ = if is_folder {
        workspace.root.create_folders(below(&real))
    } else {
        workspace.root.link(below(&real), &session.root_path().join(real.strip_prefix("/").unwrap_or(&real)))
    };
    let named = target.real_path(parent)?.join(path.file_name().unwrap_or_default());
    if named != real && path.file_name().is_some() {
        let _ = workspace.root.link(below(&named), &workspace.path(below(&real)));
    }
    Ok(named == real && !is_folder)
}
