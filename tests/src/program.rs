//! Compiles a fixture, once for each content and set of flags.
//!
//! The debug information names `/build` in place of the repository. So a program is the same in every checkout, and
//! gdbside always has to find the sources of a program that was built elsewhere.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::Running;
use crate::cache::{self, Key};

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests are in the repository")
}

#[derive(Clone)]
pub struct Program {
    source: PathBuf,
    name: String,
    compiler: Vec<String>,
    flags: Vec<String>,
}

impl Program {
    /// A C or C++ file under `tests/fixtures`, built with `-O0 -g -pthread` and named after it.
    pub fn fixture(file: &str) -> Self {
        Self::new(Path::new("tests/fixtures").join(file))
    }

    /// As [`Self::fixture`], for a path from the repository's root.
    pub fn new(source: impl Into<PathBuf>) -> Self {
        let source = source.into();
        let name = source.file_stem().expect("a file").to_string_lossy().into_owned();
        let compiler = if source.extension().is_some_and(|extension| extension == "c") { "gcc" } else { "g++" };
        Self { source, name, compiler: vec![compiler.into()], flags: vec![] }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Any command that takes gcc's options.
    pub fn compiler(self, command: &[&str]) -> Self {
        Self { compiler: command.iter().map(|&word| word.into()).collect(), ..self }
    }

    /// These come last, so they can override `-O0` and name libraries.
    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|&flag| flag.into()));
        self
    }

    pub fn shared_library(self, name: &str) -> Self {
        self.named(name).flags(&["-shared", "-fPIC"])
    }

    /// Needs `program("musl-gcc")`.
    pub fn for_musl(self) -> Self {
        self.compiler(&["musl-gcc"])
    }

    /// Links a C program so that it runs on glibc 2.17 and later. Needs `conda("glibc-2.17")`.
    pub fn for_old_glibc(self) -> Self {
        let sysroot = old_glibc_sysroot().display().to_string();
        self.flags(&[
            &format!("--sysroot={sysroot}"),
            &format!("-B{sysroot}/usr/lib64"),
            &format!("-L{sysroot}/usr/lib64"),
        ])
    }

    /// Uses Intel's `icx` or `icpx`. Needs `conda("oneapi")`.
    pub fn with_intel(self, compiler: &str) -> Self {
        let environment = cache::environment("oneapi").display().to_string();
        self.compiler(&["micromamba", "run", "--prefix", &environment, compiler])
    }

    /// Returns the path of the result, which other tests share: copy it before changing it.
    #[track_caller]
    pub fn build(&self) -> PathBuf {
        let source = repository().join(&self.source);
        let recipe = format!("{:?}", (&self.source, &self.name, &self.compiler, &self.flags));
        let key = headers_beside(&source).iter().fold(Key::default().with(recipe), |key, path| key.with_file(path));
        cache::entry(&self.name, key.with_file(&source), |output| {
            let mut command = Command::new(&self.compiler[0]);
            command.current_dir(repository()).env_remove("PWD").args(&self.compiler[1..]);
            command.args(["-O0", "-g", "-pthread"]).arg(format!("-ffile-prefix-map={}=/build", repository().display()));
            command.arg(&self.source).arg("-o").arg(output).args(&self.flags);
            Running::spawn(&mut command).finish_within(Duration::from_secs(600)).succeeds();
        })
    }
}

pub(crate) fn old_glibc_sysroot() -> PathBuf {
    cache::environment("glibc-2.17").join("x86_64-conda-linux-gnu/sysroot")
}

fn headers_beside(source: &Path) -> Vec<PathBuf> {
    let folder = fs::read_dir(source.parent().expect("a folder")).expect("list the source's folder");
    let mut paths: Vec<PathBuf> = folder.map(|entry| entry.expect("list the source's folder").path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "h"));
    paths.sort();
    paths
}
