//! Compose v1 and v2. Running services are found by their labels; only starting one needs Compose itself.

mod defaults;
mod dependencies;
mod env_file;
mod held;
mod program;
mod project;
mod restore;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use bollard::models::{ContainerSummary, ContainerSummaryStateEnum as State};
use debug_core::{Problem, Result};
use futures_util::future::join_all;

pub use self::defaults::{Defaults, defaults};
use self::project::Project;
pub(crate) use self::restore::Restore;
use crate::docker::{Container, Engine, label};
use crate::{Held, Instance, Launch, Places, Runtime, Services, Subject, Supplies, Target};

const PROJECT: &str = "com.docker.compose.project";
const SERVICE: &str = "com.docker.compose.service";
const NUMBER: &str = "com.docker.compose.container-number";
const ONE_OFF: &str = "com.docker.compose.oneoff";

pub struct Compose {
    engine: Engine,
    places: Places,
    /// Set once the user has agreed, so that a fresh start does not ask again.
    may_replace: std::sync::atomic::AtomicBool,
}

impl Compose {
    pub fn new(engine: Engine, places: &Places) -> Self {
        Self { engine, places: places.clone(), may_replace: places.replace.into() }
    }
}

/// A container that Compose keeps for a service, as opposed to one of `compose run`.
struct Replica {
    id: String,
    project: String,
    service: String,
    number: u32,
    is_running: bool,
}

impl Replica {
    fn of(container: &ContainerSummary) -> Option<Self> {
        // A container of an image that Compose built has the first two labels as well.
        (label(container, ONE_OFF)? == "False").then_some(())?;
        Some(Self {
            id: container.id.clone()?,
            project: label(container, PROJECT)?.into(),
            service: label(container, SERVICE)?.into(),
            number: label(container, NUMBER)?.parse().ok()?,
            is_running: is_running(container),
        })
    }
}

fn is_running(container: &ContainerSummary) -> bool {
    matches!(container.state, Some(State::RUNNING | State::PAUSED | State::RESTARTING))
}

fn services_of(target: &Target) -> &Services {
    let Target::Compose(services) = target else { unreachable!("`runtime_for` sends only services here") };
    services
}

#[async_trait]
impl Runtime for Compose {
    fn engine(&self) -> Option<&Engine> {
        Some(&self.engine)
    }

    async fn resolve(&self, target: &Target) -> Result<Vec<Arc<dyn Instance>>> {
        let wanted = services_of(target);
        let project = Project::find(&self.places)?.name(&self.engine.endpoint).await?;
        let containers = self.engine.labelled(&[PROJECT.into()]).await?;
        let mut all: Vec<_> = containers.iter().filter_map(Replica::of).collect();
        all.sort_by(|left, right| (&left.service, left.number).cmp(&(&right.service, right.number)));
        let chosen = choose(&all, project.as_deref(), wanted)?;
        let open = async |replica: &&Replica| {
            let is_alone = replica.number == 1
                && wanted.replica.is_none()
                && chosen.iter().filter(|other| other.service == replica.service).count() == 1;
            let name = Services {
                service: Some(replica.service.clone()),
                replica: Some(replica.number).filter(|_| !is_alone),
            };
            let container = Container::find(&self.engine, &replica.id).await?;
            Ok(Arc::new(container.named(name.to_string())) as Arc<dyn Instance>)
        };
        let (mut found, mut refusals) = (Vec::new(), Vec::new());
        for outcome in join_all(chosen.iter().map(open)).await {
            outcome.map_or_else(|problem: Problem| refusals.push(problem), |instance| found.push(instance));
        }
        if found.is_empty() {
            return Err(refusals.swap_remove(0));
        }
        refusals.iter().for_each(|problem| self.engine.progress.note(&format!("passing over: {problem}")));
        Ok(found)
    }

    async fn start_held(&self, launch: &Launch, supplies: &Supplies) -> Result<Held> {
        let Subject::Described(target) = &launch.subject else { unreachable!("an image goes to an engine") };
        match services_of(target) {
            Services { service: Some(service), replica: None } => held::start(self, service, launch, supplies).await,
            _ => Err(Problem::new(format!("`{target}` cannot be started"))
                .hint("name one service, as in `gdbside run compose/api`")),
        }
    }
}

/// The running replicas that are meant, one or more. With no project, the service may be in any one.
fn choose<'a>(all: &'a [Replica], project: Option<&str>, wanted: &Services) -> Result<Vec<&'a Replica>> {
    let in_project = |replica: &&Replica| project.is_none_or(|name| project::same_name(name, &replica.project));
    let of_service = |replica: &&Replica| wanted.service.as_ref().is_none_or(|service| *service == replica.service);
    let running = || all.iter().filter(|replica| replica.is_running);
    let list = |names: BTreeSet<String>| names.into_iter().collect::<Vec<_>>().join(", ");
    let projects = |replicas: Vec<&Replica>| {
        replicas.iter().map(|replica| format!("`{}`", replica.project)).collect::<BTreeSet<_>>()
    };

    let replicas: Vec<_> = running().filter(in_project).filter(of_service).collect();
    if projects(replicas.clone()).len() > 1 {
        return Err(Problem::new(format!("`{wanted}` runs in several projects: {}", list(projects(replicas))))
            .hint("choose one with `--project-name`, or run this in its folder"));
    }
    let chosen: Vec<_> = replicas
        .iter()
        .copied()
        .filter(|replica| wanted.replica.is_none_or(|number| number == replica.number))
        .collect();
    if !chosen.is_empty() {
        return Ok(chosen);
    }
    let elsewhere = projects(running().filter(of_service).collect());
    let services: BTreeSet<_> =
        running().filter(in_project).map(|replica| format!("compose/{}", replica.service)).collect();
    let start = match &wanted.service {
        Some(service) => {
            format!("start it with `docker compose up -d`, or under the debugger with `gdbside run compose/{service}`")
        }
        None => "start it with `docker compose up -d`".into(),
    };
    let hint = if !replicas.is_empty() {
        format!(
            "its running replicas are {}",
            list(replicas.iter().map(|replica| replica.number.to_string()).collect())
        )
    } else if !elsewhere.is_empty() {
        format!("it runs in {}: choose a project with `--project-name`; or {start}", list(elsewhere))
    } else if !services.is_empty() {
        format!("{start}; these are running: {}", list(services))
    } else {
        start
    };
    let place = project.map_or("any project".into(), |name| format!("project `{name}`"));
    Err(Problem::new(format!("`{wanted}` is not running in {place}")).hint(hint))
}
