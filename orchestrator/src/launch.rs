//! A program to start held, as the user described it.

use std::sync::Arc;

use debug_core::protocol::WindowSize;
use debug_core::toolkit::Payload;
use debug_core::{Problem, Result};

use crate::Target;

/// Where the program's container has the files of [`Subject::Files`].
pub const FILES_FOLDER: &str = "/app";

#[derive(Clone)]
pub struct Launch {
    pub subject: Subject,
    /// Replaces the subject's own command, unless it is empty.
    pub command: Vec<String>,
    pub options: ContainerOptions,
    /// Gives the program a terminal of this size.
    pub terminal: Option<WindowSize>,
    /// Whether it outlives the session. If not, it must also go away when the client is killed.
    pub keep: bool,
}

#[derive(Clone)]
pub enum Subject {
    Image(String),
    /// Files of this machine, in an otherwise empty container.
    Files(Arc<dyn Payload>),
    /// Something that says how it is started, such as a Compose service.
    Described(Target),
}

/// The options of `docker run`, each in its syntax and with its meaning.
#[derive(Clone, Debug, Default)]
pub struct ContainerOptions {
    pub env: Vec<String>,
    pub env_files: Vec<std::path::PathBuf>,
    pub volumes: Vec<String>,
    pub mounts: Vec<String>,
    pub tmpfs: Vec<String>,
    pub ports: Vec<String>,
    pub workdir: Option<String>,
    pub user: Option<String>,
    pub name: Option<String>,
    pub network: Option<String>,
    pub devices: Vec<String>,
    pub gpus: Option<String>,
    pub groups: Vec<String>,
    pub shm_size: Option<String>,
    pub ipc: Option<String>,
    pub ulimits: Vec<String>,
    pub read_only: bool,
    pub capabilities: Vec<String>,
    pub dropped_capabilities: Vec<String>,
    pub entrypoint: Option<String>,
    pub pull: Pull,
}

impl ContainerOptions {
    /// Refuses the options that are given and that `subject`, which says how it is started, has no use for.
    pub(crate) fn allow_only(&self, is_allowed: impl Fn(&str) -> bool, subject: &str) -> Result<()> {
        let options = [
            ("--env", !self.env.is_empty()),
            ("--env-file", !self.env_files.is_empty()),
            ("--volume", !self.volumes.is_empty()),
            ("--mount", !self.mounts.is_empty()),
            ("--tmpfs", !self.tmpfs.is_empty()),
            ("--publish", !self.ports.is_empty()),
            ("--workdir", self.workdir.is_some()),
            ("--user", self.user.is_some()),
            ("--name", self.name.is_some()),
            ("--network", self.network.is_some()),
            ("--device", !self.devices.is_empty()),
            ("--gpus", self.gpus.is_some()),
            ("--group-add", !self.groups.is_empty()),
            ("--shm-size", self.shm_size.is_some()),
            ("--ipc", self.ipc.is_some()),
            ("--ulimit", !self.ulimits.is_empty()),
            ("--read-only", self.read_only),
            ("--cap-add", !self.capabilities.is_empty()),
            ("--cap-drop", !self.dropped_capabilities.is_empty()),
            ("--entrypoint", self.entrypoint.is_some()),
            ("--pull", self.pull != Pull::Missing),
        ];
        match options.into_iter().find(|&(name, is_given)| is_given && !is_allowed(name)) {
            Some((name, _)) => Err(Problem::new(format!("`{name}` does not apply to {subject}"))
                .hint("set it in the file that describes the target")),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pull {
    Always,
    #[default]
    Missing,
    Never,
}
