//! Images made with `docker import`, so with no registry and no builder. Each is named by its content and made once.

mod bases;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tar::{EntryType, Header};

use crate::cache::{self, Key};
use crate::{Engine, run};

/// An image in an engine. Its constructors, in `bases.rs`, each begin an [`ImageRecipe`].
#[derive(Clone)]
pub struct Image {
    engine: Engine,
    name: String,
    mounts: Vec<String>,
}

impl Image {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// What stands for IMAGE in `docker run` and `gdbside run`: the mounts that it needs, then its name.
    pub fn run_arguments(&self) -> Vec<&str> {
        self.mounts.iter().flat_map(|mount| ["-v", mount]).chain([self.name()]).collect()
    }
}

#[derive(Clone, Default)]
pub struct ImageRecipe {
    /// A tar file in the cache, whose path so stands for its content.
    base: Option<PathBuf>,
    entries: BTreeMap<PathBuf, Entry>,
    changes: Vec<String>,
    mounts: Vec<String>,
}

#[derive(Clone)]
enum Entry {
    File(Vec<u8>),
    Symlink(PathBuf),
    SharedFolder,
    Absent,
}

impl ImageRecipe {
    /// Adds a file with mode 755.
    pub fn text(self, path: impl AsRef<Path>, contents: impl Into<Vec<u8>>) -> Self {
        self.entry(path, Entry::File(contents.into()))
    }

    /// Copies a file of the host.
    pub fn file(self, path: impl AsRef<Path>, source: impl AsRef<Path>) -> Self {
        let source = source.as_ref();
        self.text(path, fs::read(source).unwrap_or_else(|error| panic!("cannot read {}: {error}", source.display())))
    }

    /// Copies a file of the host into `/app`.
    pub fn app(self, source: impl AsRef<Path>) -> Self {
        self.file(Path::new("/app").join(source.as_ref().file_name().expect("a file")), source)
    }

    pub fn symlink(self, path: impl AsRef<Path>, destination: impl Into<PathBuf>) -> Self {
        self.entry(path, Entry::Symlink(destination.into()))
    }

    /// Adds an empty folder that every user may write.
    pub fn folder(self, path: impl AsRef<Path>) -> Self {
        self.entry(path, Entry::SharedFolder)
    }

    /// Leaves out a file that the base has.
    pub fn without(self, path: impl AsRef<Path>) -> Self {
        self.entry(path, Entry::Absent)
    }

    /// Applies a line of a Dockerfile: `ENV`, `USER`, `WORKDIR`, `ENTRYPOINT`, `CMD` and the like.
    pub fn change(mut self, instruction: impl Into<String>) -> Self {
        self.changes.push(instruction.into());
        self
    }

    /// Has containers mount a folder of the host, read-only and at the same path: for what is too large to import.
    pub fn mount(mut self, folder: impl AsRef<Path>) -> Self {
        self.mounts.push(format!("{0}:{0}:ro", folder.as_ref().display()));
        self
    }

    #[track_caller]
    pub fn build(&self) -> Image {
        self.build_on(&Engine::default())
    }

    #[track_caller]
    pub fn build_on(&self, engine: &Engine) -> Image {
        let key = self.key().finish();
        let name = format!("gdbside-test:{key}");
        let _lock = cache::lock(&key);
        if !run(&mut engine.command(&["image", "inspect", &name])).status.success() {
            let archive = tempfile::NamedTempFile::new().expect("create a temporary file");
            self.write(archive.as_file()).expect("write the image's archive");
            let mut import = engine.command(&["import"]);
            import.args(self.changes.iter().flat_map(|change| ["--change", change]));
            run(import.arg(archive.path()).arg(&name)).succeeds();
        }
        Image { engine: engine.clone(), name, mounts: self.mounts.clone() }
    }

    fn entry(mut self, path: impl AsRef<Path>, entry: Entry) -> Self {
        self.entries.insert(path.as_ref().strip_prefix("/").expect("an absolute path").into(), entry);
        self
    }

    fn key(&self) -> Key {
        let key = Key::default().with(format!("{:?}", (&self.base, &self.changes)));
        self.entries.iter().fold(key, |key, (path, entry)| match entry {
            Entry::File(contents) => key.with(format!("file {path:?}")).with(contents),
            Entry::Symlink(destination) => key.with(format!("link {path:?} {destination:?}")),
            Entry::SharedFolder => key.with(format!("folder {path:?}")),
            Entry::Absent => key.with(format!("absent {path:?}")),
        })
    }

    fn write(&self, file: &File) -> std::io::Result<()> {
        let mut archive = tar::Builder::new(file);
        if let Some(base) = &self.base {
            for entry in tar::Archive::new(File::open(base)?).entries()? {
                let entry = entry?;
                let (path, mut header) = (entry.path()?.into_owned(), entry.header().clone());
                if self.entries.contains_key(path.strip_prefix(".").unwrap_or(&path)) {
                    continue;
                }
                match entry.link_name()? {
                    Some(destination) => archive.append_link(&mut header, path, destination)?,
                    None => archive.append_data(&mut header, path, entry)?,
                }
            }
        }
        // An engine that remaps users would make up folders that the container's own cannot enter.
        let parents = self.entries.keys().filter(|_| self.base.is_none()).flat_map(|path| path.ancestors().skip(1));
        let is_implied = |folder: &&Path| {
            folder.file_name().is_some() && folder.ancestors().all(|path| !self.entries.contains_key(path))
        };
        for folder in parents.filter(is_implied).collect::<std::collections::BTreeSet<_>>() {
            archive.append_data(&mut header(EntryType::Directory, 0o755, 0), folder, &[][..])?;
        }
        for (path, entry) in &self.entries {
            match entry {
                Entry::File(contents) => {
                    archive.append_data(&mut header(EntryType::Regular, 0o755, contents.len()), path, &contents[..])?
                }
                Entry::Symlink(to) => archive.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, to)?,
                Entry::SharedFolder => {
                    archive.append_data(&mut header(EntryType::Directory, 0o1777, 0), path, &[][..])?
                }
                Entry::Absent => {}
            }
        }
        archive.finish()
    }
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    // A fixed day, later than any source: gdb warns of a source file that is newer than its program.
    header.set_mtime(u64::from(i32::MAX.cast_unsigned()));
    header
}
