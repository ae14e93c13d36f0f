//! How the client and the agent settle which debugger a session runs, and what a GPU program is started with.

use serde::{Deserialize, Serialize};

use super::Fix;

/// A maker of GPUs whose kernels gdbside can debug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Vendor {
    Intel,
    Nvidia,
}

impl Vendor {
    /// The name of its build of gdb.
    pub fn debugger(self) -> &'static str {
        match self {
            Self::Intel => "gdb-oneapi",
            Self::Nvidia => "cuda-gdb",
        }
    }
}

/// Where kernels are to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Offload {
    Gpu,
    Cpu,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GpuRequest {
    pub offload: Option<Offload>,
    /// Whether a held program may be given the machine's render nodes.
    pub may_add_devices: bool,
    /// The user named the toolkit, so no other debugger is looked for.
    pub toolkit_is_chosen: bool,
    pub may_freeze_display: bool,
    /// If the GPU cannot be debugged, the session fails and leaves the program untouched.
    pub is_required: bool,
}

/// What the agent would need to reach the GPU. The program is still untouched.
#[derive(Debug, Serialize, Deserialize)]
pub struct Wish {
    pub pid: i32,
    /// Only for a held program.
    pub fixes: Vec<Fix>,
    pub debugger: Option<Vendor>,
}
