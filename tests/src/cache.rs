//! Files that are slow to make, named by what they are made from.
//!
//! Parallel tests and other checkouts share the folder, so an entry is made under a lock and appears in one rename.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

/// The cache's folder. `.ci/install` puts the conda-forge and Python environments in it too.
pub fn root() -> PathBuf {
    std::env::var_os("GDBSIDE_TEST_CACHE").map_or_else(|| "/var/tmp/gdbside-tests".into(), PathBuf::from)
}

/// The folder of an environment that `.ci/packages/conda.txt` names, or of the one named `python`.
pub fn environment(name: &str) -> PathBuf {
    root().join(name)
}

/// A digest of everything that goes into an entry.
#[derive(Clone, Default)]
pub struct Key(Sha256);

impl Key {
    pub fn with(mut self, part: impl AsRef<[u8]>) -> Self {
        self.0.update(part.as_ref().len().to_le_bytes());
        self.0.update(part);
        self
    }

    pub fn with_file(self, path: &Path) -> Self {
        self.with(fs::read(path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display())))
    }

    pub fn finish(self) -> String {
        hex::encode(&self.0.finalize()[..8])
    }
}

/// Excludes every other thread and process that asks for `name`, until the file is dropped.
pub fn lock(name: &str) -> File {
    let file = File::create(folder("locks").join(name)).expect("create a lock file");
    file.lock().expect("take a lock");
    file
}

/// The path of the file or folder that `make` writes, which runs only if the cache lacks it. It ends in `name`.
pub fn entry(name: &str, key: Key, make: impl FnOnce(&Path)) -> PathBuf {
    let key = key.finish();
    let (entries, _lock) = (folder("built"), lock(&key));
    let finished = entries.join(&key);
    if !finished.exists() {
        let draft = tempfile::tempdir_in(&entries).expect("create a folder in the cache");
        let contents = draft.path().join(&key);
        fs::create_dir(&contents).expect("create a folder in the cache");
        make(&contents.join(name));
        fs::rename(contents, &finished).expect("publish a cache entry");
    }
    finished.join(name)
}

pub(crate) fn folder(name: &str) -> PathBuf {
    let path = root().join(name);
    fs::create_dir_all(&path)
        .unwrap_or_else(|error| panic!("cannot create {} (GDBSIDE_TEST_CACHE moves it): {error}", path.display()));
    path
}
