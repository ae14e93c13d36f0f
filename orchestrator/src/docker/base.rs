//! The empty image that sidecars run on. All their files come from volumes, which start gdb faster than layers do.

use std::io;

use bollard::models::ContainerCreateBody;
use bollard::query_parameters::ImportImageOptions;
use debug_core::{Context, Result};
use futures_util::TryStreamExt;
use serde_json::json;
use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header};

use super::chore::Planned;
use super::engine::is_absent;
use super::{Engine, labels};

/// Under `localhost`, no engine looks for it in a public registry.
pub const IMAGE: &str = "localhost/gdbside-sidecar:1";

impl Engine {
    /// Creates a container from the empty image, which is made if the engine lacks it.
    pub(super) async fn create_on_base(&self, planned: &Planned, mut body: ContainerCreateBody) -> Result<String> {
        body.image = Some(IMAGE.into());
        let created = match self.create(planned, body.clone()).await {
            Err(error) if is_absent(&error) => {
                self.load_base().await?;
                self.create(planned, body).await
            }
            other => other,
        };
        created.map_err(|error| self.problem("cannot create the sidecar", error))
    }

    pub(super) async fn load_base(&self) -> Result<()> {
        let archive = bollard::body_full(archive().context("cannot make the sidecar's image")?.into());
        let loading = self.api.import_image(ImportImageOptions::default(), archive, None);
        let loaded = loading.try_collect::<Vec<_>>().await;
        loaded.map(drop).map_err(|error| self.problem("cannot load the sidecar's image", error))
    }
}

/// The image as `docker save` would write it. It has the same id each time, so loading it twice leaves no orphan.
fn archive() -> io::Result<Vec<u8>> {
    let layer = tar([("tmp", EntryType::Directory, 0o1777, Vec::new())])?;
    let settings = json!({
        "os": "linux",
        "architecture": "amd64",
        "config": {"Labels": {labels::ROLE: labels::role::BASE}},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", hex::encode(Sha256::digest(&layer)))]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]);
    let [settings, manifest] = [settings, manifest].map(|json| json.to_string().into_bytes());
    let files = [("layer.tar", layer), ("config.json", settings), ("manifest.json", manifest)];
    tar(files.map(|(name, content)| (name, EntryType::Regular, 0o644, content)))
}

pub(super) fn tar<const N: usize>(entries: [(&str, EntryType, u32, Vec<u8>); N]) -> io::Result<Vec<u8>> {
    let mut archive = Builder::new(Vec::new());
    for (name, kind, mode, content) in entries {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, name, &content[..])?;
    }
    archive.into_inner()
}
