//! Finds a vendor's debugger where it is installed: on this machine, in a toolkit's image or in the target's.
//!
//! Nothing is run to find it, since the files may be the target's.

use std::path::{Path, PathBuf};

use crate::elf::{self, Summary};
use crate::gpu::Viewpoint;
use crate::protocol::Vendor;

pub const INTEL_SERVER: &str = "gdbserver-ze";

/// Paths as the viewpoint that it was found from sees them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installation {
    pub debugger: PathBuf,
    /// `gdbserver`, or Intel's server, without which gdb-oneapi reaches no GPU.
    pub server: Option<PathBuf>,
    /// The folder of Intel's own libraries and Python, which its `vars.sh` would announce.
    pub private_prefix: Option<PathBuf>,
}

impl Installation {
    /// Looks on the `PATH`, and then where the vendor's packages go.
    pub fn find(vendor: Vendor, view: &Viewpoint) -> Option<Self> {
        let path = view.variable("PATH").unwrap_or_default().split(':').map(PathBuf::from).take(256);
        let folders: Vec<_> = path.chain(usual_folders(vendor, view)).filter(|folder| folder.is_absolute()).collect();
        let program = |name: &str| folders.iter().map(|folder| folder.join(name)).find(|path| is_elf(view, path));
        match vendor {
            Vendor::Intel => {
                let debugger = program(vendor.debugger())?;
                let beside = Some(debugger.with_file_name(INTEL_SERVER)).filter(|server| is_elf(view, server));
                let server = Some(beside.or_else(|| program(INTEL_SERVER))?);
                let prefix = debugger.ancestors().nth(2)?;
                let places = [prefix.join("opt/debugger"), prefix.into()];
                let is_private = |place: &PathBuf| place.ends_with("opt/debugger") && view.root.exists(place);
                Some(Self { private_prefix: places.into_iter().find(is_private), debugger, server })
            }
            Vendor::Nvidia => {
                let debugger = folders.iter().find_map(|folder| cuda_gdb(view, folder))?;
                Some(Self { debugger, server: program("gdbserver"), private_prefix: None })
            }
        }
    }

    /// What the debugger needs in its environment to start where it is installed.
    pub fn environment(&self) -> Vec<(&'static str, PathBuf)> {
        let variables =
            |prefix: &PathBuf| [("LD_LIBRARY_PATH", prefix.join("lib")), ("INTEL_PYTHONHOME", prefix.clone())];
        self.private_prefix.iter().flat_map(variables).collect()
    }
}

fn usual_folders(vendor: Vendor, view: &Viewpoint) -> Vec<PathBuf> {
    // In descending order, `latest` comes before every version.
    let newest_first = |folder: &Path, prefix: &str| -> Vec<PathBuf> {
        let names = view.root.list(folder).unwrap_or_default().into_iter().rev();
        names.filter(|name| name.to_string_lossy().starts_with(prefix)).take(32).map(|name| folder.join(name)).collect()
    };
    match vendor {
        Vendor::Intel => {
            let personal = view.variable("HOME").map(|home| Path::new(home).join("intel/oneapi"));
            let roots = [view.variable("ONEAPI_ROOT").map(PathBuf::from), Some("/opt/intel/oneapi".into()), personal];
            let versions = roots.into_iter().flatten().flat_map(|root| newest_first(&root.join("debugger"), ""));
            versions.flat_map(|version| [version.join("opt/debugger/bin"), version.join("bin")]).collect()
        }
        Vendor::Nvidia => {
            let homes = [view.variable("CUDA_HOME").unwrap_or("/usr/local/cuda").into(), "/opt/cuda".into()];
            homes
                .into_iter()
                .chain(newest_first(Path::new("/usr/local"), "cuda"))
                .map(|home| home.join("bin"))
                .collect()
        }
    }
}

/// NVIDIA's `cuda-gdb` is a script that tries a build for each Python, newest first, and then one with none.
fn cuda_gdb(view: &Viewpoint, folder: &Path) -> Option<PathBuf> {
    let front = folder.join("cuda-gdb");
    if is_elf(view, &front) {
        return Some(front);
    }
    view.root.exists(&front).then_some(())?;
    let builds = (6..30).rev().map(|minor| format!("cuda-gdb-python3.{minor}-tui")).chain(["cuda-gdb-minimal".into()]);
    builds.map(|name| folder.join(name)).find(|build| {
        let has_libraries = |file| elf::linked_libraries(file).iter().all(|name| view.find_library(name).is_some());
        view.root.open(build).is_ok_and(has_libraries)
    })
}

fn is_elf(view: &Viewpoint, path: &Path) -> bool {
    view.root.open(path).ok().and_then(Summary::read).is_some()
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Write;

    use super::*;
    use crate::root::Root;

    /// A tree in which each of `programs` is a copy of the shell, which links only libc.
    fn tree(folder: &Path, programs: &[&str]) -> Viewpoint {
        let view = Viewpoint::blank(Root::new(folder).unwrap());
        for program in programs {
            let mut copy = view.root.create(program, 0o755).unwrap();
            std::io::copy(&mut File::open("/bin/sh").unwrap(), &mut copy).unwrap();
        }
        view
    }

    #[test]
    fn intels_debugger_is_found_off_the_path_and_only_with_its_server() {
        let folder = tempfile::tempdir().unwrap();
        let [old, new] =
            ["2024.2", "2025.0"].map(|version| format!("/opt/intel/oneapi/debugger/{version}/opt/debugger"));
        let view = tree(folder.path(), &[&format!("{old}/bin/gdb-oneapi"), &format!("{new}/bin/gdb-oneapi")]);
        assert_eq!(Installation::find(Vendor::Intel, &view), None);

        let view = tree(folder.path(), &[&format!("{new}/bin/gdbserver-ze")]);
        let found = Installation::find(Vendor::Intel, &view).unwrap();
        assert_eq!(found.debugger, Path::new(&new).join("bin/gdb-oneapi"));
        assert_eq!(found.environment()[1], ("INTEL_PYTHONHOME", new.into()));
    }

    #[test]
    fn behind_nvidias_script_the_newest_build_that_has_its_libraries_is_taken() {
        let folder = tempfile::tempdir().unwrap();
        let builds = ["minimal", "python3.9-tui", "python3.12-tui"];
        let builds = builds.map(|build| format!("/usr/local/cuda-13.0/bin/cuda-gdb-{build}"));
        let view = tree(folder.path(), &builds.each_ref().map(String::as_str));
        view.root.create("/usr/local/cuda-13.0/bin/cuda-gdb", 0o755).unwrap().write_all(b"#!/bin/bash").unwrap();
        assert_eq!(Installation::find(Vendor::Nvidia, &view), None);

        for library in elf::linked_libraries(File::open("/bin/sh").unwrap()) {
            view.root.create(format!("/usr/lib64/{library}"), 0o755).unwrap();
        }
        assert_eq!(Installation::find(Vendor::Nvidia, &view).unwrap().debugger, Path::new(&builds[2]));
    }
}
