//! Starts a container with the holder in front of its own entrypoint.

use std::sync::Arc;

use bollard::models::{
    ContainerCreateBody, EndpointSettings, HostConfig, ImageConfig, ImageInspect, NetworkConnectRequest,
    NetworkingConfig,
};
use debug_core::toolkit::{HOLDER, Payload};
use debug_core::{Problem, Result};

use super::container::Container;
use super::labels::role;
use super::{Engine, base, options, program};
use crate::{FILES_FOLDER, Held, Launch, Supplies};

/// Where the program's container sees the agent's volume. The sidecar's own folder must not exist there.
pub const HOLDER_FOLDER: &str = "/.gdbside";

/// A container as it would be without the holder, and without the user's options.
#[derive(Default)]
pub struct Recipe {
    pub body: ContainerCreateBody,
    pub image: ImageInspect,
    /// `None` leaves it to the image.
    pub entrypoint: Option<Vec<String>>,
    pub command: Option<Vec<String>>,
    pub networks: Vec<(String, EndpointSettings)>,
}

pub async fn start_image(engine: &Engine, name: &str, launch: &Launch, supplies: &Supplies) -> Result<Held> {
    // A mistake in the options should not have to wait for a pull.
    options::apply(&launch.options, &mut ContainerCreateBody::default())?;
    let (image, _) = tokio::try_join!(engine.image(name, launch.options.pull), engine.stock(supplies))?;
    let body = ContainerCreateBody { image: Some(name.into()), ..Default::default() };
    start_held(engine, Recipe { body, image, ..Default::default() }, launch, supplies).await
}

pub async fn start_files(
    engine: &Engine,
    files: &Arc<dyn Payload>,
    launch: &Launch,
    supplies: &Supplies,
) -> Result<Held> {
    let (stored, ()) = tokio::try_join!(engine.stock_payloads(vec![files.clone()]), engine.load_base())?;
    let host = HostConfig { mounts: Some(vec![stored[0].mount(FILES_FOLDER, true)]), ..Default::default() };
    let body = ContainerCreateBody { image: Some(base::IMAGE.into()), host_config: Some(host), ..Default::default() };
    start_held(engine, Recipe { body, ..Default::default() }, launch, supplies).await
}

pub async fn start_held(engine: &Engine, recipe: Recipe, launch: &Launch, supplies: &Supplies) -> Result<Held> {
    let Recipe { mut body, image: details, entrypoint, command, mut networks } = recipe;
    let image = body.image.clone().unwrap_or_default();
    if let Some(cpu) = details.architecture.filter(|cpu| !matches!(&**cpu, "" | "amd64" | "386")) {
        return Err(Problem::new(format!("the image `{image}` is for {cpu}, and would be emulated"))
            .hint(format!("gdbside debugs x86-64 programs: try `docker pull --platform linux/amd64 {image}`")));
    }
    options::apply(&launch.options, &mut body)?;
    let given_entrypoint =
        launch.options.entrypoint.clone().map(|word| Vec::from_iter((!word.is_empty()).then_some(word)));
    let given_command = Some(launch.command.clone()).filter(|command| !command.is_empty());
    let (entrypoint, command) =
        command_line(details.config.unwrap_or_default(), given_entrypoint.or(entrypoint), given_command.or(command))?;
    let first_word = command.first().cloned();
    body.entrypoint = Some([format!("{HOLDER_FOLDER}/{HOLDER}")].into_iter().chain(entrypoint).collect());
    body.cmd = Some(command);
    let host = body.host_config.get_or_insert_default();
    host.mounts.get_or_insert_default().push(engine.stock(supplies).await?[0].mount(HOLDER_FOLDER, true));
    host.privileged = Some(supplies.privileged || host.privileged == Some(true));
    host.auto_remove = Some(!launch.keep);
    // Before API 1.44, a container is created with one network and joins the others afterwards.
    if let Some(first) = networks.iter().position(|(name, _)| host.network_mode.as_ref() == Some(name)) {
        body.networking_config = Some(NetworkingConfig { endpoints_config: Some([networks.remove(first)].into()) });
    }

    let planned = engine.plan(if launch.keep { role::KEPT } else { role::PROGRAM }, launch.options.name.as_deref());
    let id = engine.create(&planned, attachable(body, launch.terminal.is_some())).await.map_err(|error| {
        // Where the link failed, the engine may have made it all the same.
        if matches!(error, bollard::errors::Error::DockerResponseServerError { .. }) {
            planned.removal.dismiss();
        }
        let problem = engine.problem(format!("cannot create a container from `{image}`"), error);
        problem.or_hint("check the options: each means what it does for `docker run`")
    })?;
    let failed = |error| {
        engine
            .problem(format!("cannot start `{image}`"), error)
            .or_hint("check that `docker run` starts it with the same options")
    };
    let outcome = async {
        for (network, settings) in networks {
            let request = NetworkConnectRequest { container: id.clone(), endpoint_config: Some(settings) };
            engine.api.connect_network(&network, request).await.map_err(failed)?;
        }
        engine.api.start_container(&id, None).await.map_err(failed)?;
        program::take_over(Container::find(engine, &id).await?, launch, first_word, planned.removal.clone()).await
    };
    let outcome = outcome.await;
    if outcome.is_err() && engine.discard(&id).await.is_ok() {
        planned.removal.dismiss();
    }
    outcome
}

/// The entrypoint and the command that would run. As in `docker run`, a new entrypoint drops the image's command.
fn command_line(
    image: ImageConfig,
    entrypoint: Option<Vec<String>>,
    command: Option<Vec<String>>,
) -> Result<(Vec<String>, Vec<String>)> {
    let command = command.or(image.cmd.filter(|_| entrypoint.is_none())).unwrap_or_default();
    let entrypoint = entrypoint.or(image.entrypoint).unwrap_or_default();
    if entrypoint.is_empty() && command.is_empty() {
        return Err(Problem::new("the image has no command of its own").hint("name the program after the image"));
    }
    Ok((entrypoint, command))
}

/// The settings under which one client has a container's streams, and its stdin ends with that client's.
pub fn attachable(body: ContainerCreateBody, terminal: bool) -> ContainerCreateBody {
    let yes = Some(true);
    ContainerCreateBody {
        attach_stdin: yes,
        attach_stdout: yes,
        attach_stderr: yes,
        open_stdin: yes,
        stdin_once: yes,
        tty: Some(terminal),
        ..body
    }
}
