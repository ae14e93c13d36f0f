//! Payloads in a container that has no volumes, and that several agents use one after another.
//!
//! Files arrive in a folder with a random name, which is renamed once it is full, so nobody sees half a payload.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::target::{self, Process};
use crate::{Context, Result};

/// Holds a folder for each payload, named by its content.
pub const FOLDER: &str = "/tmp/.gdbside";
/// Not empty if an agent has run since it was last emptied.
pub const USED: &str = "/tmp/.gdbside/used";

/// The subcommands for [`lodge`] and [`keep`].
pub const LODGE: &str = "lodge";
pub const KEEP: &str = "keep";

/// The first byte that either says. No message of a runtime starts with one of them.
pub const READY: u8 = 1;
/// The client answers with the length of a tar that zstd has compressed, in eight big-endian bytes, and the tar.
pub const SEND_TOOLKIT: u8 = 2;

/// A shell script that ends once no agent has run for `seconds`.
pub fn wait_script(seconds: &str) -> String {
    format!("while sleep {seconds} && [ -s {USED} ]; do : >{USED}; done")
}

/// Prepares for an agent that was started from `folder`: files that under its name, and gets the toolkit if it is new.
pub fn lodge(folder: &str, agent: &str, toolkit: Option<&str>) -> Result<Lease> {
    let what = "cannot keep files in the debug container";
    let used = File::options().write(true).create(true).truncate(false).open(USED).context(what)?;
    used.write_at(b"1", 0).context(what)?;
    let root = Path::new(FOLDER);
    if folder != agent {
        settle(&root.join(folder), &root.join(agent)).context(what)?;
    }
    let missing = toolkit.map(|name| root.join(name)).filter(|folder| !folder.exists());
    say(if missing.is_some() { SEND_TOOLKIT } else { READY }).context(what)?;
    missing.map_or(Ok(()), |folder| receive(&folder)).context(what)?;
    Ok(Lease(used))
}

/// Keeps the container from ending as idle.
pub struct Lease(File);

impl Lease {
    /// Starts a thread.
    pub fn renew_until_exit(self) {
        std::thread::spawn(move || {
            while self.0.write_at(b"1", 0).is_ok() {
                std::thread::sleep(Duration::from_millis(500));
            }
        });
    }
}

fn say(byte: u8) -> io::Result<()> {
    io::stdout().write_all(&[byte]).and_then(|()| io::stdout().flush())
}

fn receive(folder: &Path) -> io::Result<()> {
    let (mut input, mut length) = (io::stdin().lock(), [0; 8]);
    input.read_exact(&mut length)?;
    let mut tar = zstd::Decoder::new(input.take(u64::from_be_bytes(length)))?;
    let stage = tempfile::tempdir_in(FOLDER)?;
    tar::Archive::new(&mut tar).unpack(stage.path().join("files"))?;
    // This fails on an upload that was cut off between two files, and leaves the stream at the client's first frame.
    io::copy(&mut tar, &mut io::sink())?;
    settle(&stage.path().join("files"), folder)
}

fn settle(stage: &Path, folder: &Path) -> io::Result<()> {
    // Another agent may have been quicker with the same files.
    fs::rename(stage, folder).or_else(|error| if folder.exists() { fs::remove_dir_all(stage) } else { Err(error) })
}

/// Does what [`wait_script`] does, in a container with no shell: there a `tar` waits, until this ends it.
pub fn keep(idle: Duration) -> Result<()> {
    let waiting = target::neighbours().into_iter().min_by_key(|&pid| target::started(pid));
    let _ = say(READY);
    loop {
        std::thread::sleep(idle);
        if fs::metadata(USED).map_or(true, |used| used.len() == 0) || File::create(USED).is_err() {
            break;
        }
    }
    match waiting.filter(|&pid| Process::read(pid).is_ok_and(|process| process.name == "tar")) {
        Some(pid) => kill(Pid::from_raw(pid), Signal::SIGTERM).context("cannot end the debug container"),
        None => Ok(()),
    }
}
