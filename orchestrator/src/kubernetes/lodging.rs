//! Gets an agent running in a carrier, and uploads what the carrier does not have yet.
//!
//! The image's own tools receive the agent. The agent then receives the debugger.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use debug_core::protocol::{Site, ToolkitSource};
use debug_core::toolkit::lodging::{self, FOLDER};
use debug_core::toolkit::{AGENT_COMMAND, Payload};
use debug_core::{Problem, Result};
use futures_util::{StreamExt, stream};
use tokio::sync::{Mutex, OnceCell};

use super::Cluster;
use super::carrier::{Carrier, Tools};
use super::container::Container;
use super::upload::{begin, send, send_agent};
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
        let pack = async || {
            let name = self.name(supplies.agent.clone()).await?;
            Pack::compressed(supplies.agent.clone(), &name, Compression::Gzip, &*cluster.progress).await
        };
        self.gzipped_agent.get_or_try_init(pack).await.cloned()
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
        let tar = Pack::compressed(Arc::clone(payload), name, Compression::Zstd, &*target.cluster.progress).await?;
        let meter = target.cluster.progress.begin(&format!("Sending {} to pod {}", payload.name(), target.pod));
        let total = tar.len() as u64;
        let pieces = stream::iter([Bytes::copy_from_slice(&total.to_be_bytes()), tar].map(Ok)).boxed();
        // An agent that fails says why, which the greeting then reports.
        let _ = send(pieces, &mut remote.input, |sent| meter.set_bytes(sent.min(total), total)).await;
        tracing::debug!("sent the toolkit");
    }
    let source =
        toolkit.map_or(ToolkitSource::Installed, |(_, name)| ToolkitSource::Packed(format!("{FOLDER}/{name}")));
    let (reader, words) = split_output(remote.output);
    Agent::new((reader, remote.input), site, source, words).greeted().await
}
