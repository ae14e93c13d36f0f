//! A payload on its way to an engine or a cluster: its name by content, and its files as a tar.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use debug_core::toolkit::{Manifest, Payload};
use debug_core::{Context, Result};
use futures_util::Stream;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;

use crate::Progress;
use crate::cache::{cache_folder, memo, remember};

const PIECE_BYTES: usize = 256 << 10;

pub struct Pack {
    /// Such as `gdb-3f2a9c0d11e84b67`. The same files have the same name on every machine.
    pub name: String,
    pub bytes: u64,
    manifest: Arc<Manifest>,
}

impl Pack {
    /// The name that `read` gave last time, if the payload cannot have changed since. Hashes none of its files.
    pub fn remembered_name(payload: &dyn Payload) -> Option<String> {
        std::fs::read_to_string(name_memo(payload)?).ok()
    }

    pub async fn read(payload: Arc<dyn Payload>) -> Result<Self> {
        tokio::task::spawn_blocking(move || {
            let memo = name_memo(&*payload);
            let manifest = payload.manifest()?;
            let mut hash = Sha256::new();
            write_tar(&manifest, Path::new(""), &mut hash)
                .with_context(|| format!("cannot read the files of {}", payload.name()))?;
            let name = format!("{}-{}", payload.name(), hex::encode(&hash.finalize()[..8]));
            // Without a writable cache, each start hashes again.
            let _ = memo.map(|memo| remember(&memo, &name));
            Ok(Self { name, bytes: manifest.bytes(), manifest: Arc::new(manifest) })
        })
        .await
        .expect("packing does not panic")
    }

    /// Like `read`, but hashes nothing where the name is remembered.
    pub async fn recall(payload: Arc<dyn Payload>) -> Result<Self> {
        let Some(name) = Self::remembered_name(&*payload) else { return Self::read(payload).await };
        let manifest =
            tokio::task::spawn_blocking(move || payload.manifest()).await.expect("packing does not panic")?;
        Ok(Self { name, bytes: manifest.bytes(), manifest: Arc::new(manifest) })
    }

    /// The tar, compressed. It is made once, and kept in the user's cache where there is one.
    pub async fn compressed(
        payload: Arc<dyn Payload>,
        name: &str,
        compression: Compression,
        progress: &dyn Progress,
    ) -> Result<Bytes> {
        let extension = if compression == Compression::Gzip { "gz" } else { "zst" };
        let place = cache_folder().map(|folder| folder.join(format!("{name}.tar.{extension}")));
        if let Some(bytes) = place.as_ref().and_then(|place| std::fs::read(place).ok()) {
            return Ok(bytes.into());
        }
        let what = format!("cannot pack {}", payload.name());
        let _meter = progress.begin(&format!("Packing {} (first use)", payload.name()));
        let manifest = Self::recall(payload).await?.manifest;
        let compress = move || {
            let bytes = compression.tar(&manifest)?;
            let _ = place.map(|place| remember(&place, &bytes));
            io::Result::Ok(bytes.into())
        };
        tokio::task::spawn_blocking(compress).await.expect("packing does not panic").context(&what)
    }

    /// A tar that holds the files below the relative path `folder`. It is made as it is read.
    pub fn tar(&self, folder: &str) -> impl Stream<Item = io::Result<Bytes>> + Send + use<> {
        let (sender, mut pieces) = mpsc::channel(4);
        let (manifest, folder) = (self.manifest.clone(), PathBuf::from(folder));
        tokio::task::spawn_blocking(move || {
            if let Err(error) = write_tar(&manifest, &folder, Pieces(&sender)) {
                let _ = sender.blocking_send(Err(error));
            }
        });
        futures_util::stream::poll_fn(move |context| pieces.poll_recv(context))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    /// For an image's own tools.
    Gzip,
    /// For the agent.
    Zstd,
}

impl Compression {
    fn tar(self, manifest: &Manifest) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                write_tar(manifest, Path::new(""), &mut encoder).and_then(|()| encoder.finish())
            }
            Self::Zstd => {
                let mut encoder = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
                write_tar(manifest, Path::new(""), &mut encoder).and_then(|()| encoder.finish())
            }
        }
    }
}

fn name_memo(payload: &dyn Payload) -> Option<PathBuf> {
    memo(payload.name(), &payload.fingerprint().ok()?)
}

fn write_tar(manifest: &Manifest, folder: &Path, destination: impl Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(BufWriter::with_capacity(PIECE_BYTES, destination));
    manifest.write_tar(folder, &mut archive)?;
    archive.into_inner()?.flush()
}

struct Pieces<'a>(&'a mpsc::Sender<io::Result<Bytes>>);

impl Write for Pieces<'_> {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(Bytes::copy_from_slice(piece))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
