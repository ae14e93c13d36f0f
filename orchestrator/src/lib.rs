//! Finds targets and gets an agent running beside each.
//!
//! This crate knows engines and clusters. It knows nothing of ELF or gdb, and prints nothing.

mod agent;
mod cache;
mod compose;
mod docker;
pub mod janitor;
mod kubernetes;
mod launch;
mod local;
mod pack;
mod places;
mod progress;
mod runtime;
mod target;
mod terminal;

use std::sync::Arc;

use debug_core::Result;
use debug_core::protocol::Ending;

pub use self::agent::Agent;
pub use self::cache::cache_folder;
pub use self::compose::{Defaults, defaults};
pub use self::docker::{Build, BuiltImage, Engine, Leftover};
pub use self::launch::{ContainerOptions, FILES_FOLDER, Launch, Pull, Subject};
pub use self::local::this_process;
pub use self::places::Places;
pub use self::progress::{Meter, Progress};
pub use self::runtime::{Held, Instance, Program, Runtime, Supplies, Toolkit};
pub use self::target::{PodKind, Pods, Services, Target};

/// Connects to whatever runs `target`. For an image, give it as a container.
pub async fn runtime_for(target: &Target, places: &Places, progress: Arc<dyn Progress>) -> Result<Arc<dyn Runtime>> {
    let engine = async || Engine::connect_in(places, progress.clone()).await.map(Engine::warmed_up);
    match target {
        Target::Process(_) => Ok(Arc::new(local::Local)),
        Target::Container(_) => Ok(Arc::new(engine().await?)),
        Target::Compose(_) => Ok(Arc::new(compose::Compose::new(engine().await?, places))),
        Target::Pods(_) => Ok(Arc::new(kubernetes::Cluster::connect(places, progress).await?)),
    }
}

/// Twelve hexadecimal digits that make a name unique.
fn random_word() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}

/// Engines and kubelets report a signal as a shell does.
fn ending_of(status: i64) -> Ending {
    match status as u8 {
        status @ 129..=192 => Ending::Signalled(status - 128),
        status => Ending::Exited(status),
    }
}
