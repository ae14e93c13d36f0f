//! The checks that `doctor` prints and that every session starts with.

use serde::{Deserialize, Serialize};

use super::Vendor;
use crate::Problem;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DoctorRequest {
    pub process: Option<String>,
    /// The target is an empty container of ours, which stands for its engine and machine.
    pub idle: bool,
    pub sycl_ls: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Diagnosis {
    pub checks: Vec<Check>,
    pub vendor: Option<Vendor>,
    /// The path of that vendor's debugger in the target.
    pub own_debugger: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub id: String,
    pub status: Status,
    pub detail: String,
    pub fix: Option<Fix>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warn,
    Fail,
    Skip,
}

/// What would mend a check. The client words it, since a flag, a Compose key and a pod's field all differ.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fix {
    AddDevice(String),
    AddNvidiaGpus,
    AddGroup(u32),
    /// The group has no number in the target's user namespace.
    KeepHostGroups,
    AddPtraceCapability,
    SetVariable {
        name: String,
        value: String,
    },
    /// Show this folder of the host at the same path.
    MountFromHost(String),
    MakeWritable(String),
    /// Write 1 to this file, on the machine that has the GPU.
    TurnOnSwitch(String),
    Advice(String),
}

impl Fix {
    pub fn set(name: &str, value: &str) -> Self {
        Self::SetVariable { name: name.into(), value: value.into() }
    }

    pub fn advice(text: impl Into<String>) -> Self {
        Self::Advice(text.into())
    }
}

impl Check {
    pub fn new(id: &str, status: Status, detail: impl Into<String>) -> Self {
        Self { id: id.into(), status, detail: detail.into(), fix: None }
    }

    pub fn ok(id: &str, detail: impl Into<String>) -> Self {
        Self::new(id, Status::Ok, detail)
    }

    pub fn skip(id: &str, detail: impl Into<String>) -> Self {
        Self::new(id, Status::Skip, detail)
    }

    pub fn warn(id: &str, detail: impl Into<String>, fix: Fix) -> Self {
        Self { fix: Some(fix), ..Self::new(id, Status::Warn, detail) }
    }

    pub fn fail(id: &str, detail: impl Into<String>, fix: Fix) -> Self {
        Self { fix: Some(fix), ..Self::new(id, Status::Fail, detail) }
    }

    pub fn failure(id: &str, problem: Problem) -> Self {
        Self { fix: problem.hint.map(Fix::Advice), ..Self::new(id, Status::Fail, problem.message) }
    }

    pub fn failed(&self) -> bool {
        self.status == Status::Fail
    }
}
