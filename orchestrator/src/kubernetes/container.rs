//! A running container of a pod as a target.

use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use debug_core::Result;
use debug_core::protocol::{Channel, Ending, Placement, Scope, Site};
use futures_util::stream::BoxStream;
use futures_util::{AsyncBufReadExt, StreamExt};
use tokio::time::Instant;

use super::carrier::{self, Carrier};
use super::pod::{Pod, items};
use super::{Cluster, find, limits, lodging, pace};
use crate::{Agent, Instance, Supplies};

/// How long the kubelet may take to report the end of a container whose processes are gone.
const EXIT_DELAY: Duration = Duration::from_secs(5);

pub struct Container {
    pub cluster: Cluster,
    pub pod: String,
    pub container: String,
    pub id: String,
    name: String,
    /// The pod as it was found, which saves the first agent a request. As text, a thousand take little memory.
    found: Mutex<Option<String>>,
}

impl Container {
    pub fn new(cluster: &Cluster, pod: &Pod, container: &str) -> Self {
        let found =
            serde_json::json!({"metadata": {"name": pod.name()}, "spec": pod.spec(), "status": pod.0["status"]});
        Self {
            cluster: cluster.clone(),
            pod: pod.name().into(),
            container: container.into(),
            id: pod.container_id(container).into(),
            name: Self::name_of(pod, container),
            found: Mutex::new(Some(found.to_string())),
        }
    }

    pub fn name_of(pod: &Pod, container: &str) -> String {
        match items(&pod.spec()["containers"]).all(|only| only["name"] == container) {
            true => format!("pod/{}", pod.name()),
            false => format!("pod/{}:{container}", pod.name()),
        }
    }

    /// Waits for its end, for ever or until `patience` is over.
    pub async fn wait(&self, patience: Duration) -> Result<Option<Ending>> {
        let since = Instant::now();
        loop {
            let ending = self.cluster.pod(&self.pod).await?.ending(&self.container, &self.id);
            if ending.is_some() || since.elapsed() > patience {
                return Ok(ending);
            }
            pace::pause(since).await;
        }
    }

    fn site(&self, pod: &Pod, carrier: &Carrier) -> Site {
        Site {
            description: format!("`{}`", self.name),
            scope: Scope::Container { id: pod.container_id(&self.container).into() },
            placement: Placement::Sidecar { shared_pids: pod.shares_pids() },
            refusal_hint: carrier.powers.refusal_hint(&self.name),
            limits: limits::of(pod, &self.container),
        }
    }
}

#[async_trait]
impl Instance for Container {
    fn name(&self) -> &str {
        &self.name
    }

    async fn start_agent(&self, supplies: &Supplies) -> Result<Agent> {
        let cluster = &self.cluster;
        let found = self.found.lock().expect("no holder panics").take();
        let pod = match found.and_then(|found| serde_json::from_str(&found).ok()) {
            Some(found) => Pod(found),
            None => cluster.pod(&self.pod).await?,
        };
        find::check_running(&pod, &self.container)?;
        if supplies.toolkit.is_some() {
            limits::cautions(&pod, &self.container, supplies.privileged)
                .iter()
                .for_each(|note| cluster.progress.note(note));
        }
        let start =
            async |carrier: &Carrier| lodging::start_agent(self, carrier, supplies, self.site(&pod, carrier)).await;
        if let Some(carrier) = carrier::reusable(&pod, &self.container, supplies) {
            // It may have ended a moment ago, or be of no use. A new one then shows what is wrong.
            match start(&carrier).await {
                Ok(agent) => return Ok(agent),
                Err(problem) => tracing::debug!(%problem, "cannot reuse the carrier"),
            }
        }
        let (carrier, _) =
            tokio::try_join!(carrier::add(self, &pod, supplies, true), cluster.packs.prepare(cluster, supplies))?;
        match start(&carrier).await {
            // The target's image may have the tools, but no folder that its user can write.
            Err(problem) if carrier.is_targets_image => {
                tracing::debug!(%problem, "the target's image is no carrier");
                start(&carrier::add(self, &pod, supplies, false).await?).await
            }
            outcome => outcome,
        }
    }

    async fn output(&self) -> Option<BoxStream<'static, (Channel, Bytes)>> {
        let query = [("container", &*self.container), ("follow", "true"), ("tailLines", "0")];
        let request = http::Request::get(self.cluster.url("", &format!("pods/{}/log", self.pod), &query));
        let log = Box::pin(self.cluster.client.request_stream(request.body(Vec::new()).ok()?).await.ok()?);
        let pieces = futures_util::stream::unfold(log, |mut log| async {
            let piece = Bytes::copy_from_slice(log.fill_buf().await.ok().filter(|piece| !piece.is_empty())?);
            log.consume_unpin(piece.len());
            Some(((Channel::Stdout, piece), log))
        });
        Some(pieces.fuse().boxed())
    }

    async fn ending(&self) -> Option<Ending> {
        self.wait(EXIT_DELAY).await.ok()?
    }
}
