//! The target's files that go into a bundle, each at the path where gdb will look for it under the sysroot.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::outbox::Outbox;
use super::pace::{ESSENTIAL_BYTES, Pace};
use super::{Catch, link_map};
use crate::Result;
use crate::bundle::{Entry, Kind, ModuleRecord, ProcessRecord, SYSROOT};
use crate::protocol::CatchEvent;
use crate::root::Root;
use crate::source::is_source;
use crate::stacks::Report;
use crate::symbols::{Binary, Image};
use crate::target::{self, Module, Process};

const SCRIPT_FOLDERS: [&str; 3] = ["", "/usr/lib/debug", "/usr/share/gdb/auto-load"];
/// Of a script or a source file.
const MAX_TEXT_BYTES: u64 = 4 << 20;
const MAX_TEXTS: usize = 500;

enum Content {
    File(File),
    DebugFile(Image),
    Link(PathBuf),
    Folder,
}

/// The first to claim a path keeps it.
#[derive(Default)]
pub struct Contents {
    files: BTreeMap<PathBuf, Content>,
    /// The root of each process.
    roots: BTreeMap<i32, Arc<Root>>,
    programs: HashSet<PathBuf>,
    texts: usize,
}

impl Contents {
    /// Opens the files that go with a process, of which `tid` is a live thread.
    pub fn survey(&mut self, catch: &Catch, process: &Process, tid: i32) -> io::Result<ProcessRecord> {
        let root = Arc::new(Root::of_process(tid)?);
        let link = |name| std::fs::read_link(format!("/proc/{tid}/{name}"));
        let executable = target::executable(tid)?.to_string_lossy().into_owned();
        let folder = link("cwd")?;
        let mut modules = Vec::new();
        for module in target::modules(tid, &root)? {
            let file = match &module.file {
                _ if module.path == Path::new(&executable) => File::open(format!("/proc/{tid}/exe")).ok(),
                Some(_) => root.open(&module.path).ok(),
                None => None,
            };
            if file.is_none() {
                // A process that has ended has lost its files too.
                link("exe")?;
                let path = module.path.display();
                catch
                    .client
                    .note(format!("{path} was deleted or replaced after it was loaded, so only its memory is kept"));
            }
            modules.push(ModuleRecord {
                path: module.path.to_string_lossy().into_owned(),
                build_id: module.build_id.as_ref().map(ToString::to_string),
                has_debug_info: file.is_some_and(|file| self.add_module(&root, &module, file)),
            });
        }
        for name in link_map::library_names(tid).into_iter().map(|name| folder.join(name)) {
            if let Some(real) = root.real_path(&name).ok().filter(|real| self.files.contains_key(real)) {
                self.add(&name, Content::Link(real));
            }
        }
        self.roots.insert(process.pid, root);
        self.programs.insert(executable.clone().into());
        let (name, arguments, folder) =
            (process.name.clone(), process.arguments.clone(), folder.to_string_lossy().into());
        Ok(ProcessRecord {
            pid: process.pid,
            name,
            arguments,
            core: String::new(),
            executable,
            folder,
            frame: None,
            partial: None,
            modules,
        })
    }

    /// The paths of the process's modules that are among the files.
    pub fn modules_of(&self, record: &ProcessRecord) -> HashSet<String> {
        let paths = record.modules.iter().map(|module| module.path.clone());
        paths.filter(|path| self.files.contains_key(Path::new(path))).collect()
    }

    /// Returns whether the target has its debug information.
    fn add_module(&mut self, root: &Arc<Root>, module: &Module, file: File) -> bool {
        let binary = Image::map(&file).map(|image| Binary::new(module.path.clone(), root.clone(), image));
        self.add(&module.path, Content::File(file));
        let (has_debug_info, separate) = binary.map(|binary| binary.debug_files_in_target()).unwrap_or_default();
        separate.into_iter().for_each(|(path, image)| self.add(&path, Content::DebugFile(image)));

        let (path, name) = (module.path.display(), module.name());
        self.add_file(root, Path::new(&format!("{path}.dwp")));
        let scripts = SCRIPT_FOLDERS
            .into_iter()
            .flat_map(|folder| ["py", "gdb"].map(|kind| format!("{folder}{path}-gdb.{kind}")));
        let has_script = scripts.filter(|script| self.add_text(root, Path::new(script))).count() > 0;
        if has_script && name.starts_with("libstdc++") {
            self.add_standard_printers(root);
        }
        if name == "libc.so.6" || name.starts_with("libc-2.") {
            self.add_file(root, &module.path.with_file_name("libthread_db.so.1"));
        }
        has_debug_info
    }

    /// libstdc++'s script only imports them.
    fn add_standard_printers(&mut self, root: &Root) {
        let shared = root.list("/usr/share").unwrap_or_default();
        for gcc in shared.iter().filter(|name| name.as_encoded_bytes().starts_with(b"gcc")) {
            for package in
                ["libstdcxx", "libstdcxx/v6"].map(|it| Path::new("/usr/share").join(gcc).join("python").join(it))
            {
                let modules = root.list(&package).unwrap_or_default().into_iter().map(|name| package.join(name));
                modules
                    .filter(|path| path.extension().is_some_and(|it| it == "py"))
                    .for_each(|path| _ = self.add_text(root, &path));
            }
        }
    }

    /// Adds the source files of the program's own frames, where the image has them.
    pub fn add_sources(&mut self, report: &Report) {
        for process in &report.processes {
            let Some(root) = self.roots.get(&process.pid).cloned() else { continue };
            let frames = process.threads.iter().flat_map(|thread| &thread.frames).filter(|frame| frame.is_own());
            let files: BTreeSet<&Path> = frames.filter_map(|frame| frame.file.as_deref()).map(Path::new).collect();
            files
                .into_iter()
                .filter(|file| file.is_absolute() && is_source(file))
                .for_each(|file| _ = self.add_text(&root, file));
        }
    }

    fn add_text(&mut self, root: &Root, path: &Path) -> bool {
        let fits = self.texts < MAX_TEXTS && root.metadata(path).is_ok_and(|file| file.len() <= MAX_TEXT_BYTES);
        self.texts += usize::from(fits && !self.files.contains_key(path));
        fits && self.add_file(root, path)
    }

    fn add_file(&mut self, root: &Root, path: &Path) -> bool {
        root.open(path).map(|file| self.add(path, Content::File(file))).is_ok()
    }

    /// The sysroot has no links to folders, so a `..` there undoes the name before it, which has to exist.
    fn add(&mut self, path: &Path, content: Content) {
        let mut plain = PathBuf::from("/");
        for part in path.components() {
            match part {
                Component::Normal(name) => plain.push(name),
                Component::ParentDir if plain.parent().is_some() => {
                    self.files.entry(plain.clone()).or_insert(Content::Folder);
                    plain.pop();
                }
                _ => {}
            }
        }
        self.files.entry(plain).or_insert(content);
    }

    /// Sends the programs and then the smallest files first. Forgets those for which it gets too late, and counts them.
    pub fn send(&mut self, outbox: &Outbox, pace: Pace) -> Result<(Vec<Entry>, u64)> {
        outbox.catch.tell(CatchEvent::Expect(self.files.values().map(Content::length).sum()));
        let mut order = Vec::from_iter(self.files.iter().map(|(path, content)| {
            let weight = if self.programs.contains(path) { 0 } else { content.length() };
            (matches!(content, Content::Link(_)), weight, path.clone())
        }));
        order.sort_unstable();
        let in_bundle = |path: &Path| format!("{SYSROOT}{}", path.display());
        let whole = |part| Kind::File(vec![part]);
        let (mut entries, mut total, mut missing) = (Vec::new(), 0, 0);
        for (is_link, weight, path) in order {
            total += weight;
            let (content, pace) = (&self.files[&path], pace.essential(total <= ESSENTIAL_BYTES));
            let kind = match content {
                Content::File(file) => {
                    // A file that is cut short meanwhile keeps the length that it had.
                    let read =
                        |at, buffer: &mut [u8]| file.read_exact_at(buffer, at).unwrap_or_else(|_| buffer.fill(0));
                    outbox.send(content.length(), pace, read)?.map(whole)
                }
                Content::DebugFile(image) => {
                    let read = |at, buffer: &mut [u8]| image.bytes().read_at(at as usize, buffer);
                    outbox.send(content.length(), pace, read)?.map(whole)
                }
                Content::Link(real) => self.files.contains_key(real).then(|| Kind::Link(in_bundle(real))),
                Content::Folder => Some(Kind::Folder),
            };
            match kind {
                Some(kind) => entries.push(Entry { path: in_bundle(&path), kind }),
                None => missing += u64::from(self.files.remove(&path).is_some() && !is_link),
            }
        }
        entries.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        Ok((entries, missing))
    }
}

impl Content {
    fn length(&self) -> u64 {
        match self {
            Self::File(file) => file.metadata().map_or(0, |file| file.len()),
            Self::DebugFile(image) => image.bytes().len() as u64,
            Self::Link(_) | Self::Folder => 0,
        }
    }
}
