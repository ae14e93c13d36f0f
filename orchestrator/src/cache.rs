//! The user's cache, which only ever saves time.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

/// Where names are remembered, and compressed payloads kept.
pub fn cache_folder() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("gdbside/packs"))
}

/// The file that remembers an answer of this kind for `key`.
pub fn memo(kind: &str, key: &str) -> Option<PathBuf> {
    Some(cache_folder()?.join(format!("{kind}-{}", hex::encode(&Sha256::digest(key)[..16]))))
}

pub fn remember(memo: &Path, answer: impl AsRef<[u8]>) -> io::Result<()> {
    let folder = memo.parent().expect("a memo is in the cache folder");
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(answer.as_ref())?;
    file.persist(memo)?;
    Ok(())
}
