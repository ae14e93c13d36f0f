//! A container that does nothing, so that an engine can be examined with no target of the user's.

use bollard::models::{ContainerCreateBody, HostConfig};
use debug_core::Result;
use debug_core::toolkit::AGENT_COMMAND;

use super::Engine;
use super::container::Container;
use super::held::{HOLDER_FOLDER, attachable};
use super::labels::role;
use crate::{Instance, Supplies};

impl Engine {
    /// The engine's address and version.
    pub async fn describe(&self) -> Result<String> {
        self.check_fitness().await?;
        let version = self.api.version().await.map_err(|error| self.problem("cannot read the version", error))?;
        let [release, api] = [version.version, version.api_version].map(Option::unwrap_or_default);
        Ok(format!("{}, version {release} (API {api})", self.endpoint))
    }

    /// Lends such a container to `work`.
    pub async fn with_idle_container<T>(
        &self,
        supplies: &Supplies,
        work: impl AsyncFnOnce(&dyn Instance) -> Result<T>,
    ) -> Result<T> {
        let stored = self.stock(supplies).await?;
        // An agent that no client speaks to waits a few seconds, and exits.
        let body = ContainerCreateBody {
            entrypoint: Some(vec![format!("{HOLDER_FOLDER}/{}", AGENT_COMMAND[0])]),
            cmd: Some(AGENT_COMMAND[1..].iter().map(ToString::to_string).collect()),
            host_config: Some(HostConfig {
                mounts: Some(vec![stored[0].mount(HOLDER_FOLDER, true)]),
                network_mode: Some("none".into()),
                auto_remove: Some(true),
                ..Default::default()
            }),
            ..attachable(ContainerCreateBody::default(), false)
        };
        let planned = self.plan(role::PROGRAM, None);
        let id = self.create_on_base(&planned, body).await?;
        self.api.start_container(&id, None).await.map_err(|error| self.problem("cannot start a container", error))?;
        let outcome = work(&Container::find(self, &id).await?).await;
        if self.remove_container(&id, true).await.is_ok() {
            planned.removal.dismiss();
        }
        outcome
    }
}
