//! An installed gdb as a payload, with what it loads that no loader can list: Python, character sets and data.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Installation, Manifest, Payload};
use crate::gpu::Viewpoint;
use crate::protocol::Vendor;
use crate::{Context, Problem, Result};

/// Parts of Python's library that no debugger script uses, and that are large or link large libraries.
const UNUSED_PYTHON: &[&str] = &[
    "_dbm",
    "_gdbm",
    "_sqlite3",
    "_ssl",
    "_test",
    "_tkinter",
    "config-",
    "distutils",
    "ensurepip",
    "idlelib",
    "lib2to3",
    "nis.",
    "pydoc_data",
    "site-packages",
    "sitecustomize",
    "test",
    "tkinter",
    "turtle",
    "venv",
];
/// gdb runs `iconv` as it starts, and would otherwise run the target's. The others are what people pipe into.
const TOOLS: &[&str] = &["iconv", "cat", "grep", "head", "tail"];
const CHARACTER_SETS: &[&str] = &["gconv-modules", "ISO8859-1.so", "UNICODE.so", "UTF-16.so", "UTF-32.so"];

pub struct DebuggerPayload {
    vendor: Option<Vendor>,
    installation: Installation,
}

impl DebuggerPayload {
    /// The gdb on this machine's PATH.
    pub fn find() -> Option<Self> {
        let (debugger, server) = (which::which("gdb").ok()?, which::which("gdbserver").ok());
        Some(Self { vendor: None, installation: Installation { debugger, server, private_prefix: None } })
    }

    /// A vendor's debugger, or with `None` plain gdb.
    pub fn find_for(vendor: Option<Vendor>) -> Option<Self> {
        let Some(maker) = vendor else { return Self::find() };
        Some(Self { vendor, installation: Installation::find(maker, &Viewpoint::own().ok()?)? })
    }

    pub fn find_any() -> Option<Self> {
        [None, Some(Vendor::Intel), Some(Vendor::Nvidia)].into_iter().find_map(Self::find_for)
    }

    pub fn path(&self) -> &Path {
        &self.installation.debugger
    }

    pub fn installation(&self) -> &Installation {
        &self.installation
    }

    /// Its data directory and, if it has Python, that of Python's library.
    fn folders(&self) -> Result<(PathBuf, Option<PathBuf>)> {
        let python = "python import os; print(os.path.dirname(os.__file__))";
        let mut command = Command::new(self.path());
        command.args(["-nx", "-batch", "-ex", "show data-directory", "-ex", python]).env("LC_ALL", "C");
        // cuda-gdb leaves a folder behind.
        let scratch = (self.vendor == Some(Vendor::Nvidia)).then(tempfile::tempdir).transpose();
        let scratch = scratch.context("cannot make a temporary folder")?;
        command
            .envs(self.installation.environment())
            .envs(scratch.iter().map(|scratch| ("TMPDIR", scratch.path())))
            .env("INTELGT_AUTO_ATTACH_DISABLE", "1");
        let output = command.output().with_context(|| format!("cannot run {}", self.path().display()))?;
        let answer = String::from_utf8_lossy(&output.stdout);
        let mut lines = answer.lines();
        let data = lines.next().and_then(|line| line.split('"').nth(1)).ok_or_else(|| {
            let complaint = String::from_utf8_lossy(&output.stderr);
            Problem::new(format!("{} does not start: {}", self.path().display(), complaint.trim()))
                .hint("install gdb again, or name an image that has one with `--toolkit`")
        })?;
        Ok((data.into(), lines.next().map(PathBuf::from)))
    }
}

impl Payload for DebuggerPayload {
    fn name(&self) -> &str {
        self.vendor.map_or("gdb", Vendor::debugger)
    }

    fn fingerprint(&self) -> Result<String> {
        // The layout is part of the content, and may change with any build of ours.
        let ours = super::AgentPayload::new()?;
        let programs = [self.path(), ours.executable()].into_iter().chain(self.installation.server.as_deref());
        super::fingerprint(&programs.collect::<Vec<_>>())
    }

    fn manifest(&self) -> Result<Manifest> {
        let mut manifest = Manifest::default();
        manifest.library_path = self.installation.private_prefix.as_ref().map(|prefix| prefix.join("lib"));
        manifest.add_program("gdb", self.path())?;
        if let Some(server) = &self.installation.server {
            manifest.add_program(
                if self.vendor == Some(Vendor::Intel) { super::INTEL_SERVER } else { "gdbserver" },
                server,
            )?;
            // The server has to load the Level Zero of the program that it serves.
            manifest.leave_out("lib/libze");
        }
        // cuda-gdb steps through a kernel by having these disassemble it.
        for name in ["cuobjdump", "nvdisasm"].into_iter().filter(|_| self.vendor == Some(Vendor::Nvidia)) {
            let beside = Some(self.path().with_file_name(name)).filter(|tool| tool.exists());
            if let Some(tool) = beside.or_else(|| which::which(name).ok()) {
                manifest.add_program(name, &tool)?;
            }
        }
        if let Some(vendor) = self.vendor {
            manifest.add_embedded(marker(vendor), b"");
        }
        manifest.add_program("sh", Path::new("/bin/sh"))?;
        for tool in TOOLS {
            // A session works without any of them, so one that is missing or is a script is left out.
            let _ = which::which(tool).map(|path| manifest.add_program(tool, &path));
        }
        let (data, python) = self.folders()?;
        // Scripts for this machine's libraries do not fit the target's.
        manifest.add_folder("share/gdb", &data, |name| name != "auto-load");
        if let Some(library) = python {
            add_python(&mut manifest, &library)?;
        }
        if let Some(libc) = manifest.source_of("lib/libc.so.6") {
            let sets = libc.with_file_name("gconv");
            manifest.add_folder("lib/gconv", &sets, |name| CHARACTER_SETS.contains(&name));
        }
        manifest.add_folder("locale/C.utf8", Path::new("/usr/lib/locale/C.utf8"), |_| true);
        manifest.add_folder("share/source-highlight", Path::new("/usr/share/source-highlight"), |_| true);
        manifest.add_folder("share/printers/libstdcxx", Path::new("/usr/share/gcc/python/libstdcxx"), |_| true);
        // Unicode's tables are a third of the toolkit. The highlighter's regex library links them, and gdb reads none.
        manifest.hollow_out("lib/libicudata.");
        Ok(manifest)
    }
}

/// The empty file that says whose debugger a toolkit's `gdb` is.
pub(super) fn marker(vendor: Vendor) -> String {
    format!("share/{}", vendor.debugger())
}

fn add_python(manifest: &mut Manifest, library: &Path) -> Result<()> {
    let is_used = |name: &str| !UNUSED_PYTHON.iter().any(|unused| name.starts_with(unused)) && !name.contains(".opt-");
    // Python looks under `lib` or `lib64`, as it was built to.
    let below_home = library.ancestors().nth(2).and_then(|home| library.strip_prefix(home).ok()).unwrap_or(library);
    manifest.add_folder(Path::new("python").join(below_home), library, is_used);
    for module in library.join("lib-dynload").read_dir().into_iter().flatten().flatten() {
        if is_used(&module.file_name().to_string_lossy()) {
            manifest.add_libraries_of(&module.path())?;
        }
    }
    Ok(())
}

/// The variables that make a debugger in the folder `toolkit` find its parts.
pub fn environment(toolkit: &str) -> Vec<(&'static str, String)> {
    let places = [
        ("PYTHONHOME", "python"),
        ("INTEL_PYTHONHOME", "python"),
        ("GCONV_PATH", "lib/gconv"),
        ("LOCPATH", "locale"),
        ("SOURCE_HIGHLIGHT_DATADIR", "share/source-highlight"),
        ("SHELL", "bin/sh"),
    ];
    places.into_iter().map(|(name, place)| (name, format!("{toolkit}/{place}"))).collect()
}
