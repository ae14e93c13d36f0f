//! Finds targets and gets an agent running beside each.
//!
//! This crate knows engines and clusters. It knows nothing of ELF or gdb, and prints nothing.

mod agent;
mod launch;
mod local;
mod progress;
mod runtime;
mod target;

use std::sync::Arc;

use debug_core::{Problem, Result};

pub use self::agent::Agent;
pub use self::launch::{ContainerOptions, Launch, Pull, Subject};
pub use self::progress::{Meter, Progress};
pub use self::runtime::{Held, Instance, Program, Runtime, Supplies, Toolkit};
pub use self::target::Target;

/// Connects to whatever runs `target`. For an image, give it as a container.
pub async fn runtime_for(target: &Target, _progress: Arc<dyn Progress>) -> Result<Arc<dyn Runtime>> {
    match target {
        Target::Process(_) => Ok(Arc::new(local::Local)),
        Target::Container(_) => Err(Problem::new("this build has no container runtime")),
    }
}
