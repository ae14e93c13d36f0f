//! `manifest.json`. Its keys are a promise to every later version: they may be added to, and never changed.

use serde::{Deserialize, Serialize};

use crate::{Problem, Result};

const FORMAT: &str = "gdbside-bundle";
const VERSION: u64 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    format: String,
    version: u64,
    pub written_by: String,
    /// RFC 3339.
    pub created: String,
    pub target: String,
    pub reason: Reason,
    /// How many entries follow the manifest, and the sum of their sizes.
    pub entries: u64,
    pub bytes: u64,
    /// The one to look at first comes first.
    pub processes: Vec<ProcessRecord>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Crash,
    Hang,
    Now,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessRecord {
    pub pid: i32,
    pub name: String,
    pub arguments: Vec<String>,
    /// The entry that holds its core.
    pub core: String,
    /// This and the other paths are the target's.
    pub executable: String,
    pub folder: String,
    /// The stack pointer of the frame to show first, in the core's first thread.
    pub frame: Option<u64>,
    pub modules: Vec<ModuleRecord>,
    /// Set if the capture was cut short, to keep within the pause that the target may have.
    #[serde(default)]
    pub partial: Option<Shortfall>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shortfall {
    /// Memory that the core has from an earlier moment than its registers.
    pub stale_bytes: u64,
    pub missing_bytes: u64,
    pub missing_files: u64,
}

impl Shortfall {
    pub fn if_any(self) -> Option<Self> {
        (self != Self::default()).then_some(self)
    }
}

impl ProcessRecord {
    /// What whoever reads its core has to know.
    pub fn caveat(&self) -> Option<String> {
        let Shortfall { stale_bytes, missing_bytes, missing_files } = self.partial?;
        let [stale, missing] = [stale_bytes, missing_bytes].map(|bytes| bytes.div_ceil(1 << 20));
        let losses = [
            (missing, "MiB of its memory left out"),
            (stale, "MiB of its memory from an earlier moment"),
            (missing_files, "of its files left out"),
        ];
        let losses = Vec::from_iter(losses.iter().filter(|it| it.0 > 0).map(|(count, what)| format!("{count} {what}")));
        let Self { name, pid, .. } = self;
        Some(format!(
            "the capture of `{name}` (pid {pid}) was cut short to end its pause, with {}",
            losses.join(" and ")
        ))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModuleRecord {
    pub path: String,
    /// In hexadecimal.
    pub build_id: Option<String>,
    /// Whether the target held its debug information.
    pub has_debug_info: bool,
}

impl Manifest {
    /// The counts are filled in as the bundle is written.
    pub fn new(created: String, target: String, reason: Reason, processes: Vec<ProcessRecord>) -> Self {
        let (format, written_by) = (FORMAT.into(), format!("gdbside {}", crate::protocol::VERSION));
        Self { format, version: VERSION, written_by, created, target, reason, entries: 0, bytes: 0, processes }
    }

    /// The version is judged first, since a newer one may have any other keys.
    pub(super) fn parse(text: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            format: String,
            version: u64,
        }
        let head = serde_json::from_slice::<Head>(text).ok().filter(|head| head.format == FORMAT);
        match head.ok_or_else(super::unpack::foreign)?.version {
            newer if newer > VERSION => {
                Err(Problem::new(format!("it is of version {newer}, and this gdbside reads up to version {VERSION}"))
                    .hint("install a newer gdbside"))
            }
            _ => serde_json::from_slice(text).map_err(|error| super::unpack::damaged(format!("its manifest: {error}"))),
        }
    }
}
