//! The demo's program: built on this machine, and run in a container that needs no image from anywhere.

use std::collections::BTreeSet;
use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::UNIX_EPOCH;

use debug_core::toolkit::{Manifest, Payload};
use debug_core::{Context, Problem, Result};
use orchestrator::janitor::Temporary;
use orchestrator::{ContainerOptions, FILES_FOLDER, Progress};
use tempfile::TempDir;

use crate::report;

const NAME: &str = "array-transform";
const C: (&str, &str) = ("array-transform.c", include_str!("../demo/array-transform.c"));
const SYCL: (&str, &str) = ("array-transform.cpp", include_str!("../demo/array-transform.cpp"));

/// The SYCL runtime and its drivers load gigabytes by name, so the container sees them where they are installed.
const SYSTEM: &[&str] = &["/usr", "/lib", "/lib64", "/etc/OpenCL", "/etc/alternatives", "/etc/ld.so.cache"];

pub struct Example {
    folder: TempDir,
    _temporary: Temporary,
    pub options: ContainerOptions,
}

impl Example {
    /// In SYCL if Intel's compiler is on the PATH and works, and else in C.
    pub fn build() -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot make a folder to build the demo in")?;
        let _temporary = Temporary::at(folder.path());
        if let Ok(icpx) = which::which("icpx") {
            match compile(folder.path(), &icpx, SYCL, &["-fsycl"]) {
                Ok(()) => return Ok(Self { folder, _temporary, options: sycl_runtime(&icpx) }),
                Err(problem) => report::note(&format!("going on with the demo in C, since {problem}")),
            }
        }
        let compiler =
            ["cc", "gcc", "clang"].into_iter().find_map(|name| which::which(name).ok()).ok_or_else(|| {
                Problem::new("the demo needs a C compiler, and there is no `cc` on the PATH")
                    .hint("install one (`apt install gcc`), or debug an image of your own with `gdbside run`")
            })?;
        let libraries = format!("-Wl,--dynamic-linker={FILES_FOLDER}/lib/ld.so,-rpath,{FILES_FOLDER}/lib");
        compile(folder.path(), &compiler, C, &[&libraries])?;
        Ok(Self { folder, _temporary, options: ContainerOptions::default() })
    }

    /// Where its source is.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Its path in the container.
    pub fn program() -> String {
        format!("{FILES_FOLDER}/{NAME}")
    }
}

impl Payload for Example {
    fn name(&self) -> &str {
        "demo"
    }

    fn fingerprint(&self) -> Result<String> {
        let mut hasher = DefaultHasher::new();
        fs::read(self.folder().join(NAME)).context("cannot read the demo")?.hash(&mut hasher);
        Ok(hasher.finish().to_string())
    }

    fn manifest(&self) -> Result<Manifest> {
        let mut manifest = Manifest::default();
        // The shell is here for its loader and its C library.
        manifest.add_program("sh", Path::new("/bin/sh"))?;
        if let Some(libc) = manifest.source_of("lib/libc.so.6") {
            manifest.add_file("lib/libthread_db.so.1", &libc.with_file_name("libthread_db.so.1"));
        }
        manifest.add_file(NAME, &self.folder().join(NAME));
        Ok(manifest)
    }
}

fn compile(folder: &Path, compiler: &Path, (source, text): (&str, &str), flags: &[&str]) -> Result<()> {
    let name = compiler.file_name().unwrap_or_default().display();
    let _building = report::Stderr.begin(&format!("Building {source} with {name}"));
    fs::write(folder.join(source), text).context("cannot write the demo's source")?;
    let mut command = Command::new(compiler);
    command.current_dir(folder).args(["-O0", "-g", source, "-o", NAME]).args(flags);
    // With the same bytes and the same time, each run finds the first one's files on the engine.
    command.arg(format!("-fdebug-prefix-map={}=/demo", folder.display()));
    let output = command.output().with_context(|| format!("cannot run {}", compiler.display()))?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(Problem::new(format!("{name} could not build {source}:\n{}", complaint.trim_end()))
            .hint("install the C library's headers (`apt install libc6-dev`)"));
    }
    File::open(folder.join(NAME)).and_then(|file| file.set_modified(UNIX_EPOCH)).context("cannot read the demo")
}

fn sycl_runtime(icpx: &Path) -> ContainerOptions {
    let real = icpx.canonicalize().unwrap_or(icpx.into());
    let installation = real.ancestors().nth(2).unwrap_or(&real);
    let listed = |name| {
        env::split_paths(&env::var_os(name).unwrap_or_default()).filter(|path| path.is_absolute()).collect::<Vec<_>>()
    };
    let libraries = [listed("LD_LIBRARY_PATH"), vec![installation.join("lib")]].concat();
    let vendors = listed("OCL_ICD_VENDORS")
        .into_iter()
        .chain([installation.join("etc/OpenCL/vendors")])
        .find(|path| path.exists());

    let needed =
        SYSTEM.iter().map(PathBuf::from).chain([installation.into()]).chain(libraries.clone()).chain(vendors.clone());
    let needed: BTreeSet<PathBuf> = needed.filter(|path| path.exists()).collect();
    let outermost = needed.iter().filter(|path| !path.ancestors().skip(1).any(|above| needed.contains(above)));
    let mount = |path: &PathBuf| format!(r#"type=bind,readonly,"source={0}","target={0}""#, path.display());

    let mut variables = vec![format!("LD_LIBRARY_PATH={}", env::join_paths(libraries).unwrap_or_default().display())];
    variables.extend(vendors.map(|vendors| format!("OCL_ICD_VENDORS={}", vendors.display())));
    variables.extend(
        ["OCL_ICD_FILENAMES", "ONEAPI_DEVICE_SELECTOR"]
            .into_iter()
            .filter(|name| env::var_os(name).is_some())
            .map(Into::into),
    );
    ContainerOptions { mounts: outermost.map(mount).collect(), env: variables, ..Default::default() }
}
