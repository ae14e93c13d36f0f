//! What a sidecar is made of: the agent and a debugger, each with all that it loads, laid out to run from any folder.
//!
//! ```text
//! bin/NAME        a static launcher          lib/       the loader, as ld.so, and every library
//! libexec/NAME    the program itself         share/ …   data, found through variables
//! ```

mod agent;
mod debugger;
mod installation;
pub mod lodging;
mod manifest;
mod supplied;

use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub use self::agent::{AGENT_COMMAND, AgentPayload, HOLDER, HOLDER_PROGRAM, HOLDER_REPORTS};
pub use self::debugger::{DebuggerPayload, environment};
pub use self::installation::{INTEL_SERVER, Installation};
pub use self::manifest::Manifest;
pub use self::supplied::{FOLDER_IN_IMAGE, Supplied};
use crate::{Context, Result};

/// Files of this machine that a runtime ships without knowing what they are.
pub trait Payload: Send + Sync {
    /// A word for names and messages, such as `gdb`.
    fn name(&self) -> &str;

    /// Changes whenever the content may have. Takes microseconds, so a runtime can look up what it packed before.
    fn fingerprint(&self) -> Result<String>;

    /// Runs programs and reads folders, and so blocks.
    fn manifest(&self) -> Result<Manifest>;
}

/// Installing or upgrading a library rewrites the loader's cache, which so stands for all of them.
fn fingerprint(programs: &[&Path]) -> Result<String> {
    let stamp =
        |file: std::fs::Metadata| format!("{}.{}.{}.{}", file.ino(), file.len(), file.ctime(), file.ctime_nsec());
    let mut stamps = vec![std::fs::metadata("/etc/ld.so.cache").map(stamp).unwrap_or_default()];
    for program in programs {
        stamps.push(program.metadata().map(stamp).with_context(|| format!("cannot read {}", program.display()))?);
    }
    Ok(stamps.join("-"))
}
