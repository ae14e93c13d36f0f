//! The debug files under `--symbols`. They are matched by build id alone, so one of another build is never used.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use debug_core::elf::{BuildId, Summary};
use walkdir::WalkDir;

use crate::report;

pub struct Symbols {
    places: Vec<PathBuf>,
    by_id: OnceLock<HashMap<BuildId, PathBuf>>,
}

impl Symbols {
    pub fn new(places: Vec<PathBuf>) -> Self {
        Self { places, by_id: OnceLock::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub fn find(&self, id: &BuildId, module: Option<&str>) -> Option<PathBuf> {
        let found = self.index().get(id).cloned();
        if let (None, Some(module)) = (&found, module) {
            let name = Path::new(module).file_name();
            let mut namesakes =
                self.index().iter().filter(|(_, file)| file.file_name() == name || file.file_stem() == name);
            if let Some((other, file)) = namesakes.next() {
                let file = file.display();
                report::note(&format!("{file} is not used: its build id {other} does not match {id} of `{module}`"));
            }
        }
        found
    }

    fn index(&self) -> &HashMap<BuildId, PathBuf> {
        self.by_id.get_or_init(|| {
            let entries = self.places.iter().flat_map(|place| WalkDir::new(place).follow_links(true)).flatten();
            let files = entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
            let by_id: HashMap<_, _> = files.filter_map(|file| Some((debug_file_id(&file)?, file))).collect();
            if by_id.is_empty() && !self.is_empty() {
                report::note("`--symbols` holds no ELF file with debug information and a build id");
            }
            by_id
        })
    }
}

/// The build that `file` describes, if it is a debug file.
pub fn debug_file_id(file: &Path) -> Option<BuildId> {
    Summary::read(File::open(file).ok()?).filter(|summary| summary.has_debug_info)?.build_id
}
