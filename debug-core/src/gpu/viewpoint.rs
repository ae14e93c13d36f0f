//! What one process has of the machine: its files, variables and identity, and what it has loaded and opened.
//!
//! The GPU checks read nothing else, so they judge as that process would, and run on made-up trees too.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::statvfs::{FsFlags, fstatvfs};
use procfs::process::{MMapPath, MemoryMaps};

use super::identity::{Identity, Need};
use crate::elf;
use crate::protocol::{Check, Fix};
use crate::root::Root;
use crate::target::{LIBRARY_FOLDERS, Process, parse_proc};

const MAX_CACHE_BYTES: u64 = 4 << 20;
/// What `stat` shows for an id that has no number in our user namespace.
const OVERFLOW_ID: u32 = 65534;

#[derive(Debug)]
pub struct Viewpoint {
    pub root: Root,
    pub environment: HashMap<String, String>,
    pub identity: Identity,
    /// The files that are mapped, and the bare names of the libraries that the program links.
    pub libraries: BTreeSet<PathBuf>,
    /// What it holds open under `/dev`.
    pub open_devices: BTreeSet<PathBuf>,
}

impl Viewpoint {
    /// Someone who has these files, and nothing else.
    pub fn blank(root: Root) -> Self {
        let (environment, identity, libraries, open_devices) = Default::default();
        Self { root, environment, identity, libraries, open_devices }
    }

    /// Our own files and variables, for finding programs.
    pub fn own() -> io::Result<Self> {
        let variables =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Ok(Self { environment: variables.collect(), ..Self::blank(Root::new(Path::new("/"))?) })
    }

    pub fn of(process: &Process) -> io::Result<Self> {
        let pid = process.pid;
        let (environment, identity) = (process.environment()?, Identity::of(&process.status()?));
        let mut viewpoint = Self { environment, identity, ..Self::blank(Root::of_process(pid)?) };
        // A server may hold a million descriptors, and without a GPU none of this matters.
        if viewpoint.has_gpu_nodes() {
            let maps: MemoryMaps = parse_proc(format!("/proc/{pid}/maps"))?;
            let mapped = maps.into_iter().filter_map(|map| match map.pathname {
                MMapPath::Path(path) => Some(path),
                _ => None,
            });
            let linked = elf::linked_libraries(fs::File::open(format!("/proc/{pid}/exe"))?);
            viewpoint.libraries = mapped.chain(linked.into_iter().map(PathBuf::from)).collect();
            let descriptors = fs::read_dir(format!("/proc/{pid}/fd"))?.flatten();
            let files = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
            viewpoint.open_devices = files.filter(|file| file.starts_with("/dev")).collect();
        }
        Ok(viewpoint)
    }

    pub fn has_gpu_nodes(&self) -> bool {
        self.root.exists("/dev/dri") || self.root.exists("/dev/nvidiactl")
    }

    /// Where `execvp(name)` would find a program.
    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        let folders = self.variable("PATH").unwrap_or("/usr/bin:/bin").split(':');
        folders.map(|folder| Path::new("/").join(folder).join(name)).find(|path| self.root.open(path).is_ok())
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(String::as_str)
    }

    /// The mapped or linked library whose name starts so.
    pub fn loaded(&self, prefix: &str) -> Option<&Path> {
        let named = |path: &&PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix));
        self.libraries.iter().find(named).map(PathBuf::as_path)
    }

    /// Where `dlopen(name)` would find a library.
    pub fn find_library(&self, name: &str) -> Option<PathBuf> {
        let stem = name.split_inclusive(".so").next().unwrap_or(name);
        if let Some(mapped) = self.loaded(stem).filter(|path| path.is_absolute()) {
            return Some(mapped.into());
        }
        let listed = self.variable("LD_LIBRARY_PATH").unwrap_or_default().split(':');
        let in_folders = listed.chain(LIBRARY_FOLDERS).map(|folder| Path::new(folder).join(name));
        let cached = std::iter::once_with(|| self.cached_library(name)).flatten();
        in_folders.chain(cached).find(|path| path.is_absolute() && self.root.exists(path))
    }

    /// Every format of `ld.so.cache` ends in a table of C strings, which holds the full paths.
    fn cached_library(&self, name: &str) -> Option<PathBuf> {
        let mut cache = Vec::new();
        self.root.open("/etc/ld.so.cache").ok()?.take(MAX_CACHE_BYTES).read_to_end(&mut cache).ok()?;
        let paths = cache.split(|&byte| byte == 0).filter_map(|bytes| str::from_utf8(bytes).ok()).map(Path::new);
        paths
            .filter(|path| path.is_absolute() && path.ends_with(name))
            .find(|path| self.root.exists(path))
            .map(Into::into)
    }

    /// The first line of a file of `/sys`.
    pub fn attribute(&self, path: impl AsRef<Path>) -> Option<String> {
        Some(self.root.read_text(path, 256).ok()?.lines().next()?.trim().to_owned())
    }

    /// The names in a folder that are `prefix` followed by a number.
    pub fn numbered(&self, folder: impl AsRef<Path>, prefix: &str) -> Vec<String> {
        let names = self.root.list(folder).unwrap_or_default().into_iter().filter_map(|name| name.into_string().ok());
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        names.filter(|name| name.strip_prefix(prefix).is_some_and(is_number)).take(256).collect()
    }

    pub fn can_write_in(&self, folder: &str) -> bool {
        !self.is_mounted(folder, FsFlags::ST_RDONLY)
            && self.root.locate(Path::new(folder)).is_ok_and(|folder| self.identity.may(&folder, Need::WriteInFolder))
    }

    pub fn is_mounted(&self, folder: &str, flag: FsFlags) -> bool {
        let mount = self.root.locate(Path::new(folder)).ok().and_then(|folder| fstatvfs(&folder).ok());
        mount.is_some_and(|mount| mount.flags().contains(flag))
    }

    /// Whether the process may open all of these device nodes.
    pub fn check_access(&self, nodes: &[PathBuf]) -> Check {
        let user = self.identity.user;
        for node in nodes.iter().filter(|node| !self.open_devices.contains(*node)) {
            let Ok(file) = self.root.locate(node) else { continue };
            let Ok(metadata) = file.metadata() else { continue };
            if self.identity.may(&file, Need::ReadAndWrite) {
                continue;
            }
            let (mode, group, node) = (metadata.mode() & 0o777, metadata.gid(), node.display());
            let fix = match group {
                _ if mode & 0o060 != 0o060 => Fix::advice(format!("on the GPU's machine: sudo chmod g+rw {node}")),
                OVERFLOW_ID => Fix::KeepHostGroups,
                _ => Fix::AddGroup(group),
            };
            let detail = format!("user {user} may not open {node}, which has mode {mode:o} and group {group}");
            return Check::fail("gpu-access", detail, fix);
        }
        Check::ok("gpu-access", format!("user {user} may open the GPU"))
    }
}
