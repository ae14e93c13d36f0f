//! `run pod/NAME`: a copy of the pod, whose program waits in the holder.

mod entrypoint;
mod isolation;
mod spec;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use debug_core::protocol::{Ending, WindowSize};
use debug_core::toolkit::{HOLDER, HOLDER_PROGRAM};
use debug_core::{Problem, Result};
use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::Instant;

pub use self::spec::ROOM;
use super::cluster::{is_against_policy, status_of};
use super::container::Container;
use super::pod::{Pod, State, text};
use super::{Cluster, carrier, find, pace};
use crate::janitor::{Chore, Pending};
use crate::progress::Silent;
use crate::{Held, Launch, Places, Pods, Program, Supplies};

pub async fn start(cluster: &Cluster, pods: &Pods, launch: &Launch, supplies: &Supplies) -> Result<Held> {
    let is_allowed = |option: &str| matches!(option, "--env" | "--env-file" | "--workdir" | "--entrypoint" | "--name");
    launch.options.allow_only(is_allowed, "a copy of a pod")?;
    let (original, container) = find::original(cluster, pods).await?;
    let _meter = cluster.progress.begin(&format!("Starting a copy of pod {}", original.name()));
    let metadata = isolation::metadata(cluster, &original, launch).await?;
    let (entrypoint, arguments) = entrypoint::command_line(cluster, &original, &container, launch, &metadata).await?;
    let command = arguments.first().or(entrypoint.first()).cloned();
    let mut spec = spec::copy(&original, &container, launch, supplies.privileged, cluster.places.share_volumes)?;
    spec::hold(&mut spec, &container, text(&metadata["name"]), [entrypoint, arguments].concat());
    if !cluster.places.share_volumes
        && spec["volumes"].as_array().is_some_and(|volumes| volumes.iter().any(spec::is_shared))
    {
        cluster
            .progress
            .note("the copy mounts the pod's claims and host paths read-only; `--share-volumes` lets it write");
    }

    let roomy = spec::with_room(&original, &container, &spec);
    let choices: Vec<_> = roomy.into_iter().chain([spec]).collect();
    let copy = Copy::create(cluster, &metadata, &choices).await?;
    let starting = async {
        let pod = copy.wait(&container, |state| *state == State::Running).await?;
        Ok((
            Container::new(cluster, &pod, &container),
            cluster.attach(&copy.name, &container, launch.terminal.is_some()).await?,
        ))
    };
    let (instance, remote) = match starting.await {
        Ok((instance, remote)) => (Arc::new(instance), remote),
        Err(problem) => return copy.delete().await.and(Err(problem)),
    };
    if launch.keep {
        copy.removal.dismiss();
    }
    let program = CopiedProgram { copy, instance: instance.clone(), sizes: remote.sizes };
    let mut input = remote.input;
    if let Some(size) = launch.terminal {
        program.resize(size).await;
        input = crate::terminal::end_with_key(input);
    }
    Ok(Held { instance, command, input, output: remote.output, program: Box::new(program) })
}

/// A pod of ours, with the holder in a ConfigMap of the same name that goes away with it.
struct Copy {
    cluster: Cluster,
    name: String,
    removal: Pending,
}

impl Copy {
    /// Takes the first of the specifications that the namespace's quotas and policies allow.
    async fn create(cluster: &Cluster, metadata: &Value, specs: &[Value]) -> Result<Self> {
        let name = text(&metadata["name"]).to_owned();
        let post = async |plural, object: Value| {
            cluster.send(Method::POST, &cluster.url("", plural, &[]), Some(&object)).await
        };
        let token = text(&metadata["labels"][crate::docker::labels::TOKEN]).to_owned();
        let places = Places { namespace: Some(cluster.namespace.clone()), ..Places::clone(&cluster.places) };
        let removal = Pending::announce(&Chore::Kubernetes(Removal { places, name: name.clone(), token }.into()));
        let mut specs = specs.iter().peekable();
        let pod = loop {
            let spec = specs.next().expect("the last choice ends the loop");
            match post("pods", json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})).await {
                Err(error) if is_against_policy(&error) && specs.peek().is_some() => {}
                created => break created.map_err(|error| cluster.problem("cannot create a copy of the pod", error))?,
            }
        };
        let copy = Self { cluster: cluster.clone(), name, removal };
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": copy.name, "uid": pod["metadata"]["uid"]});
        let holder = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": copy.name, "ownerReferences": [owner]},
            "binaryData": {HOLDER: k8s_openapi::ByteString(HOLDER_PROGRAM.into())},
        });
        match post("configmaps", holder).await {
            Ok(_) => Ok(copy),
            Err(error) => copy.delete().await.and(Err(cluster.problem("cannot give the copy its holder", error))),
        }
    }

    async fn wait(&self, container: &str, is_awaited: fn(&State) -> bool) -> Result<Pod> {
        let since = Instant::now();
        loop {
            pace::pause(since).await;
            let pod = self.cluster.pod(&self.name).await?;
            let reason = match pod.state(container) {
                state if is_awaited(&state) => return Ok(pod),
                State::Stuck(reason) => reason,
                State::Ended(ending) => format!("it exited with status {}", ending.status()),
                State::Starting | State::Running => {
                    carrier::check_patience(since, &self.name)?;
                    continue;
                }
            };
            return Err(Problem::new(format!("the copy of the pod cannot start: {reason}")).hint(
                "it needs all that the original does, a second time: its images, room on a node, and its volumes",
            ));
        }
    }

    async fn delete(&self) -> Result<()> {
        delete(&self.cluster, &self.name).await?;
        self.removal.dismiss();
        Ok(())
    }
}

async fn delete(cluster: &Cluster, name: &str) -> Result<()> {
    let url = cluster.url("", &format!("pods/{name}"), &[("gracePeriodSeconds", "0")]);
    match cluster.send(Method::DELETE, &url, None).await {
        Err(error) if status_of(&error) != Some(404) => {
            Err(cluster.problem(format!("cannot delete pod `{name}`"), error))
        }
        _ => Ok(()),
    }
}

/// The janitor's chore.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Removal {
    places: Places,
    name: String,
    token: String,
}

impl Removal {
    pub async fn perform(&self) -> Result<()> {
        let cluster = Cluster::connect(&self.places, Arc::new(Silent)).await?;
        // The server may still be working on the client's last request.
        for _ in 0..10 {
            match cluster.pod(&self.name).await {
                // A name that the user chose may be another pod's.
                Ok(pod) if pod.0["metadata"]["labels"][crate::docker::labels::TOKEN] != *self.token => break,
                Ok(_) => return delete(&cluster, &self.name).await,
                Err(_) => tokio::time::sleep(Duration::from_millis(500)).await,
            }
        }
        Ok(())
    }
}

struct CopiedProgram {
    copy: Copy,
    instance: Arc<Container>,
    sizes: mpsc::UnboundedSender<WindowSize>,
}

#[async_trait]
impl Program for CopiedProgram {
    async fn resize(&self, size: WindowSize) {
        let _ = self.sizes.send(size);
    }

    async fn wait(&self) -> Result<Ending> {
        Ok(self.instance.wait(Duration::MAX).await?.expect("it waits for ever"))
    }

    async fn remove(&self) -> Result<()> {
        self.copy.delete().await
    }
}
