//! The debugger that an agent was supplied with: packed in a folder, or installed where the agent runs.

use std::path::{Path, PathBuf};

use super::debugger::marker;
use super::{DebuggerPayload, Payload};
use crate::protocol::{ToolkitSource, Vendor};
use crate::{Context, Problem, Result};

/// Where an image that `image build --from-host` made has its toolkit.
pub const FOLDER_IN_IMAGE: &str = "/gdbside/toolkit";

pub enum Supplied {
    Packed(PathBuf),
    Installed(DebuggerPayload),
}

impl Supplied {
    /// The vendor's debugger. With no vendor, plain gdb or else any other, since each debugs CPU code.
    pub fn find(source: &ToolkitSource, vendor: Option<Vendor>) -> Result<Self> {
        let folder = match source {
            ToolkitSource::Packed(folder) => Some(Path::new(folder)),
            ToolkitSource::Installed => Some(Path::new(FOLDER_IN_IMAGE)).filter(|folder| folder.exists()),
        };
        let found = match (folder, vendor) {
            (Some(folder), Some(vendor)) if !folder.join(marker(vendor)).exists() => None,
            (Some(folder), _) => Some(Self::Packed(folder.into())),
            (None, Some(_)) => DebuggerPayload::find_for(vendor).map(Self::Installed),
            (None, None) => DebuggerPayload::find_any().map(Self::Installed),
        };
        found.ok_or_else(|| {
            Problem::new(format!("there is no `{}` on the PATH", vendor.map_or("gdb", Vendor::debugger)))
                .hint("install it, or name an image that has it with `--toolkit`")
        })
    }

    pub fn holds(source: &ToolkitSource, vendor: Vendor) -> bool {
        Self::find(source, Some(vendor)).is_ok()
    }

    /// Whether even CPU code would be debugged with this vendor's debugger.
    pub fn has_only(source: &ToolkitSource, vendor: Vendor) -> bool {
        match Self::find(source, None) {
            Ok(Self::Packed(folder)) => folder.join(marker(vendor)).exists(),
            Ok(Self::Installed(debugger)) => debugger.name() == vendor.debugger(),
            Err(_) => false,
        }
    }

    /// The folder of a toolkit that runs in any root. An installed debugger is laid out as one, in `spare`.
    pub fn folder(&self, spare: PathBuf) -> Result<PathBuf> {
        match self {
            Self::Packed(folder) => Ok(folder.clone()),
            Self::Installed(debugger) => {
                debugger.manifest()?.link_into(&spare).context("cannot lay out the toolkit")?;
                Ok(spare)
            }
        }
    }
}
