//! Where targets are looked for, and what a runtime may do there.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Places {
    /// kubectl's context for a pod, and Docker's for a container or a service.
    pub context: Option<String>,

    pub compose_files: Vec<PathBuf>,
    pub project: Option<String>,
    pub profiles: Vec<String>,
    /// Whether a running service may be stopped for a held one, without asking.
    pub replace: bool,

    pub kubeconfig: Option<PathBuf>,
    pub namespace: Option<String>,
    /// The image of an ephemeral container, where the target's own has no shell and no `tar`.
    pub carrier: Option<String>,
    pub carrier_idle: Option<Duration>,
    /// Whether a copy of a pod may write to the original's volumes.
    pub share_volumes: bool,
}

impl Places {
    /// How long an ephemeral container waits for another session.
    pub(crate) fn carrier_idle(&self) -> Duration {
        // Agents mark it as used twice a second.
        self.carrier_idle.unwrap_or(Duration::from_secs(600)).max(Duration::from_secs(2))
    }
}
