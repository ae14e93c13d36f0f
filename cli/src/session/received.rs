//! Files that the debugger wrote. The target's code could have written them too, so they go into a new folder.

use std::fs::OpenOptions;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use debug_core::root::Root;
use debug_core::{Context, Result};

use crate::report;

const MAX_FILES: usize = 10_000;
/// The sidecar is not trusted with the last of the disk.
const FREE_MARGIN: u64 = 64 << 20;

#[derive(Default)]
pub struct ReceivedFiles {
    folder: Option<PathBuf>,
    names: std::collections::BTreeSet<String>,
    failure: Option<io::Error>,
}

impl ReceivedFiles {
    pub fn write(&mut self, name: &str, offset: u64, data: &[u8]) {
        if let Err(error) = self.try_write(name, offset, data) {
            self.failure.get_or_insert(error);
        }
    }

    fn try_write(&mut self, name: &str, offset: u64, data: &[u8]) -> io::Result<()> {
        let name = report::printable(name).replace(['/', '\n'], "_");
        let folder = match &self.folder {
            Some(folder) => folder,
            None => self.folder.insert(new_folder()?),
        };
        if self.names.len() >= MAX_FILES && !self.names.contains(&name) {
            return Err(io::Error::other(format!("there are more than {MAX_FILES}")));
        }
        if Root::new(folder)?.free_bytes()? < FREE_MARGIN {
            return Err(io::ErrorKind::StorageFull.into());
        }
        // A core holds the program's secrets.
        let file =
            OpenOptions::new().write(true).create(true).truncate(offset == 0).mode(0o600).open(folder.join(&name))?;
        self.names.insert(name);
        file.write_all_at(data, offset)
    }

    pub fn finish(&self) -> Result<()> {
        if let Some(folder) = &self.folder {
            let paths: Vec<_> = self.names.iter().map(|name| folder.join(name).display().to_string()).collect();
            report::note(&format!("gdb wrote {}", paths.join(", ")));
        }
        let saved = self.failure.as_ref().map_or(Ok(()), Err).context("cannot save a file that gdb wrote");
        saved.map_err(|problem| problem.hint("start gdbside in a folder that you can write to, on a disk with room"))
    }
}

fn new_folder() -> io::Result<PathBuf> {
    let folder = tempfile::Builder::new().prefix("gdbside-files-").tempdir_in(".")?.keep();
    Ok(Path::new(folder.file_name().unwrap_or_default()).into())
}
