//! An engine across a network. The library's own transport connects anew for each request, which doubles its round
//! trips and triples them under TLS, and it lets the kernel hold back small writes.

use std::error::Error as StdError;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bollard::errors::Error;
use bollard::{BollardRequest, Docker};
use http::uri::Authority;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio::time::timeout;

use super::engine::{CONNECT_PATIENCE, OLDEST_API, TIMEOUT_SECONDS};

/// Short, since a router may forget an idle connection without a word.
const IDLE: Duration = Duration::from_secs(10);

/// `address` is `HOST[:PORT]`, and `tls` the folder of its certificates.
pub fn open(address: &str, tls: Option<&Path>) -> Result<Docker, Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_PATIENCE));
    let connector = HttpsConnector::from((tcp, tls_settings(tls)?));
    let client = Client::builder(TokioExecutor::new()).pool_idle_timeout(IDLE).build(connector);
    let has_answered = Arc::new(AtomicBool::new(false));
    let send = move |mut request: BollardRequest| {
        let (client, has_answered) = (client.clone(), has_answered.clone());
        Box::pin(async move {
            // Without a version a request gets the engine's own, which so need not be asked for.
            *request.uri_mut() = request.uri().to_string().replacen(&format!("/v{OLDEST_API}/"), "/", 1).parse()?;
            // A tunnel accepts connections when nothing is behind it.
            let patience = if has_answered.load(Relaxed) { Duration::MAX } else { CONNECT_PATIENCE };
            let response = timeout(patience, client.request(request)).await.map_err(|_| Error::RequestTimeoutError)?;
            has_answered.store(true, Relaxed);
            Ok(response?)
        })
    };
    let (scheme, usual_port) = if tls.is_some() { ("https", 2376) } else { ("http", 2375) };
    let lacks_port = address.parse::<Authority>().is_ok_and(|authority| authority.port().is_none());
    let address =
        Some(if lacks_port { format!("{scheme}://{address}:{usual_port}") } else { format!("{scheme}://{address}") });
    // The library still reads the answers by this version, and by the oldest it takes nothing for granted.
    Docker::connect_with_custom_transport(send, address, TIMEOUT_SECONDS, &OLDEST_API)
}

fn tls_settings(folder: Option<&Path>) -> Result<ClientConfig, Error> {
    #[expect(deprecated, reason = "the process has one provider, which `main` installs")]
    let (builder, mut roots) = (ClientConfig::builder(), RootCertStore::empty());
    let Some(folder) = folder else { return Ok(builder.with_root_certificates(roots).with_no_client_auth()) };
    let [authority, certificate, key] = ["ca.pem", "cert.pem", "key.pem"].map(|file| folder.join(file));
    roots.add_parsable_certificates(certificates(&authority)?);
    let builder = builder.with_root_certificates(roots);
    // An engine need not ask its clients for one.
    if !certificate.exists() {
        return Ok(builder.with_no_client_auth());
    }
    let private = PrivateKeyDer::from_pem_file(&key).map_err(|error| unusable(&key, &error))?;
    builder.with_client_auth_cert(certificates(&certificate)?, private).map_err(|error| unusable(&key, &error))
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    let found = found.and_then(|found| if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) });
    found.map_err(|error| unusable(file, &error))
}

fn unusable(file: &Path, error: &dyn StdError) -> Error {
    std::io::Error::other(format!("cannot use {}: {error}", file.display())).into()
}
