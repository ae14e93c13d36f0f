//! Gets an agent running in a carrier, and uploads what the carrier does not have yet.
//!
//! The image's own tools receive the agent. The agent then receives the debugger.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use debug_core::protocol::{Site, ToolkitSource};
use debug_core::toolkit::lodging::{self, FOLDER};
use debug_core::toolkit::{AGENT_COMMAND, Payload};
use debug_core::{Context, Problem, Result};
use futures_util::StreamExt;
use tokio::io::AsyncReadExt;
use tokio::sync::{Mutex, OnceCell};
use tokio_util::io::ReaderStream;

use super::Cluster;
use super::carrier::{Carrier, Tools};
use super::container::Container;
use super::upload::{begin, send_agent, upload};
use crate::agent::split_output;
use crate::pack::{Compression, Pack};
use crate::{Agent, Supplies, Toolkit};

/// Each payload is read once, however many pods it goes to.
#[derive(Default)]
pub struct Packs {
    packs: Mutex<HashMap<String, Arc<Pack>>>,
    gzipped_agent: OnceCell<Bytes>,
}

impl Packs {
    pub async fn get(&self, payload: Arc<dyn Payload>) -> Result<Arc<Pack>> {
        let mut packs = self.packs.lock().await;
        if !packs.contains_key(payload.name()) {
            packs.insert(payload.name().into(), Arc::new(Pack::recall(payload.clone()).await?));
        }
        Ok(packs[payload.name()].clone())
    }

    async fn name(&self, payload: Arc<dyn Payload>) -> Result<String> {
        match Pack::remembered_name(&*payload) {
            Some(name) => Ok(name),
            None => Ok(self.get(payload).await?.name.clone()),
        }
    }

    pub async fn gzipped_agent(&self, cluster: &Cluster, supplies: &Supplies) -> Result<Bytes> {
        let read = async || {
            let (agent, mut bytes) = (supplies.agent.clone(), Vec::new());
            let name = self.name(agent.clone()).await?;
            let mut file = Pack::compressed(agent, &name, Compression::Gzip, &*cluster.progress).await?;
            file.read_to_end(&mut bytes).await.context("cannot read the packed agent").map(|_| bytes.into())
        };
        self.gzipped_agent.get_or_try_init(read).await.cloned()
    }

    /// Does the work on this machine ahead of an upload.
    pub async fn prepare(&self, cluster: &Cluster, supplies: &Supplies) -> Result<()> {
        let toolkit = async {
            let Some(Toolkit::Packed(payload)) = &supplies.toolkit else { return Ok(()) };
            let name = self.name(payload.clone()).await?;
            Pack::compressed(payload.clone(), &name, Compression::Zstd, &*cluster.progress).await.map(drop)
        };
        tokio::try_join!(self.gzipped_agent(cluster, supplies), toolkit).map(drop)
    }
}

pub async fn start_agent(target: &Container, carrier: &Carrier, supplies: &Supplies, site: Site) -> Result<Agent> {
    let packs = &target.cluster.packs;
    let agent = packs.name(supplies.agent.clone()).await?;
    let toolkit = match &supplies.toolkit {
        Some(Toolkit::Packed(payload)) => Some((payload, packs.name(payload.clone()).await?)),
        _ => None,
    };
    let lodge = async |folder: &str| {
        let program = format!("{FOLDER}/{folder}/{}", AGENT_COMMAND[0]);
        let mut command = vec![&*program, lodging::LODGE, folder, &agent];
        command.extend(toolkit.as_ref().map(|(_, name)| &**name));
        begin(target, carrier, &command).await
    };
    let present = if carrier.has_started { lodge(&agent).await?.ok() } else { None };
    let (answer, mut remote) = match present {
        Some(started) => started,
        None => {
            let stage = format!("stage-{}", crate::random_word());
            send_agent(target, carrier, supplies, &stage).await?;
            let started = lodge(&stage).await?.map_err(|complaint| {
                Problem::new(format!("the agent does not start in pod `{}`: {complaint}", target.pod))
                    .hint("the agent is this executable, so the pod's node must be x86-64 Linux too")
            })?;
            if carrier.tools == Tools::Tar {
                let (program, idle) =
                    (format!("{FOLDER}/{agent}/{}", AGENT_COMMAND[0]), target.cluster.places.carrier_idle());
                drop(begin(target, carrier, &[&program, lodging::KEEP, &idle.as_secs().to_string()]).await?);
            }
            started
        }
    };
    tracing::debug!("the agent runs");
    if let Some((payload, name)) = toolkit.as_ref().filter(|_| answer == lodging::SEND_TOOLKIT) {
        let file = Pack::compressed(Arc::clone(payload), name, Compression::Zstd, &*target.cluster.progress).await?;
        let bytes = file.metadata().await.context("cannot read the packed toolkit")?.len();
        let meter = target.cluster.progress.begin(&format!("Sending {} to pod {}", payload.name(), target.pod));
        let length = futures_util::stream::iter([Ok(Bytes::copy_from_slice(&bytes.to_be_bytes()))]);
        let pieces = length.chain(ReaderStream::with_capacity(file, 256 << 10));
        // An agent that fails says why, which the greeting then reports.
        let _ = upload(pieces.boxed(), &mut remote.input, Some((meter, bytes))).await;
        tracing::debug!("sent the toolkit");
    }
    let source =
        toolkit.map_or(ToolkitSource::Installed, |(_, name)| ToolkitSource::Packed(format!("{FOLDER}/{name}")));
    let (reader, words) = split_output(remote.output);
    Agent::greet((reader, remote.input), site, source, words).await
}
