//! Serves the user's sources and debug files to agents. An agent names what it wants, but never where to read it.

mod debuginfod;
mod sources;
mod symbols;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use debug_core::protocol::link::{CHUNK_BYTES, Sender};
use debug_core::protocol::{Answer, ToAgent, Wanted};
use tokio::io::AsyncReadExt;

use self::debuginfod::Servers;
pub use self::sources::{Sources, closest};
use self::symbols::Symbols;
use crate::options::FileOptions;
use crate::report;

pub struct Files {
    pub sources: Sources,
    symbols: Symbols,
    servers: Servers,
}

impl Files {
    /// Reads nothing until something is asked for.
    pub fn new(options: &FileOptions) -> Arc<Self> {
        Arc::new(Self {
            sources: Sources::new(options.sources.clone()),
            symbols: Symbols::new(options.symbols.clone()),
            servers: Servers::from_environment(),
        })
    }

    /// Whether it is worth an agent's while to ask for debug files.
    pub fn has_debug_files(&self) -> bool {
        !self.symbols.is_empty() || !self.servers.is_empty()
    }

    /// Blocks, perhaps for a download.
    pub fn find(&self, wanted: &Wanted) -> Option<PathBuf> {
        match wanted {
            Wanted::Source(path) => self.sources.find(path),
            Wanted::DebugFile { build_id, module } => {
                let module = module.as_deref();
                self.symbols.find(build_id, module).or_else(|| self.servers.download(build_id, module))
            }
        }
    }

    /// Answers an agent's question. Spawn it, so that the agent's other messages are read meanwhile.
    pub async fn serve(self: Arc<Self>, wanted: Wanted, agent: Sender<ToAgent>) {
        self.serve_within(Duration::MAX, wanted, agent).await;
    }

    /// For a target that waits meanwhile. After one download that takes too long, there are no more.
    pub async fn serve_within(self: Arc<Self>, patience: Duration, wanted: Wanted, agent: Sender<ToAgent>) {
        let files = self.clone();
        let search = tokio::time::timeout(patience, tokio::task::spawn_blocking(move || files.find(&wanted))).await;
        let found = search.inspect_err(|_| self.servers.give_up()).ok().and_then(Result::ok).flatten();
        let answer = match found {
            Some(path) => send(&path, &agent).await.unwrap_or_else(|error| {
                report::note(&format!("cannot read {}: {error}", path.display()));
                Answer::Nothing
            }),
            None => Answer::Nothing,
        };
        agent.send(&ToAgent::Answer(answer));
    }
}

async fn send(path: &Path, agent: &Sender<ToAgent>) -> std::io::Result<Answer> {
    let mut file = tokio::fs::File::open(path).await?;
    loop {
        let mut chunk = BytesMut::with_capacity(CHUNK_BYTES);
        if file.read_buf(&mut chunk).await? == 0 {
            return Ok(Answer::File);
        }
        agent.send(&ToAgent::Chunk(chunk.freeze()));
        if agent.flush().await.is_err() {
            return Ok(Answer::Nothing);
        }
    }
}
