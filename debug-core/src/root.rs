//! A folder that someone else controls, used as the root of every path that is looked up in it.
//!
//! Joining a path to `/proc/PID/root` is not the same: an absolute symlink would lead out, into our own files.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, symlinkat, unlinkat};

#[derive(Debug)]
pub struct Root(OwnedFd);

impl Root {
    pub fn new(folder: &Path) -> io::Result<Self> {
        Ok(Self(nix::fcntl::open(folder, OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())?))
    }

    /// The file system as a process sees it.
    pub fn of_process(pid: i32) -> io::Result<Self> {
        Self::new(Path::new(&format!("/proc/{pid}/root")))
    }

    fn resolve(&self, path: &Path, flags: OFlag, mode: Mode) -> io::Result<File> {
        let resolve = ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS;
        let how = OpenHow::new().flags(flags | OFlag::O_CLOEXEC).mode(mode).resolve(resolve);
        let path = Path::new("/").join(path);
        // The kernel gives up on a `..` while anything on the machine is being renamed or mounted.
        let mut attempts = std::iter::repeat_with(|| openat2(&self.0, &path, how)).take(64);
        Ok(attempts.find(|result| !matches!(result, Err(Errno::EAGAIN))).unwrap_or(Err(Errno::EAGAIN))?.into())
    }

    /// Finds a file without opening it for reading or writing.
    pub fn locate(&self, path: &Path) -> io::Result<File> {
        self.resolve(path, OFlag::O_PATH, Mode::empty())
    }

    /// Opens a regular file. Anything else is refused unopened: a pipe could block, and a device could act.
    pub fn open(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let located = self.locate(path.as_ref())?;
        if !located.metadata()?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        File::open(reopened(&located))
    }

    /// The first `limit` bytes of a file, as text.
    pub fn read_text(&self, path: impl AsRef<Path>, limit: u64) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.open(path)?.take(limit).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn metadata(&self, path: impl AsRef<Path>) -> io::Result<Metadata> {
        self.locate(path.as_ref())?.metadata()
    }

    /// The size of the file system that holds a path, and how much of it is used, in bytes.
    pub fn usage(&self, path: impl AsRef<Path>) -> io::Result<(u64, u64)> {
        let system = nix::sys::statvfs::fstatvfs(self.locate(path.as_ref())?)?;
        let bytes = |blocks: u64| blocks.saturating_mul(system.fragment_size());
        Ok((bytes(system.blocks()), bytes(system.blocks().saturating_sub(system.blocks_free()))))
    }

    /// How many more bytes an ordinary user could write here.
    pub fn free_bytes(&self) -> io::Result<u64> {
        let system = nix::sys::statvfs::fstatvfs(&self.0)?;
        Ok(system.blocks_available().saturating_mul(system.fragment_size()))
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.locate(path.as_ref()).is_ok()
    }

    pub fn read_link(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        let link = self.resolve(path.as_ref(), OFlag::O_PATH | OFlag::O_NOFOLLOW, Mode::empty())?;
        Ok(nix::fcntl::readlinkat(&link, "")?.into())
    }

    /// The absolute path inside this root, with every symlink resolved.
    pub fn real_path(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        let outside = |path: &Path| fs::read_link(reopened(&self.locate(path)?));
        let real = outside(path.as_ref())?;
        Ok(Path::new("/").join(real.strip_prefix(outside(Path::new("/"))?).map_err(io::Error::other)?))
    }

    /// Removes a file or a symlink.
    pub fn remove(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let folder = self.locate(path.as_ref().parent().unwrap_or(Path::new("/")))?;
        Ok(unlinkat(&folder, path.as_ref().file_name().unwrap_or_default(), UnlinkatFlags::NoRemoveDir)?)
    }

    /// The names in a folder, sorted.
    pub fn list(&self, folder: impl AsRef<Path>) -> io::Result<Vec<OsString>> {
        let folder = self.locate(folder.as_ref())?;
        let entries = fs::read_dir(reopened(&folder))?;
        let mut names = entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        names.sort();
        Ok(names)
    }

    /// Makes each folder on the way, also those that a later `..` leaves again.
    pub fn create_folders(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let mut parent = PathBuf::new();
        for part in path.as_ref() {
            if !self.exists(parent.join(part)) {
                mkdirat(&self.locate(&parent)?, part, Mode::from_bits_truncate(0o755))?;
            }
            parent.push(part);
        }
        Ok(())
    }

    /// Makes a new file, and the folders above it.
    pub fn create(&self, path: impl AsRef<Path>, mode: u32) -> io::Result<File> {
        let path = path.as_ref();
        self.create_folders(path.parent().unwrap_or(path))?;
        self.resolve(path, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL, Mode::from_bits_truncate(mode))
    }

    /// Makes a symlink, and the folders above it.
    pub fn link(&self, path: impl AsRef<Path>, destination: &Path) -> io::Result<()> {
        let (Some(folder), Some(name)) = (path.as_ref().parent(), path.as_ref().file_name()) else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        self.create_folders(folder)?;
        Ok(symlinkat(destination, &self.locate(folder)?, name)?)
    }
}

fn reopened(located: &File) -> String {
    format!("/proc/self/fd/{}", located.as_raw_fd())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn links_and_dots_stay_inside() {
        let folder = tempfile::tempdir().unwrap();
        let root = Root::new(folder.path()).unwrap();
        root.create("etc/passwd", 0o644).unwrap().write_all(b"inside").unwrap();
        root.link("lib/absolute", Path::new("/etc/passwd")).unwrap();
        root.link("lib/climbing", Path::new("../../../../etc/passwd")).unwrap();
        for path in ["/lib/absolute", "lib/climbing", "../../etc/passwd"] {
            assert_eq!(root.read_text(path, 64).unwrap(), "inside", "{path}");
        }
    }

    #[test]
    fn a_pipe_is_not_opened() {
        let folder = tempfile::tempdir().unwrap();
        nix::unistd::mkfifo(&folder.path().join("pipe"), Mode::S_IRWXU).unwrap();
        let error = Root::new(folder.path()).unwrap().open("pipe").unwrap_err();
        assert_eq!(error.to_string(), "not a regular file");
    }
}
