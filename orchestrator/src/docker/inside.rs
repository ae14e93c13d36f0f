//! Runs the agent inside a held container itself, for an image that brings its own debugger.

use bollard::exec::StartExecResults;
use bollard::models::ExecConfig;
use debug_core::Result;
use debug_core::protocol::{Placement, Scope, Site, ToolkitSource};
use debug_core::toolkit::AGENT_COMMAND;

use super::attach::pieces;
use super::container::Container;
use super::held::HOLDER_FOLDER;
use crate::Agent;
use crate::agent::split_output;

pub async fn start(target: &Container) -> Result<Agent> {
    let (engine, yes) = (&target.engine, Some(true));
    let failed = |error| engine.problem(format!("cannot start the agent in {}", target.description), error);
    // The holder came with the agent's volume.
    let command = vec![format!("{HOLDER_FOLDER}/{}", AGENT_COMMAND[0]), AGENT_COMMAND[1].into()];
    let config = ExecConfig {
        attach_stdin: yes,
        attach_stdout: yes,
        attach_stderr: yes,
        cmd: Some(command),
        ..Default::default()
    };
    let exec = engine.api.create_exec(&target.id, config).await.map_err(failed)?;
    let StartExecResults::Attached { output, input } = engine.api.start_exec(&exec.id, None).await.map_err(failed)?
    else {
        unreachable!("it was not asked to detach");
    };
    let site = Site {
        description: target.description.clone(),
        scope: Scope::Process(1),
        placement: Placement::Host,
        refusal_hint: "add `--cap-add SYS_PTRACE`, or leave `--all-in-one` out".into(),
        limits: Default::default(),
    };
    let (reader, carrier) = split_output(pieces(output));
    Agent::new((reader, input), site, ToolkitSource::Installed, carrier).greeted().await
}
