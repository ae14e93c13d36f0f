//! Finds what gdbside left on an engine and no longer needs.

use std::collections::HashSet;
use std::time::{SystemTime, UNIX_EPOCH};

use bollard::models::{ContainerSummary, ContainerSummaryStateEnum as State};
use bollard::query_parameters::{InspectImageOptions, RemoveImageOptions};
use debug_core::Result;
use futures_util::future::join_all;

use super::labels::{self, label, role};
use super::{Engine, base};

/// Until then, a container that has not started, or a program with no sidecar, may belong to a session that is starting.
const STARTING_SECONDS: i64 = 10 * 60;

#[derive(Debug, PartialEq, Eq)]
pub enum Leftover {
    Container { name: String, force: bool },
    Volume(String),
    Image(String),
}

impl std::fmt::Display for Leftover {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Container { name, .. } => write!(formatter, "container {name}"),
            Self::Volume(name) => write!(formatter, "volume {name}"),
            Self::Image(name) => write!(formatter, "image {name}"),
        }
    }
}

impl Engine {
    /// All that can go, in the order in which it can be removed.
    pub async fn leftovers(&self) -> Result<Vec<Leftover>> {
        let mut volumes = self.volumes().await?;
        let containers = self.labelled(&[labels::ROLE.into()]).await?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed();
        let (mut found, mut staying) = (Vec::new(), Vec::new());
        for container in &containers {
            match judge(container, &containers, now) {
                Some(leftover) if !self.has_agent_inside(container).await => found.push(leftover),
                _ => staying.extend(container.id.as_deref()),
            }
        }
        // Podman lists no mounts.
        let staying = join_all(staying.into_iter().map(|id| self.api.inspect_container(id, None))).await;
        let staying: Vec<_> = staying.into_iter().flatten().collect();
        let mounts = staying.iter().flat_map(|container| container.mounts.iter().flatten());
        let used: HashSet<_> = mounts.filter_map(|mount| mount.name.as_ref()).collect();
        volumes.retain(|volume| !used.contains(volume.labels.get(labels::FILES).unwrap_or(&volume.name)));
        // A seal goes before its files, and its name is the start of theirs.
        volumes.sort_by(|left, right| left.name.cmp(&right.name));
        found.extend(volumes.into_iter().map(|volume| Leftover::Volume(volume.name)));

        if let Ok(image) = self.api.inspect_image(base::IMAGE, None::<InspectImageOptions>).await
            && staying.iter().all(|container| digest(&container.image) != digest(&image.id))
        {
            found.push(Leftover::Image(base::IMAGE.into()));
        }
        Ok(found)
    }

    /// The agent of `run --all-in-one` is an exec, and has no sidecar.
    async fn has_agent_inside(&self, container: &ContainerSummary) -> bool {
        let Some(id) = container.id.as_deref().filter(|_| container.state == Some(State::RUNNING)) else {
            return false;
        };
        let details = self.api.inspect_container(id, None).await;
        details.is_ok_and(|details| details.exec_ids.is_some_and(|execs| !execs.is_empty()))
    }

    /// The engine refuses what has come into use since it was found.
    pub async fn remove(&self, leftover: &Leftover) -> Result<()> {
        let removed = match leftover {
            Leftover::Container { name, force } => self.remove_container(name, *force).await,
            Leftover::Volume(name) => self.remove_volume(name).await,
            Leftover::Image(name) => self.api.remove_image(name, None::<RemoveImageOptions>, None).await.map(drop),
        };
        removed.map_err(|error| self.problem(format!("cannot remove {leftover}"), error))
    }
}

fn digest(id: &Option<String>) -> Option<&str> {
    id.as_deref().map(|id| id.trim_start_matches("sha256:"))
}

fn judge(container: &ContainerSummary, all: &[ContainerSummary], now: i64) -> Option<Leftover> {
    let name = label(container, labels::NAME)?;
    container.names.iter().flatten().find(|own| own.trim_start_matches('/') == name)?;
    let is_old = container.created.is_some_and(|created| now - created > STARTING_SECONDS);
    let is_alive = |container: &ContainerSummary| matches!(container.state, Some(State::RUNNING | State::PAUSED));
    let has_sidecar =
        || all.iter().any(|other| label(other, labels::TARGET) == container.id.as_deref() && is_alive(other));
    let force = match (label(container, labels::ROLE)?, container.state?) {
        (role::SIDECAR | role::FILLER | role::PROGRAM, State::EXITED | State::DEAD) => false,
        (role::SIDECAR | role::FILLER | role::PROGRAM, State::CREATED) if is_old => false,
        (role::PROGRAM, State::RUNNING) if is_old && !has_sidecar() => true,
        _ => return None,
    };
    Some(Leftover::Container { name: name.into(), force })
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 100_000;

    fn container(name: &str, role: &str, state: State, age: i64, target: &str) -> ContainerSummary {
        ContainerSummary {
            id: Some(name.into()),
            names: Some(vec![format!("/{name}")]),
            labels: Some(labels::of([(labels::ROLE, role), (labels::NAME, name), (labels::TARGET, target)])),
            state: Some(state),
            created: Some(NOW - age),
            ..Default::default()
        }
    }

    #[test]
    fn only_what_no_session_can_need_is_a_leftover() {
        let mut heir = container("ours", role::PROGRAM, State::RUNNING, 9999, "");
        heir.names = Some(vec!["/from-a-committed-image".into()]);
        let all = [
            container("live", role::SIDECAR, State::RUNNING, 9999, "debugged"),
            container("debugged", role::PROGRAM, State::RUNNING, 9999, ""),
            container("starting", role::SIDECAR, State::CREATED, 1, ""),
            container("held", role::PROGRAM, State::RUNNING, 1, ""),
            container("kept", role::KEPT, State::EXITED, 9999, ""),
            heir,
            container("never-started", role::SIDECAR, State::CREATED, 9999, ""),
            container("ended", role::SIDECAR, State::EXITED, 1, "orphan"),
            container("orphan", role::PROGRAM, State::RUNNING, 9999, ""),
        ];
        let found: Vec<_> = all.iter().filter_map(|one| judge(one, &all, NOW)).map(|one| one.to_string()).collect();
        assert_eq!(found, ["container never-started", "container ended", "container orphan"]);
    }
}
