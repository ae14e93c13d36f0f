//! Makes containers that do not stay behind when the client is killed before they have started.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bollard::errors::Error;
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::CreateContainerOptions;
use debug_core::Result;
use serde::{Deserialize, Serialize};

use super::Engine;
use super::endpoint::Endpoint;
use super::labels::{self, role};
use crate::janitor::{self, Pending};
use crate::progress::Silent;

/// The engine may still be working on the client's last request.
const ATTEMPTS: u32 = 100;
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chore {
    endpoint: Endpoint,
    thing: Thing,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Thing {
    Container { token: String, force: bool },
    Volume(String),
}

impl Chore {
    pub async fn perform(&self) -> Result<()> {
        let engine = Engine::connect_to(self.endpoint.clone(), Arc::new(Silent)).await?;
        let mut was_listed = false;
        for _ in 0..ATTEMPTS {
            let done = match &self.thing {
                Thing::Container { token, force } => {
                    let found = engine.labelled(&[format!("{}={token}", labels::TOKEN)]).await?;
                    // Docker lists a container that it is still making, and answers its removal with "no such container".
                    for id in found.iter().filter_map(|container| container.id.as_deref()) {
                        was_listed = true;
                        let _ = engine.remove_container(id, *force).await;
                    }
                    was_listed && found.is_empty()
                }
                Thing::Volume(name) => engine.remove_volume(name).await.is_ok(),
            };
            if done {
                break;
            }
            tokio::time::sleep(PAUSE).await;
        }
        Ok(())
    }
}

/// A container that is about to be made.
pub struct Planned {
    pub name: String,
    pub labels: HashMap<String, String>,
    pub removal: Pending,
}

impl Engine {
    pub(super) fn announce(&self, thing: Thing) -> Pending {
        Pending::announce(&janitor::Chore::Docker(Chore { endpoint: self.endpoint.clone(), thing }))
    }

    pub(crate) fn plan(&self, role: &str, name: Option<&str>) -> Planned {
        let token = crate::random_word();
        let name = name.map_or_else(|| format!("gdbside-{role}-{token}"), str::to_owned);
        let labels = labels::of([(labels::ROLE, role), (labels::NAME, &name), (labels::TOKEN, &token)]);
        // A running agent is never killed: it may be letting go of the target.
        Planned { name, labels, removal: self.announce(Thing::Container { token, force: role != role::SIDECAR }) }
    }

    /// Returns the container's id.
    pub(super) async fn create(&self, planned: &Planned, mut body: ContainerCreateBody) -> Result<String, Error> {
        body.labels.get_or_insert_default().extend(planned.labels.clone());
        let options = CreateContainerOptions { name: Some(planned.name.clone()), ..Default::default() };
        Ok(self.api.create_container(Some(options), body).await?.id)
    }
}
