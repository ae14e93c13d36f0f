//! Whether the kernels of a process can be debugged on its NVIDIA GPUs.
//!
//! There is no switch and no variable to set. cuda-gdb makes the program's own driver load a debugging library, and
//! the two then talk through a temporary folder that both must see.

use std::path::{Path, PathBuf};

use nix::sys::statvfs::FsFlags;

use super::Viewpoint;
use crate::elf;
use crate::protocol::{Check, Fix};

const CONTROL: &str = "/dev/nvidiactl";
const DEBUGGER_LIBRARY: &str = "libcudadebugger.so.1";

/// The nodes of the GPUs that the process has.
pub fn given(view: &Viewpoint) -> Vec<PathBuf> {
    if !view.root.exists(CONTROL) {
        return Vec::new();
    }
    view.numbered("/dev", "nvidia").iter().map(|name| format!("/dev/{name}").into()).collect()
}

pub fn checks(view: &Viewpoint, gpus: &[PathBuf]) -> Vec<Check> {
    let nodes = [gpus, &[CONTROL.into(), "/dev/nvidia-uvm".into()]].concat();
    vec![view.check_access(&nodes), variable(view), driver(view), temporary_folder(view)]
}

fn variable(view: &Viewpoint) -> Check {
    let name = "CUDA_VISIBLE_DEVICES";
    match view.variable(name) {
        Some(value) if value.is_empty() || value.starts_with('-') => {
            Check::fail("gpu-variable", format!("{name}=`{value}` hides every GPU"), Fix::set(name, "0"))
        }
        Some(value) => Check::ok("gpu-variable", format!("{name}={value}")),
        None => Check::ok("gpu-variable", format!("{name} hides no GPU")),
    }
}

fn driver(view: &Viewpoint) -> Check {
    let Some(cuda) = view.find_library("libcuda.so.1") else {
        let fix = Fix::set("NVIDIA_DRIVER_CAPABILITIES", "compute,utility");
        return Check::fail("cuda-driver", "the driver's libcuda.so.1 is missing", fix);
    };
    let beside = Some(cuda.with_file_name(DEBUGGER_LIBRARY)).filter(|path| view.root.exists(path));
    match beside.or_else(|| view.find_library(DEBUGGER_LIBRARY)) {
        Some(library) => needs_of(view, &library),
        None => Check::fail(
            "cuda-driver",
            format!("the driver's {DEBUGGER_LIBRARY} is missing, though {} is there", cuda.display()),
            Fix::advice(format!(
                "install {DEBUGGER_LIBRARY} of the same driver version on the GPU's machine, and mount it beside \
                 libcuda.so.1 (a current NVIDIA Container Toolkit does)"
            )),
        ),
    }
}

/// An image that has just enough for CUDA may have too little for its debugger.
fn needs_of(view: &Viewpoint, library: &Path) -> Check {
    let linked = view.root.open(library).map(elf::linked_libraries).unwrap_or_default();
    let missing: Vec<String> =
        linked.into_iter().filter(|name| name.contains(".so") && view.find_library(name).is_none()).collect();
    if missing.is_empty() {
        return Check::ok("cuda-driver", format!("the driver has its {}", library.display()));
    }
    let missing = missing.join(", ");
    let detail = format!("the driver's {DEBUGGER_LIBRARY} needs {missing}, which the image lacks");
    Check::fail("cuda-driver", detail, Fix::advice(format!("add {missing} to the image")))
}

fn temporary_folder(view: &Viewpoint) -> Check {
    let folder = view.variable("TMPDIR").unwrap_or("/tmp");
    let flaw = match folder {
        _ if !view.can_write_in(folder) => "is not writable",
        _ if view.is_mounted(folder, FsFlags::ST_NOEXEC) => "is mounted noexec",
        _ => return Check::ok("gpu-tmp", format!("{folder} is writable")),
    };
    let detail = format!("{folder} {flaw}, and the driver has to start its debugging helper from there");
    Check::fail("gpu-tmp", detail, Fix::MakeWritable(folder.into()))
}
