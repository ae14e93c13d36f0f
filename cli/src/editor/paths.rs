//! Translates between the files that the editor has open and the paths that the program was compiled with.
//!
//! No prefix has to be known. gdb takes any ending of a path for the whole, also in a library that is not loaded yet,
//! and the way back is the user's file that ends most like the compiled path.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use debug_core::source::is_source;

use crate::files::{Sources, closest};

pub struct Paths {
    sources: Sources,
    /// The files that the editor has named, as it spelled them. They count even where git does not track them.
    named: Vec<PathBuf>,
    found: HashMap<String, Option<PathBuf>>,
}

impl Paths {
    pub fn new(folders: Vec<PathBuf>) -> Self {
        Self { sources: Sources::new(folders), named: Vec::new(), found: HashMap::new() }
    }

    /// What gdb is told for one of the editor's files: the shortest ending that no other file of the user's has.
    pub fn for_gdb(&mut self, file: &Path) -> String {
        if !self.named.iter().any(|named| named == file) {
            self.named.push(file.into());
            self.found.clear();
        }
        let others: Vec<PathBuf> = self.namesakes(file).into_iter().filter(|other| other != file).collect();
        // `main.c` at the top has no ending that `tests/main.c` lacks: the folder above it was not compiled in.
        let rivals = others.iter().filter(|other| !file.parent().is_some_and(|folder| other.starts_with(folder)));
        let length = rivals.map(|other| shared_ending(file, other)).max().unwrap_or_default() + 1;
        let ending: PathBuf = file.iter().skip(file.iter().count().saturating_sub(length)).collect();
        ending.to_string_lossy().into()
    }

    /// The user's own file for a path that gdb reports.
    pub fn for_editor(&mut self, compiled: &str) -> Option<PathBuf> {
        if !self.found.contains_key(compiled) {
            self.found.insert(compiled.into(), self.find(Path::new(compiled)));
        }
        self.found[compiled].clone()
    }

    /// False if `compiled` is a namesake of `file` rather than the same.
    pub fn could_be(&self, compiled: &str, file: &Path) -> bool {
        closest(Path::new(compiled), &self.namesakes(file)).contains(&file)
    }

    fn find(&self, compiled: &Path) -> Option<PathBuf> {
        let namesakes = self.namesakes(compiled);
        let closest = closest(compiled, &namesakes);
        // Among equals, the one with a breakpoint in it is the one that the user means.
        let named = closest.iter().find(|file| self.named.iter().any(|named| named == *file));
        let chosen = named.or(closest.first().filter(|_| closest.len() == 1));
        chosen.map(|file| file.to_path_buf())
    }

    /// The editor may reach a file through a link, and its spelling is the one to keep.
    fn namesakes(&self, file: &Path) -> Vec<PathBuf> {
        let mut namesakes: Vec<PathBuf> =
            self.named.iter().filter(|named| named.file_name() == file.file_name()).cloned().collect();
        let mut seen: HashSet<PathBuf> = namesakes.iter().filter_map(|named| named.canonicalize().ok()).collect();
        let tracked = self.sources.namesakes(file);
        let others = if tracked.is_empty() { self.near_named_files(file) } else { tracked.into() };
        namesakes.extend(others.into_iter().filter(|other| other.canonicalize().is_ok_and(|real| seen.insert(real))));
        namesakes
    }

    /// Where git knows nothing, a project's other files are found in the folders above those that the editor named.
    fn near_named_files(&self, file: &Path) -> Vec<PathBuf> {
        let names: Vec<_> = file.iter().filter(|name| *name != "/" && is_source(file)).collect();
        let endings: Vec<PathBuf> = (0..names.len()).map(|skipped| names[skipped..].iter().collect()).collect();
        let project = std::env::current_dir().unwrap_or_default();
        let mut files = Vec::new();
        for (height, folder) in self.named.iter().flat_map(|named| named.ancestors().skip(1).enumerate()) {
            // Far above the project, a name alone proves nothing.
            let least = if height == 0 || folder.starts_with(&project) { 1 } else { 2 };
            files.extend(
                endings.iter().filter(|ending| ending.iter().count() >= least).map(|ending| folder.join(ending)),
            );
        }
        files
    }
}

fn shared_ending(one: &Path, other: &Path) -> usize {
    one.iter().rev().zip(other.iter().rev()).take_while(|(one, other)| one == other).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn project(files: &[&str]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for file in files.iter().map(|file| folder.path().join(file)) {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        folder
    }

    #[test]
    fn gdb_is_told_just_enough_to_tell_namesakes_apart() {
        let project = project(&["net/util.c", "disk/util.c", "main.c", "tests/main.c", "src/only.c"]);
        let mut paths = Paths::new(vec![project.path().into()]);
        let told = [("net/util.c", "net/util.c"), ("main.c", "main.c"), ("src/only.c", "only.c")];
        for (file, ending) in told.into_iter().chain([("tests/main.c", "tests/main.c")]) {
            assert_eq!(paths.for_gdb(&project.path().join(file)), ending);
            assert_eq!(paths.for_editor(&format!("/build/{file}")), Some(project.path().join(file)));
        }
    }

    #[test]
    fn untracked_files_are_found_from_one_that_the_editor_named() {
        let (project, empty) = (project(&["src/main.c", "include/shape.h", "src/read.c"]), project(&[]));
        let mut paths = Paths::new(vec![empty.path().into()]);
        assert_eq!(paths.for_editor("/build/include/shape.h"), None);
        paths.for_gdb(&project.path().join("src/main.c"));
        assert_eq!(paths.for_editor("/build/include/shape.h"), Some(project.path().join("include/shape.h")));
        assert_eq!(paths.for_editor("./io/../sysdeps/unix/read.c"), None);
    }
}
