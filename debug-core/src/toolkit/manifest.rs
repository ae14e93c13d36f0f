//! A list of files and where each goes in a payload, which can be written as a tar or laid out as links.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tar::{Builder, EntryType, Header};
use walkdir::WalkDir;

use crate::elf::Summary;
use crate::root::Root;
use crate::{Context, Problem, Result};

const LAUNCHER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/launch"));

enum Content {
    File(PathBuf),
    /// A file with this range of it zeroed.
    Hollow(PathBuf, Range<u64>),
    Embedded(&'static [u8]),
}

#[derive(Default)]
pub struct Manifest {
    files: BTreeMap<PathBuf, Content>,
    /// Where the libraries of the programs that are added are looked for first.
    pub(super) library_path: Option<PathBuf>,
}

impl Manifest {
    /// Adds `file` if it exists.
    pub fn add_file(&mut self, place: impl Into<PathBuf>, file: &Path) {
        if file.is_file() {
            self.files.entry(place.into()).or_insert_with(|| Content::File(file.to_owned()));
        }
    }

    pub fn add_embedded(&mut self, place: impl Into<PathBuf>, executable: &'static [u8]) {
        self.files.insert(place.into(), Content::Embedded(executable));
    }

    /// Adds what `folder` holds, if it exists, leaving out the files and folders whose names `keep` refuses.
    pub fn add_folder(&mut self, place: impl AsRef<Path>, folder: &Path, keep: impl Fn(&str) -> bool) {
        let walk = WalkDir::new(folder).min_depth(1).follow_links(true).into_iter();
        for entry in walk.filter_entry(|entry| keep(&entry.file_name().to_string_lossy())).flatten() {
            let below = entry.path().strip_prefix(folder).expect("the walk stays below its start");
            self.add_file(place.as_ref().join(below), entry.path());
        }
    }

    /// Adds a program as `bin/NAME`, with its loader and libraries.
    pub fn add_program(&mut self, name: &str, program: &Path) -> Result<()> {
        let file = File::open(program).with_context(|| format!("cannot read {}", program.display()))?;
        let Some(summary) = Summary::read(file) else {
            return Err(Problem::new(format!("{} is not a 64-bit executable", program.display()))
                .hint("if it is a wrapper script, put the real program first on the PATH"));
        };
        let Some(loader) = summary.interpreter else {
            self.add_file(format!("bin/{name}"), program);
            return Ok(());
        };
        self.add_embedded(format!("bin/{name}"), LAUNCHER);
        self.add_file(format!("libexec/{name}"), program);
        self.add_file("lib/ld.so", Path::new(&loader));
        // Libraries next to the program are found from its real place.
        self.add_libraries_of(&program.canonicalize().with_context(|| format!("cannot read {}", program.display()))?)
    }

    /// Adds the libraries that `module` links, as the loader of the first program finds them.
    pub fn add_libraries_of(&mut self, module: &Path) -> Result<()> {
        let Some(loader) = self.source_of("lib/ld.so") else { return Ok(()) };
        let first = self.library_path.iter().map(|folder| ("LD_LIBRARY_PATH", folder));
        let listing = Command::new(loader).arg("--list").arg(module).envs(first).output();
        let listing = listing.with_context(|| format!("cannot list the libraries of {}", module.display()))?;
        for (name, path) in String::from_utf8_lossy(&listing.stdout).lines().filter_map(listed_library) {
            self.add_file(format!("lib/{name}"), Path::new(path));
        }
        Ok(())
    }

    /// Takes out again the files whose place starts so.
    pub fn leave_out(&mut self, prefix: &str) {
        self.files.retain(|place, _| !place.to_string_lossy().starts_with(prefix));
    }

    /// Zeroes the constants of the libraries whose place starts so. They still load, and compress to nothing.
    pub fn hollow_out(&mut self, prefix: &str) {
        for (_, content) in self.files.iter_mut().filter(|(place, _)| place.to_string_lossy().starts_with(prefix)) {
            if let Content::File(path) = content
                && let Some(constants) = File::open(&path).ok().and_then(crate::elf::constants)
            {
                *content = Content::Hollow(path.clone(), constants);
            }
        }
    }

    /// The file of this machine that goes to `place`.
    pub fn source_of(&self, place: impl AsRef<Path>) -> Option<&Path> {
        match self.files.get(place.as_ref())? {
            Content::File(file) | Content::Hollow(file, _) => Some(file),
            Content::Embedded(_) => None,
        }
    }

    /// About the size of the tar.
    pub fn bytes(&self) -> u64 {
        let size = |content: &Content| match content {
            Content::File(file) | Content::Hollow(file, _) => file.metadata().map_or(0, |file| file.len()),
            Content::Embedded(bytes) => bytes.len() as u64,
        };
        self.files.values().map(|content| size(content).next_multiple_of(512) + 512).sum()
    }

    /// Writes the files below the relative path `folder`, readable by all. The same files give the same bytes.
    pub fn write_tar(&self, folder: &Path, archive: &mut Builder<impl Write>) -> io::Result<()> {
        let header = |kind, mode, size, modified| {
            let mut header = Header::new_gnu();
            header.set_entry_type(kind);
            header.set_mode(mode);
            header.set_size(size);
            header.set_mtime(modified);
            header.set_uid(0);
            header.set_gid(0);
            header
        };
        let mut folders = std::collections::HashSet::from([PathBuf::new()]);
        for (place, content) in &self.files {
            let place = folder.join(place);
            let new: Vec<_> = place.ancestors().skip(1).take_while(|&above| folders.insert(above.into())).collect();
            for above in new.into_iter().rev() {
                archive.append_data(&mut header(EntryType::Directory, 0o755, 0, 0), above, io::empty())?;
            }
            match content {
                Content::Embedded(bytes) => {
                    archive.append_data(
                        &mut header(EntryType::Regular, 0o755, bytes.len() as u64, 0),
                        place,
                        *bytes,
                    )?;
                }
                Content::Hollow(path, zeroed) => {
                    let mut bytes = fs::read(path)?;
                    bytes.get_mut(zeroed.start as usize..zeroed.end as usize).unwrap_or_default().fill(0);
                    archive.append_data(
                        &mut header(EntryType::Regular, 0o644, bytes.len() as u64, 0),
                        place,
                        &*bytes,
                    )?;
                }
                Content::File(path) => {
                    let file = File::open(path)?;
                    let metadata = file.metadata()?;
                    let mode = if metadata.mode() & 0o100 == 0 { 0o644 } else { 0o755 };
                    // Python discards a compiled module whose source has another time than it remembers.
                    let modified = metadata.mtime().try_into().unwrap_or_default();
                    archive.append_data(
                        &mut header(EntryType::Regular, mode, metadata.len(), modified),
                        place,
                        file,
                    )?;
                }
            }
        }
        Ok(())
    }

    /// Lays the payload out in the new folder `folder`, as links that also hold when seen from another root.
    pub fn link_into(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir(folder)?;
        let (folder, root) = (folder.canonicalize()?, Root::new(folder)?);
        for (place, content) in &self.files {
            match content {
                Content::Embedded(bytes) => root.create(place, 0o755)?.write_all(bytes)?,
                Content::File(file) | Content::Hollow(file, _) => {
                    let up: PathBuf = folder.join(place).ancestors().skip(2).map(|_| "..").collect();
                    root.link(place, &up.join(file.canonicalize()?.strip_prefix("/").map_err(io::Error::other)?))?;
                }
            }
        }
        Ok(())
    }
}

/// The name and the path in a line of the loader's list. It loads a name with a slash by that path, not from `lib/`.
fn listed_library(line: &str) -> Option<(&str, &str)> {
    let (name, found) = line.trim().split_once(" => ").filter(|(name, _)| !name.contains('/'))?;
    Some((name, found.rsplit_once(" (")?.0))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_library_is_listed_whatever_its_folder_is_called(name in "lib[a-z+.0-9]{1,9}", path in "/( => | \\(|[a-é/]){0,9}") {
            let line = format!("\t{name} => {path} (0x00007f00)");
            prop_assert_eq!(listed_library(&line), Some((&*name, &*path)));
            for line in [format!("\t{name} => not found"), format!("\t{name} (0x7f00)"), format!("/{line}")] {
                prop_assert_eq!(listed_library(&line), None);
            }
        }
    }

    #[test]
    fn a_hollow_library_loses_its_constants_and_nothing_else() {
        let mut manifest = shell();
        manifest.hollow_out("lib/libc.");
        let (folder, mut archive) = (tempfile::tempdir().unwrap(), Builder::new(Vec::new()));
        manifest.write_tar(Path::new(""), &mut archive).unwrap();
        tar::Archive::new(&archive.into_inner().unwrap()[..]).unpack(&folder).unwrap();
        let source = manifest.source_of("lib/libc.so.6").unwrap();
        let (mut expected, zeroed) =
            (fs::read(source).unwrap(), crate::elf::constants(File::open(source).unwrap()).unwrap());
        expected[zeroed.start as usize..zeroed.end as usize].fill(0);
        assert!(
            expected != fs::read(source).unwrap() && expected == fs::read(folder.path().join("lib/libc.so.6")).unwrap()
        );
    }

    fn shell() -> Manifest {
        let mut manifest = Manifest::default();
        manifest.add_program("sh", Path::new("/bin/sh")).unwrap();
        manifest
    }

    /// The paths of the files that the shell in `folder` has mapped.
    fn mapped_by_shell(folder: &Path) -> Vec<String> {
        let script = "while read -r _ _ _ _ _ path; do echo $path; done </proc/$$/maps";
        let output = Command::new(folder.join("bin/sh")).args(["-c", script]).output().unwrap();
        String::from_utf8(output.stdout).unwrap().lines().filter(|path| path.starts_with('/')).map(Into::into).collect()
    }

    #[test]
    fn an_unpacked_program_loads_nothing_from_outside() {
        let folder = tempfile::tempdir().unwrap();
        let mut archive = Builder::new(Vec::new());
        shell().write_tar(Path::new("deep/kit"), &mut archive).unwrap();
        tar::Archive::new(&archive.into_inner().unwrap()[..]).unpack(&folder).unwrap();
        let mapped = mapped_by_shell(&folder.path().join("deep/kit"));
        assert!(mapped.iter().any(|path| path.ends_with("kit/lib/libc.so.6")), "{mapped:?}");
        assert!(mapped.iter().all(|path| Path::new(path).starts_with(&folder)), "{mapped:?}");
    }

    #[test]
    fn a_program_laid_out_as_links_runs() {
        let folder = tempfile::tempdir().unwrap();
        shell().link_into(&folder.path().join("kit")).unwrap();
        assert!(mapped_by_shell(&folder.path().join("kit")).iter().any(|path| path.contains("libc")));
    }
}
