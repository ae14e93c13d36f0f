//! The agent's payload: this very executable, and the holder.

use std::path::{Path, PathBuf};

use super::{Manifest, Payload};
use crate::{Context, Result};

/// Starts the agent. The first word is relative to the payload's folder.
pub const AGENT_COMMAND: [&str; 2] = ["bin/gdbside", "agent"];

/// A static program in the payload. Put before a command, it keeps that from starting until an agent is there.
pub const HOLDER: &str = "gdbside-hold";
pub const HOLDER_PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hold"));
/// With this variable set, the holder only writes its whole command line to `/dev/termination-log`.
pub const HOLDER_REPORTS: &str = "GDBSIDE_HOLDER_REPORTS";

pub struct AgentPayload {
    executable: PathBuf,
}

impl AgentPayload {
    pub fn new() -> Result<Self> {
        Ok(Self { executable: std::env::current_exe().context("cannot find gdbside's own executable")? })
    }

    pub fn executable(&self) -> &Path {
        &self.executable
    }
}

impl Payload for AgentPayload {
    fn name(&self) -> &str {
        "agent"
    }

    fn fingerprint(&self) -> Result<String> {
        super::fingerprint(&[&self.executable])
    }

    fn manifest(&self) -> Result<Manifest> {
        let mut manifest = Manifest::default();
        manifest.add_program("gdbside", &self.executable)?;
        manifest.add_embedded(HOLDER, HOLDER_PROGRAM);
        Ok(manifest)
    }
}
