//! Where to look for a target.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::mem::Discriminant;
use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, ValueHint};
use debug_core::{Problem, Result};
use orchestrator::{Defaults, Engine, Instance, Places, Runtime, Target};
use tokio::sync::Mutex;

use super::session::duration;
use crate::report;

/// The help of a command's `TARGET`.
pub const TARGET_HELP: &str =
    "A container, compose/SERVICE[:N], pod/NAME[:CONTAINER], deploy/NAME, sts/NAME, ds/NAME, job/NAME or pid/N";

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Compose and Kubernetes")]
pub struct TargetOptions {
    /// Use this Compose file
    #[arg(short = 'f', long = "file", value_name = "FILE", value_hint = ValueHint::FilePath)]
    compose_files: Vec<PathBuf>,
    /// Use this Compose project
    #[arg(long, value_name = "NAME")]
    project_name: Option<String>,
    /// Enable this Compose profile
    #[arg(long = "profile", value_name = "NAME")]
    profiles: Vec<String>,
    /// Take the pods with these labels as the target
    #[arg(short = 'l', long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    selector: Option<String>,
    /// Look for pods in this namespace
    #[arg(short, long, value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,
    /// Use this context: kubectl's for a pod, and otherwise Docker's
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Use this file in place of KUBECONFIG
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    kubeconfig: Option<PathBuf>,
    /// Run in this image where a pod's own has no shell and no tar [default: busybox]
    #[arg(long, value_name = "IMAGE", env = "GDBSIDE_CARRIER")]
    carrier: Option<String>,
    /// Let a new ephemeral container wait this long for another session [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    carrier_idle: Option<std::time::Duration>,
    /// Targets of a kind share their connections, their uploads and their allowance of requests.
    #[arg(skip)]
    runtimes: Arc<Mutex<Runtimes>>,
}

type Runtimes = HashMap<Discriminant<Target>, Result<Arc<dyn Runtime>>>;

/// What starting a service or a pod may do to the one that runs.
#[derive(Args, Clone, Copy, Default)]
#[command(next_help_heading = "Compose and Kubernetes")]
pub struct StartOptions {
    /// Stop a running Compose service for the session, without asking
    #[arg(long)]
    replace: bool,
    /// Let the copy of a pod write to the original's claims and host paths
    #[arg(long)]
    share_volumes: bool,
}

fn namespace(name: &str) -> Result<String, &'static str> {
    let is_valid = !name.is_empty() && name.chars().all(|letter| matches!(letter, 'a'..='z' | '0'..='9' | '-'));
    if is_valid { Ok(name.into()) } else { Err("a namespace has lower-case letters, digits and dashes") }
}

impl TargetOptions {
    fn places(&self, StartOptions { replace, share_volumes }: StartOptions) -> Places {
        let Self {
            compose_files,
            project_name: project,
            profiles,
            namespace,
            context,
            kubeconfig,
            carrier,
            carrier_idle,
            ..
        } = self.clone();
        Places {
            context,
            compose_files,
            project,
            profiles,
            replace,
            kubeconfig,
            namespace,
            carrier,
            carrier_idle,
            share_volumes,
        }
    }

    /// The target that `-l` names.
    pub fn selected(&self) -> Option<Target> {
        self.selector.as_deref().map(Target::selected)
    }

    /// For a command whose `TARGET` has `required_unless_present = "selector"`.
    pub fn target(&self, named: &Option<Target>) -> Target {
        named.clone().or_else(|| self.selected()).expect("clap requires one of them")
    }

    /// What the target's own description asks for.
    pub async fn defaults(&self, target: &Target) -> Result<Defaults> {
        orchestrator::defaults(target, &self.places(StartOptions::default()), &report::Stderr).await
    }

    /// For work that has no target.
    pub async fn engine(&self) -> Result<Engine> {
        Engine::connect_in(&self.places(StartOptions::default()), Arc::new(report::Stderr)).await
    }

    pub async fn runtime(&self, target: &Target) -> Result<Arc<dyn Runtime>> {
        self.runtime_to_start(target, StartOptions::default()).await
    }

    pub async fn runtime_to_start(&self, target: &Target, start: StartOptions) -> Result<Arc<dyn Runtime>> {
        orchestrator::runtime_for(target, &self.places(start), Arc::new(report::Stderr)).await
    }

    pub async fn resolve(&self, target: &Target) -> Result<Vec<Arc<dyn Instance>>> {
        let mut runtimes = self.runtimes.lock().await;
        let runtime = match runtimes.entry(std::mem::discriminant(target)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => place.insert(self.runtime(target).await).clone(),
        };
        drop(runtimes);
        runtime?.resolve(target).await
    }

    /// For commands that work on one instance.
    pub async fn resolve_one(&self, target: &Target) -> Result<Arc<dyn Instance>> {
        let mut instances = self.resolve(target).await?;
        if instances.len() == 1 {
            return Ok(instances.remove(0));
        }
        let names: String = instances.iter().take(20).map(|instance| format!("\n    {}", instance.name())).collect();
        Err(Problem::new(format!("`{target}` names {} targets:{names}", instances.len())).hint("name one of them"))
    }
}
