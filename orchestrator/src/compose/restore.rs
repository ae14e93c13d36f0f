//! Puts a project back as it was before a service was started held. The janitor does it if the client cannot.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use bollard::query_parameters::{ListNetworksOptions, ListVolumesOptions};
use debug_core::Result;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::{PROJECT, is_running};
use crate::docker::{Endpoint, Engine, is_absent};
use crate::progress::Silent;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Inventory {
    containers: BTreeSet<String>,
    running: BTreeSet<String>,
    networks: BTreeSet<String>,
    volumes: BTreeSet<String>,
}

impl Inventory {
    async fn take(engine: &Engine, project: &str) -> Result<Self> {
        let labels = vec![format!("{PROJECT}={project}")];
        let filters = || Some(HashMap::from([("label".to_owned(), labels.clone())]));
        let (containers, networks, volumes) = tokio::join!(
            engine.labelled(&labels),
            engine.api.list_networks(Some(ListNetworksOptions { filters: filters() })),
            engine.api.list_volumes(Some(ListVolumesOptions { filters: filters() })),
        );
        let (containers, failed) = (containers?, |error| engine.problem("cannot list what the project has", error));
        Ok(Self {
            containers: containers.iter().filter_map(|container| container.id.clone()).collect(),
            running: containers
                .iter()
                .filter(|container| is_running(container))
                .filter_map(|container| container.id.clone())
                .collect(),
            networks: networks.map_err(failed)?.into_iter().filter_map(|network| network.id).collect(),
            volumes: volumes.map_err(failed)?.volumes.into_iter().flatten().map(|volume| volume.name).collect(),
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Restore {
    endpoint: Endpoint,
    project: String,
    before: Inventory,
    /// Taken once the service waits. What the user changes after that is not ours to undo.
    after: Option<Inventory>,
    /// The replicas that make way.
    replaced: Vec<String>,
}

impl Restore {
    pub async fn begin(engine: &Engine, project: &str, replaced: Vec<String>) -> Result<Self> {
        let before = Inventory::take(engine, project).await?;
        Ok(Self { endpoint: engine.endpoint.clone(), project: project.into(), before, after: None, replaced })
    }

    pub async fn settle(&mut self, engine: &Engine) -> Result<()> {
        self.after = Some(Inventory::take(engine, &self.project).await?);
        Ok(())
    }

    pub async fn perform(&self) -> Result<()> {
        self.perform_on(&Engine::connect_to(self.endpoint.clone(), Arc::new(Silent)).await?).await
    }

    /// Does all that it can, and then reports the first failure.
    pub async fn perform_on(&self, engine: &Engine) -> Result<()> {
        let before = &self.before;
        let after = match &self.after {
            Some(after) => after,
            None => &Inventory::take(engine, &self.project).await?,
        };
        // They get to shut down in order: their data may outlast them.
        let started = after.running.difference(&before.running);
        let mut outcomes: Vec<_> = join_all(started.map(|id| engine.api.stop_container(id, None)))
            .await
            .into_iter()
            .map(|outcome| outcome.map(drop))
            .collect();
        outcomes.extend(join_all(after.containers.difference(&before.containers).map(|id| engine.discard(id))).await);
        for id in &self.replaced {
            // The engine may still be stopping it for a client that was killed.
            if self.after.is_none() {
                let _ = engine.api.stop_container(id, None).await;
            }
            outcomes.push(engine.api.start_container(id, None).await.map(drop));
        }
        // The engine refuses those that have come into other use.
        join_all(after.networks.difference(&before.networks).map(|id| engine.api.remove_network(id))).await;
        join_all(after.volumes.difference(&before.volumes).map(|name| engine.remove_volume(name))).await;
        match outcomes.into_iter().filter_map(std::result::Result::err).find(|error| !is_absent(error)) {
            Some(error) => Err(engine
                .problem(format!("cannot put project `{}` back as it was", self.project), error)
                .hint("see `docker compose ps --all`")),
            None => Ok(()),
        }
    }
}
