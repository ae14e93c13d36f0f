//! The bundle's file. It appears whole or not at all, never in place of another, and only its owner can read it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use debug_core::bundle::{Entry, GPU_STATE, Manifest, Piece, REPORT_JSON, REPORT_TEXT, SYSROOT, Spool};
use debug_core::elf::BuildId;
use debug_core::protocol::Wanted;
use debug_core::{Problem, Result};
use orchestrator::janitor::Temporary;
use tempfile::NamedTempFile;

use super::summary::Summary;
use crate::files::Files;

pub struct Destination {
    path: PathBuf,
    spool: Spool,
}

impl Destination {
    pub fn new(path: &Path) -> Result<Self> {
        if path.symlink_metadata().is_ok() {
            return Err(exists(path).hint("a bundle never replaces a file; give `-o` a new name"));
        }
        if path.file_name().is_none_or(|name| !path.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes())) {
            return Err(unwritten(path, &ErrorKind::IsADirectory.into()));
        }
        Ok(Self { path: path.into(), spool: Spool::new_in(folder(path)).map_err(|error| unwritten(path, &error))? })
    }

    pub fn add(&mut self, piece: Piece) -> Result<()> {
        self.spool.add(piece).map_err(|error| unwritten(&self.path, &error))
    }

    /// Returns the bundle's size.
    pub fn write(self, manifest: Manifest, summary: &Summary, entries: Vec<Entry>, files: &Files) -> Result<u64> {
        let path = self.path.clone();
        let (file, size, _temporary) =
            self.write_aside(manifest, summary, entries, files).map_err(|error| unwritten(&path, &error))?;
        match file.persist_noclobber(&path) {
            Ok(_) => Ok(size),
            // The crash may never come again.
            Err(refusal) => {
                let problem = match refusal.error.kind() {
                    ErrorKind::AlreadyExists => exists(&path),
                    _ => unwritten(&path, &refusal.error),
                };
                let (_, kept) = refusal.file.keep().map_err(|_| problem.clone())?;
                Err(problem.hint(format!("the whole bundle is at {}; rename it", kept.display())))
            }
        }
    }

    fn write_aside(
        mut self,
        manifest: Manifest,
        summary: &Summary,
        captured: Vec<Entry>,
        files: &Files,
    ) -> io::Result<(NamedTempFile, u64, Temporary)> {
        let plain = anstream::adapter::strip_str(&summary.text).to_string();
        let mut entries = vec![self.spool.add_file(REPORT_TEXT, plain.as_bytes())?];
        entries.push(self.spool.add_file(REPORT_JSON, summary.json.as_bytes())?);
        if let Some(transcript) = &summary.gpu {
            entries.push(self.spool.add_file(GPU_STATE, transcript.as_bytes())?);
        }
        entries.extend(captured);
        // The user's debug files go in too, for whoever opens the bundle without them.
        let mut seen = HashSet::new();
        let modules = manifest.processes.iter().flat_map(|process| &process.modules);
        let lacking = modules.filter(|module| !module.has_debug_info && files.has_debug_files());
        for build_id in
            lacking.filter_map(|it| BuildId::from_hex(it.build_id.as_deref()?)).filter(|id| seen.insert(id.clone()))
        {
            let path = format!("{SYSROOT}/usr/lib/debug/{}", build_id.debug_path());
            if let Some(file) =
                files.find(&Wanted::DebugFile { build_id, module: None }).and_then(|it| File::open(it).ok())
            {
                entries.push(self.spool.add_file(&path, file)?);
            }
        }

        // Its mode is 0600.
        let file = tempfile::Builder::new().prefix(".gdbside-bundle-").tempfile_in(folder(&self.path))?;
        let temporary = Temporary::at(file.path());
        let mut writer = BufWriter::with_capacity(1 << 20, file.as_file());
        self.spool.write(manifest, &entries, &mut writer).and_then(|()| writer.flush())?;
        drop(writer);
        file.as_file().sync_all()?;
        let size = file.as_file().metadata()?.len();
        Ok((file, size, temporary))
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn exists(path: &Path) -> Problem {
    Problem::new(format!("{} exists already", path.display()))
}

fn unwritten(path: &Path, error: &io::Error) -> Problem {
    let hint = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            "give `-o` a file on a disk with room"
        }
        ErrorKind::InvalidData => "try again",
        _ => "give `-o` a file in a folder that you may write",
    };
    // The library adds the name of a temporary file, which means nothing to the user.
    let cause = error.to_string();
    let cause = cause.split(" at path ").next().unwrap_or_default();
    Problem::new(format!("cannot write {}: {cause}", path.display())).hint(hint)
}
