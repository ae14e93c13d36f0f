//! Keeps each payload in a volume of the engine.
//!
//! A volume cannot be renamed or relabelled once it is full. So the files go into one with a random name, and an empty
//! one that is named by their content, the seal, then points at it. Nobody sees half a toolkit, and the first seal wins.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bollard::models::{
    ContainerCreateBody, HostConfig, Mount, MountType, MountVolumeOptions, Volume, VolumeCreateRequest,
};
use bollard::query_parameters::{ListVolumesOptions, UploadToContainerOptions};
use debug_core::Result;
use debug_core::toolkit::Payload;
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;

use super::Engine;
use super::chore::Thing;
use super::labels::{self, role};
use crate::pack::Pack;
use crate::{Meter, Supplies, Toolkit};

const RECENT: Duration = Duration::from_secs(1);

pub type RecentVolumes = tokio::sync::Mutex<Option<(Instant, Arc<[Volume]>)>>;

/// A payload that the engine has.
pub struct Stored {
    pub payload: String,
    pub volume: String,
    /// Whether the engine is rootless or remaps users. The seal remembers, since asking takes as long as a sidecar.
    pub user_namespace: bool,
}

impl Stored {
    pub fn mount(&self, folder: &str, read_only: bool) -> Mount {
        let labels = Some(labels::of([(labels::ROLE, role::HOLLOW)]));
        Mount {
            typ: Some(MountType::VOLUME),
            source: Some(self.volume.clone()),
            target: Some(folder.into()),
            read_only: Some(read_only),
            volume_options: Some(MountVolumeOptions { no_copy: Some(true), labels, ..Default::default() }),
            ..Default::default()
        }
    }
}

impl Engine {
    /// Makes sure that the engine has all the supplies. The agent comes first in the answer.
    pub(crate) async fn stock(&self, supplies: &Supplies) -> Result<Vec<Stored>> {
        let mut payloads: Vec<Arc<dyn Payload>> = vec![supplies.agent.clone()];
        match &supplies.toolkit {
            Some(Toolkit::Packed(payload)) => payloads.push(payload.clone()),
            Some(Toolkit::Image(image)) => drop(self.image(image, crate::Pull::Missing).await?),
            Some(Toolkit::InProgram) | None => {}
        }
        self.stock_payloads(payloads).await
    }

    pub(super) async fn stock_payloads(&self, payloads: Vec<Arc<dyn Payload>>) -> Result<Vec<Stored>> {
        let volumes = self.recent_volumes().await?;
        let known = payloads.iter().map(|payload| recall(&**payload, &volumes));
        if let Some(stored) = known.collect() {
            return Ok(stored);
        }
        let _alone = self.stocking.lock().await;
        let (volumes, ()) = tokio::try_join!(self.volumes(), self.check_fitness())?;
        let stored = try_join_all(payloads.into_iter().map(|payload| self.store(payload, &volumes))).await;
        self.recent_volumes.lock().await.take();
        stored
    }

    /// One command asks several times, and for many targets at once.
    pub(super) async fn recent_volumes(&self) -> Result<Arc<[Volume]>> {
        let mut recent = self.recent_volumes.lock().await;
        match recent.as_ref().filter(|(time, _)| time.elapsed() < RECENT) {
            Some((_, volumes)) => Ok(volumes.clone()),
            None => {
                let volumes = self.volumes().await?.into();
                Ok(recent.insert((Instant::now(), volumes)).1.clone())
            }
        }
    }

    pub(super) async fn volumes(&self) -> Result<Vec<Volume>> {
        let filters = Some([("label".to_owned(), vec![labels::ROLE.to_owned()])].into());
        let listed = self.api.list_volumes(Some(ListVolumesOptions { filters })).await;
        Ok(listed.map_err(|error| self.problem("cannot list volumes", error))?.volumes.unwrap_or_default())
    }

    async fn store(&self, payload: Arc<dyn Payload>, volumes: &[Volume]) -> Result<Stored> {
        if let Some(stored) = recall(&*payload, volumes) {
            return Ok(stored);
        }
        let meter = self.progress.begin(&format!("Packing {} (first use)", payload.name()));
        let pack = Pack::read(payload.clone()).await?;
        if let Some(stored) = find(payload.name(), &pack.name, volumes) {
            return Ok(stored);
        }
        let failed = |error| self.problem(format!("cannot store {} in a volume", payload.name()), error);
        let seal = seal_name(&pack.name);
        if volumes.iter().any(|volume| volume.name == seal) {
            self.remove_volume(&seal).await.map_err(failed)?;
        }

        let files = format!("{seal}-{}", crate::random_word());
        let removal = self.announce(Thing::Volume(files.clone()));
        let request = |name: &str, labels| VolumeCreateRequest {
            name: Some(name.into()),
            labels: Some(labels),
            ..Default::default()
        };
        self.api.create_volume(request(&files, labels::of([(labels::ROLE, role::FILES)]))).await.map_err(failed)?;
        let mut stored = Stored { payload: payload.name().into(), volume: files.clone(), user_namespace: false };
        (stored.user_namespace, ()) = tokio::try_join!(self.has_user_namespace(), self.fill(&stored, &pack, meter))?;

        // Once sealed it may be in another's use, whatever becomes of this process.
        removal.dismiss();
        let user_namespace = stored.user_namespace.to_string();
        let labels = [(labels::ROLE, role::SEAL), (labels::FILES, &files), (labels::USER_NAMESPACE, &user_namespace)];
        let sealed = self.api.create_volume(request(&seal, labels::of(labels))).await.map_err(failed)?;
        if let Some(winner) = sealed.labels.get(labels::FILES).filter(|&winner| *winner != files) {
            let _ = self.remove_volume(&files).await;
            stored.volume.clone_from(winner);
        }
        Ok(stored)
    }

    async fn fill(&self, stored: &Stored, pack: &Pack, meter: Box<dyn Meter>) -> Result<()> {
        let planned = self.plan(role::FILLER, None);
        let body = ContainerCreateBody {
            entrypoint: Some(vec!["/never-started".into()]),
            host_config: Some(HostConfig {
                mounts: Some(vec![stored.mount("/files", false)]),
                network_mode: Some("none".into()),
                ..Default::default()
            }),
            ..Default::default()
        };
        let id = self.create_on_base(&planned, body).await?;
        let (mut sent, total) = (0, pack.bytes);
        let tar = pack.tar("").inspect_ok(move |piece| {
            sent += piece.len() as u64;
            meter.set_bytes(sent.min(total), total);
        });
        let options = UploadToContainerOptions { path: "/files".into(), ..Default::default() };
        let uploaded = self.api.upload_to_container(&id, Some(options), bollard::body_try_stream(tar)).await;
        if self.remove_container(&id, false).await.is_ok() {
            planned.removal.dismiss();
        }
        uploaded.map_err(|error| self.problem(format!("cannot copy {} to the engine", stored.payload), error))
    }

    async fn has_user_namespace(&self) -> Result<bool> {
        let info = self.api.info().await.map_err(|error| self.problem("cannot read the engine's settings", error))?;
        Ok(info.security_options.iter().flatten().any(|option| matches!(&**option, "name=rootless" | "name=userns")))
    }
}

fn seal_name(pack: &str) -> String {
    format!("gdbside-{pack}")
}

fn recall(payload: &dyn Payload, volumes: &[Volume]) -> Option<Stored> {
    find(payload.name(), &Pack::remembered_name(payload)?, volumes)
}

fn find(payload: &str, pack: &str, volumes: &[Volume]) -> Option<Stored> {
    let named = |name: &str| volumes.iter().find(|volume| volume.name == name);
    let seal = named(&seal_name(pack))?;
    let files = named(seal.labels.get(labels::FILES)?)?;
    let user_namespace = seal.labels.get(labels::USER_NAMESPACE)? == "true";
    (files.labels.get(labels::ROLE)? == role::FILES).then(|| Stored {
        payload: payload.into(),
        volume: files.name.clone(),
        user_namespace,
    })
}
