//! Finds the user's copy of a source file from the path that it had when it was compiled, perhaps on another machine.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use debug_core::source::{is_foreign, is_source};
use walkdir::WalkDir;

use crate::report;

pub struct Sources {
    folders: Vec<PathBuf>,
    by_name: OnceLock<HashMap<OsString, Vec<PathBuf>>>,
}

impl Sources {
    /// With no folders, the sources are what git tracks in the current work tree.
    pub fn new(folders: Vec<PathBuf>) -> Self {
        Self { folders, by_name: OnceLock::new() }
    }

    /// The file whose path ends most like `compiled`.
    pub fn find(&self, compiled: &str) -> Option<PathBuf> {
        let compiled = Path::new(compiled);
        match closest(compiled, self.namesakes(compiled))[..] {
            [] => None,
            [only] => Some(only.to_owned()),
            ref several => {
                let names: Vec<_> = several.iter().take(4).map(|path| path.display().to_string()).collect();
                let (compiled, names) = (compiled.display(), names.join(" or "));
                report::note(&format!("{compiled} could be {names}; name its folder with `--source`"));
                None
            }
        }
    }

    /// The user's files that have the same name as `file`.
    pub fn namesakes(&self, file: &Path) -> &[PathBuf] {
        let name = file.file_name().filter(|_| is_source(file));
        name.and_then(|name| self.index().get(name)).map_or(&[], Vec::as_slice)
    }

    /// The part of one of the user's files that is below its source folder.
    pub fn relative<'a>(&self, file: &'a Path) -> Option<&'a Path> {
        let folders = if self.folders.is_empty() { Vec::from_iter(work_tree()) } else { self.folders.clone() };
        folders.iter().find_map(|folder| file.strip_prefix(folder).ok())
    }

    fn index(&self) -> &HashMap<OsString, Vec<PathBuf>> {
        self.by_name.get_or_init(|| {
            let listings = match &self.folders[..] {
                [] => tracked_by_git().into_iter().collect(),
                folders => folders.iter().map(|folder| (folder.clone(), below(folder))).collect::<Vec<_>>(),
            };
            let mut by_name: HashMap<OsString, Vec<PathBuf>> = HashMap::new();
            for (folder, files) in listings {
                // A link must not lead out of the folder, or to something that is not a source.
                let stays = |file: &PathBuf| {
                    !file.is_symlink()
                        || file.canonicalize().is_ok_and(|real| real.starts_with(&folder) && is_source(&real))
                };
                for file in files.into_iter().filter(|file| is_source(file) && stays(file)) {
                    let namesakes = by_name.entry(file.file_name().unwrap_or_default().into()).or_default();
                    namesakes.extend((!namesakes.contains(&file)).then_some(file));
                }
            }
            by_name
        })
    }
}

fn below(folder: &Path) -> Vec<PathBuf> {
    let walk = WalkDir::new(folder).into_iter().filter_entry(|entry| entry.file_name() != ".git");
    walk.flatten().filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path).collect()
}

fn git(folder: &Path, arguments: &[&str]) -> Option<Vec<u8>> {
    let output = Command::new("git").current_dir(folder).args(arguments).output().ok()?;
    output.status.success().then_some(output.stdout)
}

fn work_tree() -> Option<PathBuf> {
    Some(OsStr::from_bytes(git(Path::new("."), &["rev-parse", "--show-toplevel"])?.strip_suffix(b"\n")?).into())
}

fn tracked_by_git() -> Option<(PathBuf, Vec<PathBuf>)> {
    let top = work_tree()?;
    let names = git(&top, &["ls-files", "-z", "--recurse-submodules"])?;
    let files = names.split(|&byte| byte == 0).map(|name| top.join(OsStr::from_bytes(name))).collect();
    Some((top, files))
}

/// The names in a path, with each `..` applied.
fn names(path: &Path) -> Vec<&OsStr> {
    path.components().fold(Vec::new(), |mut names, part| {
        match part {
            Component::Normal(name) => names.push(name),
            Component::ParentDir => drop(names.pop()),
            _ => {}
        }
        names
    })
}

/// Those of `namesakes` whose paths end most like `compiled`.
pub fn closest<'a>(compiled: &Path, namesakes: &'a [PathBuf]) -> Vec<&'a Path> {
    let wanted = names(compiled);
    let shared = |file: &Path| names(file).iter().rev().zip(wanted.iter().rev()).take_while(|(a, b)| a == b).count();
    // The C library has a `read.c` too.
    let least = if is_foreign(compiled) { wanted.len().min(2) } else { 1 };
    let best = namesakes.iter().map(|file| shared(file)).max().unwrap_or_default().max(least);
    let mut closest: Vec<&Path> = namesakes.iter().map(PathBuf::as_path).filter(|file| shared(file) == best).collect();
    // `/build/main.c` is `main.c` at the top, rather than `tests/main.c`.
    if let Some(top) = closest.iter().copied().min_by_key(|file| file.components().count())
        && let Some(root) = top.ancestors().nth(best)
        && closest.iter().all(|file| file.starts_with(root))
    {
        closest = vec![top];
    }
    closest
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(compiled: &str, namesakes: &[&str]) -> Vec<String> {
        let namesakes: Vec<PathBuf> = namesakes.iter().map(Into::into).collect();
        closest(Path::new(compiled), &namesakes).iter().map(|path| path.display().to_string()).collect()
    }

    #[test]
    fn the_longest_shared_ending_wins() {
        let tree = ["/home/p/net/util.c", "/home/p/disk/util.c"];
        assert_eq!(found("/build/out/../disk/util.c", &tree), ["/home/p/disk/util.c"]);
        assert_eq!(found("/build/util.c", &tree), tree);
        assert_eq!(found("/build/util.c", &["/home/p/tests/util.c", "/home/p/util.c"]), ["/home/p/util.c"]);
    }

    #[test]
    fn a_system_file_is_not_mistaken_for_a_namesake() {
        assert!(found("./io/../sysdeps/unix/sysv/linux/read.c", &["/home/p/read.c"]).is_empty());
        assert!(found("/usr/include/error.h", &["/home/p/error.h"]).is_empty());
        assert_eq!(found("./read.c", &["/home/p/read.c"]), ["/home/p/read.c"]);
    }

    #[test]
    fn only_sources_inside_the_folder_are_served() {
        let (inside, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        for file in [inside.path().join("main.c"), inside.path().join("id.pem"), outside.path().join("far.c")] {
            std::fs::write(file, "").unwrap();
        }
        std::os::unix::fs::symlink(outside.path().join("far.c"), inside.path().join("out.c")).unwrap();
        std::os::unix::fs::symlink("id.pem", inside.path().join("key.c")).unwrap();
        let sources = Sources::new(vec![inside.path().into()]);
        assert_eq!(sources.find("/build/main.c"), Some(inside.path().join("main.c")));
        for refused in ["id.pem", "out.c", "key.c", outside.path().join("far.c").to_str().unwrap()] {
            assert_eq!(sources.find(refused), None, "{refused}");
        }
    }
}
