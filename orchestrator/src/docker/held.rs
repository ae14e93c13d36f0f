//! Starts a container with the holder in front of its own entrypoint.

use std::sync::Arc;

use bollard::models::{ContainerCreateBody, ImageConfig, Mount};
use debug_core::toolkit::{HOLDER, Payload};
use debug_core::{Problem, Result};

use super::chore::Planned;
use super::container::Container;
use super::labels::role;
use super::{Engine, base, options, program};
use crate::{FILES_FOLDER, Held, Launch, Supplies};

/// Where the program's container sees the agent's volume. The sidecar's own folder must not exist there.
pub const HOLDER_FOLDER: &str = "/.gdbside";

pub async fn start_files(
    engine: &Engine,
    files: &Arc<dyn Payload>,
    launch: &Launch,
    supplies: &Supplies,
) -> Result<Held> {
    let (stored, ()) = tokio::try_join!(engine.stock_payloads(vec![files.clone()]), engine.load_base())?;
    start_image(engine, base::IMAGE, Some(stored[0].mount(FILES_FOLDER, true)), launch, supplies).await
}

pub async fn start_image(
    engine: &Engine,
    image: &str,
    files: Option<Mount>,
    launch: &Launch,
    supplies: &Supplies,
) -> Result<Held> {
    let mut body = attachable(launch.terminal.is_some());
    options::apply(&launch.options, &mut body)?;
    let (details, stored) = tokio::try_join!(engine.image(image, launch.options.pull), engine.stock(supplies))?;
    if let Some(cpu) = details.architecture.filter(|cpu| !matches!(&**cpu, "" | "amd64" | "386")) {
        return Err(Problem::new(format!("the image `{image}` is for {cpu}, and would be emulated"))
            .hint(format!("gdbside debugs x86-64 programs: try `docker pull --platform linux/amd64 {image}`")));
    }
    let entrypoint = launch.options.entrypoint.clone().map(|word| Vec::from_iter((!word.is_empty()).then_some(word)));
    let (entrypoint, command) = command_line(details.config.unwrap_or_default(), entrypoint, given_command(launch))?;
    let first_word = command.first().cloned();
    body.image = Some(image.into());
    body.entrypoint = Some(behind_holder(entrypoint));
    body.cmd = Some(command);
    let host = body.host_config.get_or_insert_default();
    host.mounts.get_or_insert_default().extend(files.into_iter().chain([stored[0].mount(HOLDER_FOLDER, true)]));
    host.privileged = Some(supplies.privileged);
    host.auto_remove = Some(!launch.keep);

    let planned = plan(engine, launch);
    let id = engine.create(&planned, body).await.map_err(|error| {
        planned.removal.dismiss();
        engine.problem(format!("cannot create a container from `{image}`"), error)
    })?;
    let outcome = async {
        engine
            .api
            .start_container(&id, None)
            .await
            .map_err(|error| engine.problem(format!("cannot start `{image}`"), error))?;
        program::take_over(Container::find(engine, &id).await?, launch, first_word, planned.removal.clone()).await
    };
    let outcome = outcome.await;
    if outcome.is_err() && engine.remove_container(&id, true).await.is_ok() {
        planned.removal.dismiss();
    }
    outcome
}

pub fn plan(engine: &Engine, launch: &Launch) -> Planned {
    engine.plan(if launch.keep { role::KEPT } else { role::PROGRAM }, launch.options.name.as_deref())
}

pub fn given_command(launch: &Launch) -> Option<Vec<String>> {
    Some(launch.command.clone()).filter(|command| !command.is_empty())
}

/// The entrypoint and the command that would run. As in `docker run`, a new entrypoint drops the image's command.
pub fn command_line(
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

pub fn behind_holder(entrypoint: Vec<String>) -> Vec<String> {
    std::iter::once(format!("{HOLDER_FOLDER}/{HOLDER}")).chain(entrypoint).collect()
}

/// The settings under which one client has a container's streams, and its stdin ends with that client's.
pub fn attachable(terminal: bool) -> ContainerCreateBody {
    let yes = Some(true);
    ContainerCreateBody {
        attach_stdin: yes,
        attach_stdout: yes,
        attach_stderr: yes,
        open_stdin: yes,
        stdin_once: yes,
        tty: Some(terminal),
        ..Default::default()
    }
}
