//! `run compose/SERVICE`. Compose makes a one-off container that never starts, and ours is a copy of that: Compose alone
//! knows what a file means, and we alone can give the container its holder, its streams and its end.

use std::sync::atomic::Ordering;

use async_trait::async_trait;
use bollard::models::{ContainerCreateBody, ContainerInspectResponse, EndpointSettings, HealthConfig};
use debug_core::protocol::{Ending, WindowSize};
use debug_core::{Context, Problem, Result};
use serde_yaml::Value;

use super::dependencies::Starter;
use super::program::{self, texts};
use super::project::Project;
use super::{Compose, PROJECT, Restore, SERVICE, is_running};
use crate::docker::{self, Engine, Recipe, labels};
use crate::janitor::{Chore, Pending};
use crate::{Held, Launch, Program, Pull, Supplies};

pub async fn start(compose: &Compose, service: &str, launch: &Launch, supplies: &Supplies) -> Result<Held> {
    launch.options.allow_only(|option| !matches!(option, "--network" | "--pull"), "a Compose service")?;
    let engine = &compose.engine;
    let project = Project::find(&compose.places)?;
    let name = project.name(&engine.endpoint).await?.filter(|_| !project.files.is_empty()).ok_or_else(|| {
        Problem::new("there is no Compose file in this folder or above it")
            .hint("run this in the project's folder, or name its file with `-f`")
    })?;
    let program = program::Program::find(&project, &engine.endpoint)?;
    let (model, _) = tokio::try_join!(program.model_with(service), engine.stock(supplies))?;
    if model["services"][service].is_null() {
        let all: Vec<_> =
            model["services"].as_mapping().into_iter().flatten().filter_map(|(name, _)| name.as_str()).collect();
        return Err(Problem::new(format!("project `{name}` has no service `{service}`"))
            .hint(format!("name one of {}", all.join(", "))));
    }
    let name = model["name"].as_str().unwrap_or(&name);
    let starter = Starter { engine, program: &program, project: name, model: &model };
    let replaced = make_way(compose, &starter, service).await?;

    let mut restore = Restore::begin(engine, name, replaced.clone()).await?;
    let starting = Pending::announce(&Chore::Compose(restore.clone().into()));
    let outcome = async {
        starter.start_needs_of(service).await?;
        stop(engine, service, &replaced).await?;
        let recipe = recipe(&starter, service, launch).await?;
        let held = docker::start_held(engine, recipe, launch, supplies).await?;
        restore.settle(engine).await.map(|()| held)
    };
    let held = match outcome.await {
        Ok(held) => held,
        Err(problem) => {
            restore.perform_on(engine).await?;
            starting.dismiss();
            return Err(problem);
        }
    };
    let pending = Pending::announce(&Chore::Compose(restore.clone().into()));
    starting.dismiss();
    if launch.keep {
        pending.dismiss();
        if !replaced.is_empty() {
            engine.progress.note(&format!("`{service}` stays stopped while the kept container stands in for it"));
        }
    }
    Ok(Held { program: Box::new(Service { program: held.program, engine: engine.clone(), restore, pending }), ..held })
}

/// The replicas that must stop first: two copies must not share a service's data.
async fn make_way(compose: &Compose, starter: &Starter<'_>, service: &str) -> Result<Vec<String>> {
    let ours = [format!("{PROJECT}={}", starter.project), format!("{SERVICE}={service}"), labels::ROLE.into()];
    if let Some(other) = compose.engine.labelled(&ours).await?.iter().find(|container| is_running(container)) {
        let name = docker::label(other, labels::NAME).unwrap_or_default();
        return Err(Problem::new(format!("gdbside already runs service `{service}`, as container `{name}`"))
            .hint(format!("end that session, or remove the container with `docker rm -f {name}`")));
    }
    let replicas = starter.replicas(service).await?.into_iter();
    let running: Vec<_> = replicas.filter(|replica| replica.is_running).map(|replica| replica.id).collect();
    if running.is_empty() || compose.may_replace.load(Ordering::Relaxed) {
        return Ok(running);
    }
    let progress = compose.engine.progress.clone();
    let question = format!("Service `{service}` is running. Stop it for this session, and start it again afterwards?");
    if !tokio::task::spawn_blocking(move || progress.confirm(&question)).await.unwrap_or(false) {
        return Err(Problem::new(format!("service `{service}` is running, and a second copy would share its data"))
            .hint(format!(
                "add `--replace` to stop it for the session, or debug it as it runs: `gdbside attach compose/{service}`"
            )));
    }
    compose.may_replace.store(true, Ordering::Relaxed);
    Ok(running)
}

async fn stop(engine: &Engine, service: &str, replicas: &[String]) -> Result<()> {
    let _meter = replicas.first().map(|_| engine.progress.begin(&format!("Stopping {service}")));
    let stopped =
        futures_util::future::try_join_all(replicas.iter().map(|id| engine.api.stop_container(id, None))).await;
    stopped.map(drop).map_err(|error| engine.problem(format!("cannot stop service `{service}`"), error))
}

async fn recipe(starter: &Starter<'_>, service: &str, launch: &Launch) -> Result<Recipe> {
    let engine = starter.engine;
    let _meter = engine.progress.begin(&format!("Starting {service}"));
    let name = format!("gdbside-template-{}", crate::random_word());
    let arguments = ["run", "--detach", "-T", "--no-deps", "--use-aliases", "--service-ports", "--name", &name];
    let attempt =
        starter.program.change(&[&arguments[..], &["--entrypoint", "/gdbside-never-starts", service]].concat()).await;
    let template = match engine.api.inspect_container(&name, None).await {
        Ok(template) => template,
        Err(error) => return attempt.and(Err(engine.problem("cannot inspect the container that Compose made", error))),
    };
    engine
        .discard(&name)
        .await
        .map_err(|error| engine.problem("cannot remove the container that Compose made", error))?;
    let image = engine.image(template.image.as_deref().unwrap_or_default(), Pull::Never).await?;
    let described = &starter.model["services"][service];
    let (entrypoint, command) = (words(&described["entrypoint"])?, words(&described["command"])?);
    let (body, networks) = copy_of(template).context("cannot read the container that Compose made")?;
    // As for `docker run`, another entrypoint takes none of the old one's arguments.
    Ok(Recipe { body, image, entrypoint, command: command.filter(|_| launch.options.entrypoint.is_none()), networks })
}

/// v1 leaves a command that was written as one string unsplit.
fn words(value: &Value) -> Result<Option<Vec<String>>> {
    let split =
        |line: &String| shlex::split(line).ok_or_else(|| Problem::new(format!("`{line}` has an unclosed quote")));
    match value {
        Value::Null => Ok(None),
        Value::String(_) => texts(value).first().map(split).transpose(),
        _ => Ok(Some(texts(value))),
    }
}

fn copy_of(
    template: ContainerInspectResponse,
) -> serde_json::Result<(ContainerCreateBody, Vec<(String, EndpointSettings)>)> {
    let id = template.id.unwrap_or_default();
    let mut body: ContainerCreateBody = serde_json::from_value(serde_json::to_value(template.config)?)?;
    body.hostname.take_if(|name| id.starts_with(&*name));
    // Its checks would fail during every pause, and run among the program's processes.
    body.healthcheck = Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() });
    body.host_config = template.host_config;
    body.host_config.get_or_insert_default().restart_policy = None;
    let networks = template.network_settings.and_then(|settings| settings.networks).into_iter().flatten();
    let wishes = |(name, had): (String, EndpointSettings)| {
        let EndpointSettings { mut aliases, ipam_config, links, driver_opts, gw_priority, .. } = had;
        aliases.iter_mut().for_each(|aliases| {
            aliases.retain(|alias| !id.starts_with(alias) && !alias.starts_with("gdbside-template-"))
        });
        (name, EndpointSettings { aliases, ipam_config, links, driver_opts, gw_priority, ..Default::default() })
    };
    Ok((body, networks.map(wishes).collect()))
}

struct Service {
    program: Box<dyn Program>,
    engine: Engine,
    restore: Restore,
    pending: Pending,
}

#[async_trait]
impl Program for Service {
    async fn resize(&self, size: WindowSize) {
        self.program.resize(size).await;
    }

    async fn wait(&self) -> Result<Ending> {
        self.program.wait().await
    }

    async fn remove(&self) -> Result<()> {
        self.program.remove().await?;
        self.restore.perform_on(&self.engine).await?;
        self.pending.dismiss();
        Ok(())
    }
}
