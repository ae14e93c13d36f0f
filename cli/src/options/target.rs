//! Where to look for a target.

use std::sync::Arc;

use clap::Args;
use debug_core::{Problem, Result};
use orchestrator::{Instance, Runtime, Target};

use crate::report;

#[derive(Args, Clone, Default)]
pub struct TargetOptions {}

impl TargetOptions {
    pub async fn runtime(&self, target: &Target) -> Result<Arc<dyn Runtime>> {
        orchestrator::runtime_for(target, Arc::new(report::Stderr)).await
    }

    pub async fn resolve(&self, target: &Target) -> Result<Vec<Arc<dyn Instance>>> {
        self.runtime(target).await?.resolve(target).await
    }

    /// For commands that work on one instance.
    pub async fn resolve_one(&self, target: &Target) -> Result<Arc<dyn Instance>> {
        let mut instances = self.resolve(target).await?;
        if instances.len() == 1 {
            return Ok(instances.remove(0));
        }
        let names: String = instances.iter().map(|instance| format!("\n    {}", instance.name())).collect();
        Err(Problem::new(format!("`{target}` names several targets:{names}")).hint("name one of them"))
    }
}
