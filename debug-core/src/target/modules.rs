//! The program and the libraries that a process has mapped, and whether the files on disk are still those.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use procfs::process::{MMPermissions, MMapPath, MemoryMaps};

use super::parse_proc;
use crate::elf::{BuildId, Summary};
use crate::root::Root;

#[derive(Debug)]
pub struct Module {
    /// In the process's own root, with symlinks resolved.
    pub path: PathBuf,
    /// The id of what is mapped, read from memory.
    pub build_id: Option<BuildId>,
    /// The file at `path`, unless it is gone or has been replaced by another build.
    pub file: Option<Summary>,
}

impl Module {
    pub fn name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// Whether the target holds its debug information, inside the file or under its build id.
    pub fn has_debug_info(&self, root: &Root) -> bool {
        self.file.as_ref().is_some_and(|file| file.has_debug_info)
            || self.build_id.as_ref().is_some_and(|id| root.exists(format!("/usr/lib/debug/{}", id.debug_path())))
    }
}

/// Every ELF file with code in the process, in address order.
pub fn modules(pid: i32, root: &Root) -> io::Result<Vec<Module>> {
    let maps: MemoryMaps = parse_proc(format!("/proc/{pid}/maps"))?;
    let memory = File::open(format!("/proc/{pid}/mem"))?;
    let with_code = maps.iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE));
    let mut unseen: HashSet<&MMapPath> = with_code.map(|map| &map.pathname).collect();
    let mut modules = Vec::new();
    for map in maps.iter().filter(|map| map.offset == 0 && unseen.remove(&map.pathname)) {
        let MMapPath::Path(path) = &map.pathname else { continue };
        let mut first_page = [0; 4096];
        // Reading a device's mapping could have effects.
        if (path.starts_with("/dev") && !path.starts_with("/dev/shm"))
            || memory.read_exact_at(&mut first_page, map.address.0).is_err()
            || !first_page.starts_with(b"\x7fELF")
        {
            continue;
        }
        let shown = path.to_string_lossy();
        let deleted = shown.strip_suffix(" (deleted)");
        let path = PathBuf::from(deleted.unwrap_or(&shown));
        let build_id = BuildId::in_segments(&first_page);
        // 32-bit files have no summary, but are there all the same.
        let on_disk = root.open(&path).ok().map(|file| Summary::read(file).unwrap_or_default());
        let file = on_disk.filter(|file| match &build_id {
            Some(mapped) => file.build_id.as_ref() == Some(mapped),
            None => deleted.is_none(),
        });
        modules.push(Module { path, build_id, file });
    }
    Ok(modules)
}
