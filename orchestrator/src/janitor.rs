//! A child process that undoes what a killed client could not.
//!
//! The client announces a chore before it makes something, and dismisses it once that is gone or looks after itself.
//! The janitor sleeps on a pipe, and when the client ends it does the chores that are left, newest first.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex};

use debug_core::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{compose, docker, kubernetes};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Chore {
    Docker(docker::Chore),
    Compose(Box<compose::Restore>),
    Kubernetes(Box<kubernetes::Removal>),
    Temporary(PathBuf),
}

impl Chore {
    async fn perform(&self) -> Result<()> {
        match self {
            Self::Docker(chore) => chore.perform().await,
            Self::Compose(chore) => chore.perform().await,
            Self::Kubernetes(chore) => chore.perform().await,
            Self::Temporary(path) => {
                fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).context("cannot remove")
            }
        }
    }
}

static JANITOR: LazyLock<Option<Mutex<Child>>> = LazyLock::new(|| {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("gdbside").arg("janitor").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    // In a group of its own, it outlives whatever kills ours. Without it, `gdbside clean` finds what is left.
    command.process_group(0).spawn().ok().map(Mutex::new)
});

/// A chore that the janitor holds. Dropping this leaves it with the janitor.
#[derive(Clone)]
pub(crate) struct Pending(u64);

impl Pending {
    pub fn announce(chore: &Chore) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        tell(number, Some(chore));
        Self(number)
    }

    pub fn dismiss(&self) {
        tell(self.0, None);
    }
}

/// A file or a folder that the client has just made. The janitor removes it if the client dies before dropping this.
pub struct Temporary(Pending);

impl Temporary {
    pub fn at(path: &Path) -> Self {
        Self(Pending::announce(&Chore::Temporary(path.into())))
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        self.0.dismiss();
    }
}

/// A stdin for a child process, which keeps the janitor waiting until that has ended too.
pub(crate) fn leash() -> Stdio {
    let pipe = || JANITOR.as_ref()?.lock().ok()?.stdin.as_ref()?.as_fd().try_clone_to_owned().ok();
    pipe().map_or_else(Stdio::null, Stdio::from)
}

fn tell(number: u64, chore: Option<&Chore>) {
    if let Some(janitor) = &*JANITOR
        && let Ok(line) = serde_json::to_string(&(number, chore))
        && let Some(pipe) = &mut janitor.lock().expect("no holder panics").stdin
    {
        let _ = pipe.write_all(format!("{line}\n").as_bytes());
    }
}

/// The janitor's own side.
pub async fn serve() {
    let mut chores = BTreeMap::<u64, Chore>::new();
    for line in std::io::stdin().lock().lines().map_while(std::result::Result::ok) {
        match serde_json::from_str(&line) {
            Ok((number, Some(chore))) => drop(chores.insert(number, chore)),
            Ok((number, None)) => drop(chores.remove(&number)),
            // The client was killed in the middle of the line, before it made the thing.
            Err(_) => {}
        }
    }
    for chore in chores.values().rev() {
        let _ = chore.perform().await;
    }
}
