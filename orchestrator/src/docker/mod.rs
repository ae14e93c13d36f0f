//! Docker and Podman, through Docker's API.

mod attach;
mod base;
mod chore;
mod clean;
mod container;
mod endpoint;
mod engine;
mod held;
mod images;
mod inside;
pub(crate) mod labels;
mod options;
mod probe;
mod program;
mod pull;
mod sidecar;
mod store;
mod tcp;

use std::sync::Arc;

use async_trait::async_trait;
use debug_core::{Problem, Result};

pub(crate) use self::chore::Chore;
pub use self::clean::Leftover;
pub(crate) use self::container::Container;
pub(crate) use self::endpoint::Endpoint;
pub use self::engine::Engine;
pub(crate) use self::engine::is_absent;
pub(crate) use self::held::{HOLDER_FOLDER, Recipe, start_held};
pub use self::images::{Build, BuiltImage};
pub(crate) use self::labels::label;
pub(crate) use self::options::variables;
use crate::{Held, Instance, Launch, Runtime, Subject, Supplies, Target};

#[async_trait]
impl Runtime for Engine {
    fn engine(&self) -> Option<&Engine> {
        Some(self)
    }

    async fn resolve(&self, target: &Target) -> Result<Vec<Arc<dyn Instance>>> {
        Ok(vec![Arc::new(Container::find(self, &target.to_string()).await?)])
    }

    async fn start_held(&self, launch: &Launch, supplies: &Supplies) -> Result<Held> {
        match &launch.subject {
            Subject::Image(image) => held::start_image(self, image, launch, supplies).await,
            Subject::Files(files) => held::start_files(self, files, launch, supplies).await,
            Subject::Described(target) => Err(Problem::new(format!("container `{target}` cannot be started again"))
                .hint("use `gdbside attach` on it, or `gdbside run` on its image")),
        }
    }
}
