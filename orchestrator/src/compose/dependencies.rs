//! Starts what a service depends on, and touches nothing that runs: Compose itself would recreate and rescale that.

use std::time::Duration;

use bollard::models::{ContainerState, HealthStatusEnum as Health};
use debug_core::{Problem, Result};
use serde_yaml::Value;

use super::program::{Program, texts};
use super::{PROJECT, Replica};
use crate::docker::Engine;

const POLL: Duration = Duration::from_millis(100);

pub struct Starter<'a> {
    pub engine: &'a Engine,
    pub program: &'a Program,
    pub project: &'a str,
    pub model: &'a Value,
}

impl Starter<'_> {
    pub async fn replicas(&self, service: &str) -> Result<Vec<Replica>> {
        let containers = self.engine.labelled(&[format!("{PROJECT}={}", self.project)]).await?;
        Ok(containers.iter().filter_map(Replica::of).filter(|replica| replica.service == service).collect())
    }

    /// Compose has refused any cycle while it made the model.
    pub async fn start_needs_of(&self, service: &str) -> Result<()> {
        for (needed, condition) in needs(&self.model["services"][service]) {
            // An optional one may be in a profile that is not active.
            if self.model["services"][&needed].is_null() {
                continue;
            }
            Box::pin(self.start_needs_of(&needed)).await?;
            let replicas = self.replicas(&needed).await?;
            let has_completed = condition == "service_completed_successfully"
                && self.meets(&replicas, &needed, &condition).await.unwrap_or(false);
            if !has_completed && !replicas.iter().any(|replica| replica.is_running) {
                let _meter = self.engine.progress.begin(&format!("Starting {needed}"));
                for replica in &replicas {
                    let started = self.engine.api.start_container(&replica.id, None).await;
                    started.map_err(|error| self.engine.problem(format!("cannot start service `{needed}`"), error))?;
                }
                if replicas.is_empty() {
                    self.program.change(&["up", "--detach", "--no-deps", &needed]).await?;
                }
            }
            let (replicas, mut meter) = (self.replicas(&needed).await?, None);
            while matches!(&*condition, "service_healthy" | "service_completed_successfully")
                && !self.meets(&replicas, &needed, &condition).await?
            {
                meter.get_or_insert_with(|| self.engine.progress.begin(&format!("Waiting for {needed}")));
                tokio::time::sleep(POLL).await;
            }
        }
        Ok(())
    }

    /// Fails if the condition can no longer be met.
    async fn meets(&self, replicas: &[Replica], service: &str, condition: &str) -> Result<bool> {
        let mut all = !replicas.is_empty();
        for replica in replicas {
            let details = self.engine.api.inspect_container(&replica.id, None).await;
            let details =
                details.map_err(|error| self.engine.problem(format!("cannot inspect service `{service}`"), error))?;
            let ContainerState { running, exit_code, health, started_at, .. } = details.state.unwrap_or_default();
            let has_run = started_at.is_some_and(|time| !time.starts_with("0001"));
            let failure = match (
                condition == "service_healthy",
                running == Some(true),
                health.and_then(|health| health.status),
            ) {
                (true, true, Some(Health::HEALTHY)) => continue,
                (false, false, _) if exit_code == Some(0) && has_run => continue,
                (true, true, Some(Health::STARTING)) | (false, true, _) => {
                    all = false;
                    continue;
                }
                (true, true, Some(Health::UNHEALTHY)) => "is unhealthy".into(),
                (true, true, _) => "has no health check to wait for".into(),
                (_, false, _) => format!("exited with status {}", exit_code.unwrap_or_default()),
            };
            return Err(Problem::new(format!("the service depends on `{service}`, which {failure}"))
                .hint(format!("see `docker compose logs {service}`")));
        }
        Ok(all || replicas.is_empty() && condition == "service_healthy")
    }
}

/// The services that must be there first, each with its condition, if it has one.
fn needs(service: &Value) -> Vec<(String, String)> {
    let depends = &service["depends_on"];
    let conditions =
        depends.as_mapping().into_iter().flatten().map(|(name, how)| {
            [name, &how["condition"]].map(|part| part.as_str().unwrap_or_default().to_owned()).into()
        });
    let shared = ["network_mode", "ipc", "pid"]
        .into_iter()
        .flat_map(|key| texts(&service[key]))
        .filter(|mode| mode.starts_with("service:"));
    let linked = ["depends_on", "links", "volumes_from"].into_iter().flat_map(|key| texts(&service[key])).chain(shared);
    let name = |entry: String| {
        (entry.trim_start_matches("service:").split(':').next().unwrap_or_default().to_owned(), String::new())
    };
    conditions.chain(linked.map(name)).collect()
}
