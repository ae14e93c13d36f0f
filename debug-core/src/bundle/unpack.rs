//! Reads a bundle, which anyone may have made. Only plain files, folders and links to those files come out of it.

use std::cell::Cell;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use tar::EntryType;

use super::{BLOCK_BYTES, MANIFEST, MAX_ENTRIES, Manifest, REPORT_JSON, REPORT_TEXT};
use crate::root::Root;
use crate::{Context, Problem, Result};

const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
const MAX_BYTES: u64 = 4 << 40;
/// Of the manifest and of each report, which are read into memory.
const MAX_TEXT_BYTES: u64 = 256 << 20;
/// Of the headers before one entry. The tar library would read a long name of any length into memory.
const MAX_HEADER_BYTES: u64 = 64 << 10;
/// What unpacking leaves free on the disk.
const SPARE_BYTES: u64 = 64 << 20;

pub struct Summary {
    pub manifest: Manifest,
    pub report_text: Vec<u8>,
    pub report_json: Vec<u8>,
}

pub(super) fn foreign() -> Problem {
    Problem::new("it is not a gdbside bundle").hint("name a file that `gdbside catch` wrote; a bare core opens in gdb")
}

pub(super) fn damaged(why: impl Display) -> Problem {
    Problem::new(format!("it is damaged ({why})")).hint("copy it again from where it was captured")
}

fn too_large(why: String, hint: &str) -> Problem {
    Problem::new(format!("it is too large: {why}")).hint(hint)
}

/// Checks the whole bundle and, given an empty folder, writes its entries there. `is_cancelled` is asked often.
pub fn unpack(bundle: &Path, into: Option<&Root>, is_cancelled: &dyn Fn() -> bool) -> Result<Summary> {
    let file = File::open(bundle).map_err(|error| Problem::new(error.to_string()).hint("check the file's name"));
    let read = file.and_then(|file| read(BufReader::with_capacity(1 << 20, file), into, is_cancelled));
    read.map_err(|problem| problem.during(format!("cannot open {}", bundle.display())))
}

fn read(mut file: impl BufRead, into: Option<&Root>, is_cancelled: &dyn Fn() -> bool) -> Result<Summary> {
    if !file.fill_buf().is_ok_and(|start| start.starts_with(ZSTD_MAGIC)) {
        return Err(foreign());
    }
    let budget = Cell::new(MAX_HEADER_BYTES);
    let decoder = zstd::Decoder::with_buffer(file).context("cannot start zstd")?;
    let mut archive = tar::Archive::new(Metered { inner: decoder, budget: &budget, is_cancelled });
    let mut entries = archive.entries().map_err(damaged)?;
    let mut next = || {
        budget.set(MAX_HEADER_BYTES);
        let entry = entries.next().transpose().map_err(damaged)?;
        budget.set(entry.as_ref().map_or(MAX_HEADER_BYTES, tar::Entry::size));
        Ok::<_, Problem>(entry)
    };

    let mut first = next()?.filter(|entry| *entry.path_bytes() == *MANIFEST.as_bytes()).ok_or_else(foreign)?;
    let manifest = Manifest::parse(&text(&mut first)?)?;
    check_size(&manifest, into)?;
    let (mut entries_left, mut bytes_left) = (manifest.entries, manifest.bytes);
    let mut summary = Summary { manifest, report_text: Vec::new(), report_json: Vec::new() };
    let mut links = Vec::new();
    while let Some(mut entry) = next()? {
        let left = entries_left.checked_sub(1).zip(bytes_left.checked_sub(entry.size()));
        (entries_left, bytes_left) = left.ok_or_else(|| damaged("it holds more than its manifest says"))?;
        let path = entry.path().map_err(damaged)?.into_owned();
        let refuse = |why| damaged(format!("its entry `{}` {why}", path.display()));
        match entry.header().entry_type() {
            _ if !is_plain(&path) => return Err(refuse("leads out of the bundle")),
            EntryType::Regular if path == Path::new(REPORT_TEXT) => summary.report_text = text(&mut entry)?,
            EntryType::Regular if path == Path::new(REPORT_JSON) => summary.report_json = text(&mut entry)?,
            EntryType::Regular => {
                let file = into.map(|root| root.create(&path, 0o600)).transpose();
                copy(&mut entry, file.map_err(|error| unwritten(&path, &error))?.as_ref(), &path)?;
            }
            EntryType::Directory if entry.size() == 0 => {
                into.map_or(Ok(()), |root| root.create_folders(&path)).map_err(|error| unwritten(&path, &error))?;
            }
            EntryType::Symlink if entry.size() == 0 => {
                let destination = entry.link_name().map_err(damaged)?.unwrap_or_default();
                let file = resolved(&path, &destination).ok_or_else(|| refuse("leads out of the bundle"))?;
                links.push((path, file));
            }
            _ => return Err(refuse("is neither a file, a folder nor a link")),
        }
    }
    // The last checksum comes after the end of the tar.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(damaged)?;
    if (entries_left, bytes_left) != (0, 0) {
        return Err(damaged("it is cut short"));
    }
    into.map_or(Ok(()), |root| links.iter().try_for_each(|(path, file)| link(root, path, file))).map(|()| summary)
}

fn check_size(manifest: &Manifest, into: Option<&Root>) -> Result<()> {
    let Manifest { entries, bytes, .. } = *manifest;
    if bytes > MAX_BYTES || entries > MAX_ENTRIES as u64 {
        let limits = format!("{} TiB and {MAX_ENTRIES} files", MAX_BYTES >> 40);
        let why = format!("it unpacks to {} MiB in {entries} files, and the limits are {limits}", bytes >> 20);
        return Err(too_large(why, "if you trust it, unpack it with `tar --zstd -xf` and use gdb on its core"));
    }
    match into.map(Root::free_bytes).transpose().context("cannot measure the temporary folder")? {
        Some(free) if free < bytes + SPARE_BYTES => {
            let why =
                format!("it unpacks to {} MiB, and the temporary folder has {} MiB free", bytes >> 20, free >> 20);
            Err(too_large(why, "set TMPDIR to a folder with room"))
        }
        _ => Ok(()),
    }
}

fn text(entry: &mut tar::Entry<impl Read>) -> Result<Vec<u8>> {
    if entry.size() > MAX_TEXT_BYTES {
        let why = format!("its manifest or report is over {} MiB", MAX_TEXT_BYTES >> 20);
        return Err(too_large(why, "capture fewer processes with `--process`"));
    }
    let mut text = vec![0; entry.size() as usize];
    entry.read_exact(&mut text).map_err(damaged).map(|()| text)
}

/// Leaves a hole for each block of zeros.
fn copy(entry: &mut tar::Entry<impl Read>, file: Option<&File>, path: &Path) -> Result<()> {
    static ZEROS: [u8; BLOCK_BYTES as usize] = [0; _];
    let mut buffer = vec![0; entry.size().min(BLOCK_BYTES) as usize];
    for range in super::blocks(0..entry.size()) {
        let block = &mut buffer[..(range.end - range.start) as usize];
        entry.read_exact(block).map_err(damaged)?;
        if let Some(file) = file.filter(|_| range.end == entry.size() || *block != ZEROS) {
            file.write_all_at(block, range.start).map_err(|error| unwritten(path, &error))?;
        }
    }
    Ok(())
}

/// Links are made last and lead only to files, so no path ever passes through one.
fn link(root: &Root, path: &Path, file: &Path) -> Result<()> {
    if root.open(file).is_err() {
        return Err(damaged(format!("its link `{}` leads to no file", path.display())));
    }
    root.link(path, &shortest_way(path, file)).map_err(|error| unwritten(path, &error))
}

fn unwritten(path: &Path, error: &io::Error) -> Problem {
    match error.kind() {
        io::ErrorKind::AlreadyExists | io::ErrorKind::NotADirectory | io::ErrorKind::InvalidFilename => {
            damaged(format!("its entry `{}`: {error}", path.display()))
        }
        _ => Problem::caused(format!("cannot unpack `{}`", path.display()), error)
            .hint("set TMPDIR to a folder with room"),
    }
}

pub(super) fn is_plain(path: &Path) -> bool {
    path.file_name().is_some() && path.components().all(|part| matches!(part, Component::Normal(_)))
}

/// What a link must say to lead to a file. It climbs no higher than it has to, so it holds with the sysroot as root.
pub(super) fn shortest_way(link: &Path, file: &Path) -> PathBuf {
    let folder = link.parent().unwrap_or(link);
    let shared = folder.components().zip(file.components()).take_while(|(one, other)| one == other).count();
    folder.components().skip(shared).map(|_| Component::ParentDir).chain(file.components().skip(shared)).collect()
}

/// Where in the archive a link leads.
fn resolved(link: &Path, destination: &Path) -> Option<PathBuf> {
    destination.components().try_fold(link.parent()?.to_owned(), |mut path, part| match part {
        Component::Normal(name) => Some(path.join(name)),
        Component::ParentDir => path.pop().then_some(path),
        Component::CurDir => Some(path),
        Component::RootDir | Component::Prefix(_) => None,
    })
}

/// Fails once more is read than was budgeted.
struct Metered<'a, R> {
    inner: R,
    budget: &'a Cell<u64>,
    is_cancelled: &'a dyn Fn() -> bool,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let left = self.budget.get().checked_sub(length as u64).filter(|_| !(self.is_cancelled)());
        self.budget.set(left.ok_or_else(|| io::Error::other("it has an endless header or tail"))?);
        Ok(length)
    }
}
