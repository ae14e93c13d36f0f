//! A running container as a target.

use std::sync::OnceLock;

use async_trait::async_trait;
use bollard::models::{ContainerInspectResponse, ContainerState};
use bollard::query_parameters::LogsOptions;
use bytes::Bytes;
use debug_core::protocol::{Channel, Ending};
use debug_core::{Problem, Result};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;

use super::attach::{EXIT_DELAY, Exit, pieces};
use super::engine::is_absent;
use super::{Engine, inside, sidecar};
use crate::{Agent, Instance, Supplies, Toolkit};

pub struct Container {
    pub(super) engine: Engine,
    pub(crate) id: String,
    /// As other commands accept it.
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) details: ContainerInspectResponse,
    exit: OnceLock<Exit>,
}

impl Container {
    pub async fn find(engine: &Engine, name: &str) -> Result<Self> {
        let details = engine.api.inspect_container(name, None).await.map_err(|error| match is_absent(&error) {
            true => Problem::new(format!("no container `{name}` on {}", engine.endpoint))
                .hint("list the running ones with `docker ps`; to start an image, use `gdbside run IMAGE`"),
            false => engine.problem(format!("cannot inspect container `{name}`"), error),
        })?;
        let name = details.name.as_deref().unwrap_or(name).trim_start_matches('/').to_owned();
        check_running(&name, &details.state.clone().unwrap_or_default())?;
        let (id, description) = (details.id.clone().unwrap_or_default(), format!("container `{name}`"));
        Ok(Self { engine: engine.clone(), id, name, description, details, exit: OnceLock::new() })
    }

    /// Gives it the name of what it stands for, such as a service.
    pub fn named(self, name: String) -> Self {
        Self { description: format!("`{name}`"), name, ..self }
    }

    pub(super) fn exit(&self) -> Exit {
        self.exit.get_or_init(|| self.engine.watch(&self.id)).clone()
    }
}

fn check_running(name: &str, state: &ContainerState) -> Result<()> {
    let from_start = "debug it from its start with `gdbside run`";
    let never_ran = state.started_at.as_deref().is_none_or(|time| time.starts_with("0001"));
    let (condition, hint) = match state {
        ContainerState { paused: Some(true), .. } => {
            ("is paused".into(), format!("resume it with `docker unpause {name}`"))
        }
        ContainerState { restarting: Some(true), .. } => ("keeps restarting".into(), from_start.into()),
        ContainerState { running: Some(true), .. } => return Ok(()),
        _ => {
            let exit = state.exit_code.filter(|_| !never_ran).map(|status| format!(": it exited with status {status}"));
            (
                format!("is not running{}", exit.unwrap_or_default()),
                format!("start it with `docker start {name}`, or {from_start}"),
            )
        }
    };
    Err(Problem::new(format!("container `{name}` {condition}")).hint(hint))
}

#[async_trait]
impl Instance for Container {
    fn name(&self) -> &str {
        &self.name
    }

    fn engine(&self) -> Option<&Engine> {
        Some(&self.engine)
    }

    async fn start_agent(&self, supplies: &Supplies) -> Result<Agent> {
        drop(self.exit());
        let started = match supplies.toolkit {
            Some(Toolkit::InProgram) => inside::start(self).await,
            _ => sidecar::start(self, supplies).await,
        };
        match started {
            Ok(agent) => Ok(agent),
            // A target that has just ended explains the failure better than the engine does.
            Err(problem) => Err(Self::find(&self.engine, &self.id).await.err().unwrap_or(problem)),
        }
    }

    async fn ending(&self) -> Option<Ending> {
        tokio::time::timeout(EXIT_DELAY, self.exit()).await.ok()?.ok()
    }

    async fn output(&self) -> Option<BoxStream<'static, (Channel, Bytes)>> {
        let options = LogsOptions { follow: true, stdout: true, stderr: true, tail: "0".into(), ..Default::default() };
        Some(pieces(self.engine.api.logs(&self.id, Some(options)).boxed()))
    }
}
