//! The program and the libraries that a process has mapped, and whether the files on disk are still those.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::Mapping;
use crate::elf::{BuildId, Summary};
use crate::root::Root;

/// Where distributions keep their libraries.
pub const LIBRARY_FOLDERS: [&str; 6] =
    ["/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/lib64", "/usr/lib", "/usr/local/lib"];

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
    let mappings = Mapping::all_of(pid)?;
    let memory = File::open(format!("/proc/{pid}/mem"))?;
    let is_file = |mapping: &&Mapping| mapping.path.starts_with('/') && !mapping.is_device();
    let with_code = mappings.iter().filter(is_file).filter(|mapping| mapping.is_code());
    let mut unseen: HashSet<_> = with_code.map(|mapping| (&mapping.path, mapping.is_deleted)).collect();
    let mut modules = Vec::new();
    for mapping in mappings.iter().filter(|it| it.offset == 0 && unseen.remove(&(&it.path, it.is_deleted))) {
        let mut first_page = [0; 4096];
        if memory.read_exact_at(&mut first_page, mapping.addresses.start).is_err()
            || !first_page.starts_with(b"\x7fELF")
        {
            continue;
        }
        let path = PathBuf::from(&mapping.path);
        let build_id = BuildId::in_segments(&first_page);
        // 32-bit files have no summary, but are there all the same.
        let on_disk = root.open(&path).ok().map(|file| Summary::read(file).unwrap_or_default());
        let file = on_disk.filter(|file| match &build_id {
            Some(mapped) => file.build_id.as_ref() == Some(mapped),
            None => !mapping.is_deleted,
        });
        modules.push(Module { path, build_id, file });
    }
    Ok(modules)
}
