//! GPUs for tests: a made-up machine that is mounted over a container's `/sys`, and the CUDA example for a real one.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::stat::{Mode, SFlag, makedev, mknod};
use tempfile::TempDir;

use crate::cache::{self, Key};
use crate::{Image, ImageRecipe, Program, repository, run};

/// Where each of Intel's kernel drivers has its debug switch, below the card's folder.
pub const I915: &str = "prelim_enable_eu_debug";
pub const XE_BACKPORT: &str = "device/prelim_enable_eudebug";
pub const XE: &str = "device/enable_eudebug";

pub const NODE: &str = "/dev/dri/renderD128";
pub const DEBUGGING_ON: [&str; 2] = ["-e", "ZET_ENABLE_PROGRAM_DEBUGGING=1"];
pub const RENDER_GROUP: u32 = 105;

/// Simulated: its device nodes are `/dev/null` and `/dev/zero` under other names. Needs `root()`.
pub struct MadeUpMachine {
    folder: TempDir,
    devices: Vec<String>,
}

impl MadeUpMachine {
    pub fn empty() -> Self {
        // Not in /tmp, which may be mounted `nodev`.
        let folder = tempfile::tempdir_in(cache::folder("machines")).expect("create a folder");
        Self { folder, devices: Vec::new() }.file("sys/fs/cgroup/.keep", "")
    }

    /// An Arc A770 as `card1` and `renderD128`.
    pub fn arc(switch: &str, value: &str) -> Self {
        Self::empty().card(0, 1, Some((switch, value))).give(0)
    }

    /// Installs an Arc A770 behind the render node of this index, which is 0 or 1.
    pub fn card(self, index: u32, card: u32, switch: Option<(&str, &str)>) -> Self {
        let pci = format!("/sys/devices/pci0000:00/0000:0{card}:00.0");
        let (card, node) = (format!("card{card}"), format!("renderD{}", 128 + index));
        for name in [&card, &node] {
            self.link(&format!("{pci}/drm/{name}/device"), "../..");
            self.link(&format!("/sys/class/drm/{name}"), &format!("../..{}/drm/{name}", &pci[4..]));
        }
        self.link(&format!("/sys/dev/char/1:{}", minor(index)), &format!("../..{}/drm/{node}", &pci[4..]));
        let driver = if switch.is_none_or(|(file, _)| file == I915) { "i915" } else { "xe" };
        self.link(&format!("{pci}/driver"), &format!("../../../bus/pci/drivers/{driver}"));
        let machine = self.file(&format!("{pci}/vendor"), "0x8086\n").file(&format!("{pci}/device"), "0x56a0\n");
        switch.into_iter().fold(machine, |machine, (file, value)| {
            machine.file(&format!("{pci}/drm/{card}/{file}"), &format!("{value}\n"))
        })
    }

    /// Hands the container a card's render node, with mode 660 and [`RENDER_GROUP`].
    pub fn give(mut self, index: u32) -> Self {
        let node = self.path(&format!("renderD{index}"));
        mknod(&node, SFlag::S_IFCHR, Mode::empty(), makedev(1, minor(index))).expect("make a device node");
        fs::set_permissions(&node, Permissions::from_mode(0o660)).expect("set its mode");
        chown(&node, None, Some(RENDER_GROUP)).expect("set its group");
        self.devices.push(format!("{}:/dev/dri/renderD{}", node.display(), 128 + index));
        self
    }

    /// Hands the container a device that everyone may open.
    pub fn device(mut self, path: &str) -> Self {
        self.devices.push(format!("/dev/null:{path}"));
        self
    }

    pub fn file(self, path: &str, text: &str) -> Self {
        fs::write(self.place(path), text).expect("write a file");
        self
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path.trim_start_matches('/'))
    }

    /// Options for `docker run` and `gdbside run`.
    pub fn options(&self) -> Vec<String> {
        let devices = self.devices.iter().map(|device| format!("--device={device}"));
        devices.chain([format!("--volume={}:/sys:ro", self.path("sys").display())]).collect()
    }

    fn place(&self, path: &str) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().expect("below the folder")).expect("create a folder");
        path
    }

    fn link(&self, path: &str, destination: &str) {
        symlink(destination, self.place(path)).expect("make a link");
    }
}

fn minor(index: u32) -> u64 {
    [3, 5][index as usize]
}

/// The variable that says how this engine hands out an NVIDIA GPU, such as `--gpus all`.
pub const NVIDIA_OPTIONS: &str = "GDBSIDE_TEST_NVIDIA";

pub fn nvidia_options() -> Vec<String> {
    std::env::var(NVIDIA_OPTIONS).unwrap_or_default().split_whitespace().map(Into::into).collect()
}

/// The CUDA example at `/app/array-transform`, in an image with no shell. Needs `program("nvcc")` and a GPU.
pub fn cuda_image() -> Image {
    let source = "cli/examples/array-transform.cu";
    let program = cache::entry("array-transform", Key::default().with_file(&repository().join(source)), |output| {
        let mut nvcc = Command::new("nvcc");
        run(nvcc.current_dir(repository()).args(["-g", "-G", "-arch=native", source, "-o"]).arg(output)).succeeds();
    });
    // The driver's debugging library links this too.
    let util = Path::new("/lib/x86_64-linux-gnu/libutil.so.1");
    Image::distroless().file(util, util).app(program).build()
}

/// `/app/offloader`, whose source says what it offers, with doubles for these libraries.
pub fn offloader(libraries: &[&str]) -> ImageRecipe {
    let double = Program::fixture("gpu/library-double.c").shared_library("double.so").build();
    let image = Image::with_shell().app(Program::fixture("gpu/offloader.c").build());
    libraries.iter().fold(image, |image, name| image.file(format!("/usr/lib/{name}"), &double))
}
