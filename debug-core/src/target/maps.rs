//! The lines of `/proc/PID/maps`, with which each entry of `smaps` begins too.
//!
//! procfs's reader leaves a path as the kernel has escaped it, and gives up on the whole file at a path that it takes
//! for something else.

use std::fs;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

const DELETED: &str = " (deleted)";

#[derive(Debug, PartialEq, Eq)]
pub struct Mapping {
    pub addresses: Range<u64>,
    permissions: String,
    pub offset: u64,
    /// Device and inode. `None` for plain memory.
    pub file: Option<String>,
    /// In the process's own root. Or a name in brackets, or nothing.
    pub path: String,
    /// Shared memory shows as a deleted file too.
    pub is_deleted: bool,
}

impl Mapping {
    /// In address order.
    pub fn all_of(tid: i32) -> io::Result<Vec<Self>> {
        let maps = fs::read(format!("/proc/{tid}/maps"))?;
        Ok(String::from_utf8_lossy(&maps).split('\n').filter_map(Self::parse).collect())
    }

    pub fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = fields.next()?.split_once('-')?;
        let (permissions, offset) = (fields.next()?.into(), hex(fields.next()?)?);
        let (device, inode) = (fields.next()?, fields.next()?);
        let path = fields.next().unwrap_or_default().trim_start();
        Some(Self {
            addresses: hex(start)?..hex(end)?,
            permissions,
            offset,
            file: (device != "00:00").then(|| format!("{device} {inode}")),
            path: path.strip_suffix(DELETED).unwrap_or(path).replace("\\012", "\n"),
            is_deleted: path.ends_with(DELETED),
        })
    }

    pub fn length(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }

    /// `r`, `w`, `x`, or `p` for private.
    pub fn allows(&self, permission: char) -> bool {
        self.permissions.contains(permission)
    }

    pub fn is_code(&self) -> bool {
        self.allows('x')
    }

    /// Reading one could have effects.
    pub fn is_device(&self) -> bool {
        let is_memory = ["/dev/shm/", "/dev/zero", "/dev/hugepages/"].iter().any(|start| self.path.starts_with(start));
        self.path.starts_with("/dev/") && !is_memory
    }
}

/// The program that a thread runs, by the path that its mappings have.
pub fn executable(tid: i32) -> io::Result<PathBuf> {
    let link = fs::read_link(format!("/proc/{tid}/exe"))?;
    let path = link.to_string_lossy();
    Ok(Path::new(path.strip_suffix(DELETED).unwrap_or(&path)).into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_mapping_keeps_any_path(
            (start, end, offset, is_deleted) in any::<(u64, u64, u64, bool)>(),
            path in "/[a-z é\n\r\x1b:-]{0,20}",
            junk in "[-0-9f x]{0,40}",
        ) {
            let shown = path.replace('\n', "\\012") + if is_deleted { DELETED } else { "" };
            let parsed = Mapping::parse(&format!("{start:x}-{end:x} r-xp {offset:08x} fe:00 7    {shown}"));
            let (permissions, file) = ("r-xp".into(), Some("fe:00 7".into()));
            prop_assert_eq!(parsed, Some(Mapping { addresses: start..end, permissions, offset, file, path, is_deleted }));
            Mapping::parse(&junk);
        }
    }
}
