//! What images start from.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::{Image, ImageRecipe};
use crate::cache::{self, Key};
use crate::program::old_glibc_sysroot;
use crate::{Running, run};

/// The parts of glibc that programs and debuggers load.
const GLIBC: &[&str] = &["libc.so.6", "libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0", "libthread_db.so.1"];

impl Image {
    /// Nothing at all: for static programs.
    pub fn scratch() -> ImageRecipe {
        ImageRecipe::default()
    }

    /// This host's C and C++ libraries, and no shell. It runs what the host's compilers build, and needs no download.
    pub fn distroless() -> ImageRecipe {
        let shell_libraries = libraries_of(Path::new("/bin/sh"));
        let libc = shell_libraries.iter().find(|path| path.ends_with("libc.so.6")).expect("a host with glibc");
        let names = GLIBC.iter().chain(&["libgcc_s.so.1", "libstdc++.so.6"]);
        let paths = names.map(|name| libc.with_file_name(name)).chain(shell_libraries.clone());
        paths.fold(Self::scratch().folder("/tmp"), |recipe, path| recipe.file(&path, &path))
    }

    /// [`Self::distroless`] with this host's `sh` and a few tools: the usual choice.
    pub fn with_shell() -> ImageRecipe {
        ["sh", "cat", "env", "sleep", "tail"].into_iter().fold(Self::distroless(), ImageRecipe::host_program)
    }

    /// A Debian release with a shell and `packages`, unpacked but not configured. Needs `program("mmdebstrap")`.
    pub fn debian(suite: &str, packages: &[&str]) -> ImageRecipe {
        let include =
            format!("--include={}", [&["base-files", "libc6", "dash", "coreutils"], packages].concat().join(","));
        let base = cache::entry("debian.tar", Key::default().with(suite).with(&include), |archive| {
            let mut command = Command::new("mmdebstrap");
            command.args(["--quiet", "--variant=extract", &include, suite]).arg(archive);
            Running::spawn(&mut command).finish_within(Duration::from_secs(600)).succeeds();
        });
        ImageRecipe { base: Some(base), ..ImageRecipe::default() }
    }

    /// This host's programs, mounted: MPI and Python are too large to import for a test.
    pub fn host_programs() -> ImageRecipe {
        let mounts =
            ["/usr", "/etc/alternatives", "/etc/openmpi"].into_iter().fold(Self::scratch(), ImageRecipe::mount);
        let links = ["bin", "lib", "lib64"].into_iter();
        links
            .fold(mounts, |recipe, name| recipe.symlink(Path::new("/").join(name), Path::new("usr").join(name)))
            .folder("/tmp")
    }

    /// musl alone, for [`crate::Program::for_musl`].
    pub fn musl() -> ImageRecipe {
        Self::scratch().file("/lib/ld-musl-x86_64.so.1", "/lib/ld-musl-x86_64.so.1")
    }

    /// CentOS 7's glibc 2.17 alone, for [`crate::Program::for_old_glibc`].
    pub fn old_glibc() -> ImageRecipe {
        let folder = old_glibc_sysroot().join("lib64");
        let names = GLIBC.iter().chain(&["ld-linux-x86-64.so.2"]);
        names.fold(Self::scratch(), |recipe, name| recipe.file(format!("/lib64/{name}"), folder.join(name)))
    }

    /// [`Self::with_shell`] with Intel's runtimes and CPU device, which are mounted. Needs `conda("oneapi")`.
    pub fn oneapi() -> ImageRecipe {
        let environment = cache::environment("oneapi");
        Self::with_shell()
            .change(format!("ENV LD_LIBRARY_PATH={}/lib", environment.display()))
            .change(format!("ENV OCL_ICD_VENDORS={}/etc/OpenCL/vendors", environment.display()))
            .mount(environment)
    }
}

impl ImageRecipe {
    /// Copies a program on the host's `PATH` into `/bin`, with the libraries that it links.
    pub fn host_program(self, name: &str) -> Self {
        let program = which::which(name).unwrap_or_else(|_| panic!("this host has no `{name}`"));
        let recipe = self.file(format!("/bin/{name}"), &program);
        libraries_of(&program).iter().fold(recipe, |recipe, path| recipe.file(path, path))
    }
}

/// Empty for a static program.
fn libraries_of(program: &Path) -> Vec<PathBuf> {
    let listing = run(Command::new("ldd").arg(program).env_remove("LD_LIBRARY_PATH")).stdout;
    listing.split_whitespace().filter(|word| word.starts_with('/')).map(PathBuf::from).collect()
}
