//! A connection to an engine, and its failures in the user's words.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bollard::errors::Error;
use bollard::models::ContainerSummary;
use bollard::query_parameters::{ListContainersOptions, RemoveContainerOptions};
use bollard::{API_DEFAULT_VERSION, ClientVersion, Docker, KnownHosts, SshOptions};
use debug_core::{Problem, Result};
use tokio::sync::Mutex;

use super::endpoint::Endpoint;
use super::store::RecentVolumes;
use super::tcp;
use crate::{Places, Progress};

/// An upload is answered only when it has ended.
pub(super) const TIMEOUT_SECONDS: u64 = 1800;
pub(super) const CONNECT_PATIENCE: Duration = Duration::from_secs(20);
const REMOVAL_POLLS: u32 = 1500;
const POLL: Duration = Duration::from_millis(20);
pub(super) const OLDEST_API: ClientVersion = ClientVersion { major_version: 1, minor_version: 41 };

#[derive(Clone)]
pub struct Engine {
    pub(crate) api: Docker,
    pub(crate) endpoint: Endpoint,
    pub(crate) progress: Arc<dyn Progress>,
    /// Held while packing or pulling, so that many sidecars that start together do it once.
    pub(super) stocking: Arc<Mutex<()>>,
    pub(super) recent_volumes: Arc<RecentVolumes>,
}

impl std::fmt::Display for Engine {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.endpoint.fmt(formatter)
    }
}

impl Engine {
    /// Connects to the engine that `docker` would use.
    pub async fn connect(progress: Arc<dyn Progress>) -> Result<Self> {
        Self::connect_in(&Places::default(), progress).await
    }

    pub async fn connect_in(places: &Places, progress: Arc<dyn Progress>) -> Result<Self> {
        Self::connect_to(Endpoint::choose(places.context.as_deref())?, progress).await
    }

    /// Begins what starting a sidecar will wait for, so that it takes place while the target is looked up.
    pub(crate) fn warmed_up(self) -> Self {
        let engine = self.clone();
        // Over TCP the ping leaves a spare connection, since the wait and the attach each keep theirs.
        tokio::spawn(async move { drop(tokio::join!(engine.recent_volumes(), engine.api.ping())) });
        self
    }

    pub(crate) async fn connect_to(endpoint: Endpoint, progress: Arc<dyn Progress>) -> Result<Self> {
        let api = open(&endpoint).await.map_err(|error| unreachable(&endpoint, &error))?;
        Ok(Self { api, endpoint, progress, stocking: Arc::default(), recent_volumes: Arc::default() })
    }

    /// Says that `what` failed, or that the engine cannot be reached at all.
    pub(crate) fn problem(&self, what: impl std::fmt::Display, error: Error) -> Problem {
        match error {
            Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message } => {
                Problem::new(format!("{what}: {}", message.trim()))
            }
            Error::HyperLegacyError { .. } | Error::RequestTimeoutError => unreachable(&self.endpoint, &error),
            _ => Problem::caused(format!("{what} on {}", self.endpoint), &error),
        }
    }

    /// Refuses an engine that cannot run our sidecars.
    pub(crate) async fn check_fitness(&self) -> Result<()> {
        let version = self.api.version().await.map_err(|error| self.problem("cannot read the version", error))?;
        let [api, system, cpu] = [version.api_version, version.os, version.arch].map(Option::unwrap_or_default);
        let number = api.split_once('.').and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
        if number < Some((OLDEST_API.major_version, OLDEST_API.minor_version)) {
            return Err(Problem::new(format!("{} speaks API {api}, and gdbside needs {OLDEST_API}", self.endpoint))
                .hint("upgrade it to Docker 20.10, Podman 4 or later"));
        }
        if (&*system, &*cpu) != ("linux", "amd64") {
            return Err(Problem::new(format!("{} runs {system}/{cpu}, and gdbside linux/amd64", self.endpoint))
                .hint("choose an x86-64 Linux engine with DOCKER_HOST or `docker context use`"));
        }
        Ok(())
    }

    /// The containers, in any state, that have all these labels: `KEY` or `KEY=VALUE`.
    pub(crate) async fn labelled(&self, labels: &[String]) -> Result<Vec<ContainerSummary>> {
        let filters = Some(HashMap::from([("label".to_owned(), labels.to_vec())]));
        let options = ListContainersOptions { all: true, filters, ..Default::default() };
        self.api.list_containers(Some(options)).await.map_err(|error| self.problem("cannot list containers", error))
    }

    /// Removes a container with its anonymous volumes. Without `force`, one that runs is refused.
    pub(crate) async fn remove_container(&self, id: &str, force: bool) -> Result<(), Error> {
        let options = RemoveContainerOptions { force, v: true, ..Default::default() };
        self.api.remove_container(id, Some(options)).await.or_else(absent_is_fine)
    }

    /// Kills and removes a container. On return its name and its ports are free.
    pub(crate) async fn discard(&self, id: &str) -> Result<(), Error> {
        // The engine may be removing it already, and Podman refuses until its sidecar has gone.
        for _ in 0..REMOVAL_POLLS {
            match self.remove_container(id, true).await {
                Err(Error::DockerResponseServerError { .. }) => tokio::time::sleep(POLL).await,
                outcome => return outcome,
            }
        }
        self.remove_container(id, true).await
    }

    pub(crate) async fn remove_volume(&self, name: &str) -> Result<(), Error> {
        let options = None::<bollard::query_parameters::RemoveVolumeOptions>;
        self.api.remove_volume(name, options).await.or_else(absent_is_fine)
    }
}

pub(crate) fn is_absent(error: &Error) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code: 404, .. })
}

fn absent_is_fine(error: Error) -> Result<(), Error> {
    if is_absent(&error) { Ok(()) } else { Err(error) }
}

async fn open(Endpoint { host, tls, .. }: &Endpoint) -> Result<Docker, Error> {
    match host.split_once("://") {
        Some((scheme, address)) if scheme == "tcp" || scheme == "https" && tls.is_some() => {
            tcp::open(address, tls.as_deref())
        }
        Some(("ssh", _)) => {
            // The library would otherwise trust any host that it has not seen before.
            let options = SshOptions::new().with_known_hosts_check(KnownHosts::Strict);
            let api = Docker::connect_with_ssh_options(host, TIMEOUT_SECONDS, API_DEFAULT_VERSION, options)?;
            tokio::time::timeout(CONNECT_PATIENCE, api.negotiate_version())
                .await
                .unwrap_or(Err(Error::RequestTimeoutError))
        }
        // Asking for the version makes the engine run several programs. Unversioned requests get its own.
        _ => Ok(Docker::connect_with_host(host)?.with_timeout(Duration::from_secs(TIMEOUT_SECONDS))),
    }
}

fn unreachable(endpoint: &Endpoint, error: &Error) -> Problem {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |&error| error.source());
    let cause = match error {
        Error::SocketNotFoundError(_) => "there is no such socket".to_owned(),
        _ => causes.last().map(ToString::to_string).unwrap_or_default(),
    };
    let hint = match endpoint.host.split_once("://") {
        Some(("ssh", _)) => format!("check that `ssh {} docker version` works with no prompt", endpoint.host),
        Some(("unix", _)) if cause.contains("Permission denied") => {
            "join the group that owns the socket (`sudo usermod -aG docker $USER`), and log in again".into()
        }
        _ if endpoint.origin.is_some() => "check that it runs, and that `docker version` reaches it".into(),
        _ => "start Docker, or Podman's socket (`systemctl --user start podman.socket`); \
              `pid/N` debugs a process with no engine"
            .into(),
    };
    Problem::new(format!("cannot reach {endpoint}: {}", cause.trim())).hint(hint)
}
