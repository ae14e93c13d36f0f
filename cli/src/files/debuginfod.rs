//! Downloads debug files from the servers in `DEBUGINFOD_URLS`. The client does it: a sidecar may have no way out.

use std::env;
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use debug_core::elf::BuildId;
use debug_core::{Context, Problem, Result};
use orchestrator::Progress;
use ureq::tls::{RootCerts, TlsConfig};

use super::symbols::debug_file_id;
use crate::report;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A server may have to unpack a package before it answers. elfutils waits as long.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(90);

const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Servers {
    /// One that fails is dropped, or each library would wait for it again.
    urls: Mutex<Vec<String>>,
    /// Laid out as elfutils does, so gdb and gdbside share their downloads.
    cache: PathBuf,
}

impl Servers {
    pub fn from_environment() -> Self {
        let urls = env::var("DEBUGINFOD_URLS").unwrap_or_default();
        let urls: Vec<_> = urls.split_whitespace().filter(|url| url.contains("://")).map(str::to_owned).collect();
        let shared = || dirs::cache_dir().unwrap_or_else(env::temp_dir).join("debuginfod_client");
        Self { urls: urls.into(), cache: env::var_os("DEBUGINFOD_CACHE_PATH").map_or_else(shared, PathBuf::from) }
    }

    fn urls(&self) -> std::sync::MutexGuard<'_, Vec<String>> {
        self.urls.lock().expect("no holder panics")
    }

    pub fn is_empty(&self) -> bool {
        self.urls().is_empty()
    }

    pub fn give_up(&self) {
        if !std::mem::take(&mut *self.urls()).is_empty() {
            report::note("going on without debuginfod, which is too slow for a program that is held");
        }
    }

    pub fn download(&self, id: &BuildId, module: Option<&str>) -> Option<PathBuf> {
        let file = self.cache.join(id.to_string()).join("debuginfo");
        let urls = self.urls().clone();
        if !urls.is_empty() && debug_file_id(&file).as_ref() == Some(id) {
            return Some(file);
        }
        let title = format!("Downloading debug information for {}", module.map_or(id.to_string(), str::to_owned));
        let served = |url: &String| {
            fetch(url, id, &file, &title).unwrap_or_else(|problem| {
                report::note(&format!("going on without the debuginfod server {url}: {problem}"));
                self.urls().retain(|other| other != url);
                false
            })
        };
        urls.iter().any(served).then_some(file)
    }
}

/// False if the server does not have the file.
fn fetch(url: &str, id: &BuildId, destination: &Path, title: &str) -> Result<bool> {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let request = ureq::get(format!("{}/buildid/{id}/debuginfo", url.trim_end_matches('/'))).config().tls_config(tls);
    let request = request
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_recv_response(Some(RESPONSE_TIMEOUT))
        .timeout_recv_body(Some(DOWNLOAD_TIMEOUT))
        .build();
    let meter = report::Stderr.begin(title);
    let body = match request.call() {
        Err(ureq::Error::StatusCode(404)) => return Ok(false),
        response => response.context("the request failed")?.into_body(),
    };
    let (total, mut body) = (body.content_length().unwrap_or_default(), body.into_reader());
    let folder = destination.parent().expect("it is inside the cache");
    let mut save = || -> io::Result<_> {
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        let mut done = 0;
        while let copied @ 1.. = io::copy(&mut body.by_ref().take(1 << 18), &mut file)? {
            done += copied;
            meter.set_bytes(done, total.max(done));
        }
        file.flush().map(|()| file)
    };
    let file = save().with_context(|| format!("cannot download into {}", folder.display()))?;
    if debug_file_id(file.path()).as_ref() != Some(id) {
        return Err(Problem::new(format!("what it sent for the build id {id} does not match it")));
    }
    file.persist(destination).context("cannot keep the download")?;
    Ok(true)
}
