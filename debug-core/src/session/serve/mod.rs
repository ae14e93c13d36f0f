//! The agent's part of `serve`: runs gdbserver or gdbserver-ze in the target's view, on the stream, for one connection.
//!
//! The server starts only when a gdb has connected, so the program runs on until then.

mod guard;
mod packets;
mod relay;
mod server;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use self::guard::Guard;
use self::relay::Relay;
use self::server::Server;
pub use self::server::dismiss_orphan;
use super::Powers;
use super::gpu::{IntelServer, Origin};
use super::rescue::Continued;
use super::view::{Entrance, View};
use crate::agent::Client;
use crate::gpu::{Survey, Viewpoint};
use crate::protocol::{Input, Placement, ServeRequest, Site, Start, ToClient, Vendor};
use crate::target::{self, Process};
use crate::toolkit::{INTEL_SERVER, Installation, Supplied};
use crate::{Context, Problem, Result};

pub fn run(client: &Arc<Client>, site: &Site, request: &ServeRequest) -> Result<()> {
    let process = target::choose(site, &target::processes(site), request.process.as_deref(), |_| None)?;
    let cannot = format!("cannot serve {process} in {}", site.description);
    process.require_native().map_err(|problem| problem.during(&cannot))?;
    let status = process.status().context(&cannot)?;
    target::become_user_of(&status).context("cannot take on the target's user")?;
    let powers = Powers::least(site, &process, &status).map_err(|refusal| refusal.problem(site, &process))?;
    let viewpoint = Viewpoint::of(&process).context(&cannot)?;
    let view = View::choose(site, &process, &viewpoint.root, &powers);
    if matches!(view, View::Mirror { .. }) {
        return Err(Problem::new(format!(
            "{cannot}: a server has to run among its files, which is not safe or allowed here"
        ))
        .hint("use `gdbside attach`, or `gdbside attach --mi` for a tool"));
    }
    let entrance = Entrance { view, pid: process.pid, capabilities: powers.capabilities };
    let spare = tempfile::tempdir().context("cannot make a temporary folder")?;
    let spare = spare.path().join("toolkit");
    let verdict = Survey::new(&viewpoint).verdict();
    let (command, environment) = match verdict {
        _ if !request.gpu => (plain_server(request, &process, view, &spare)?, HashMap::new()),
        Ok(Vendor::Intel) => {
            let own = Installation::find(Vendor::Intel, &viewpoint);
            let own = own.filter(|_| site.placement != Placement::Host && !request.toolkit_is_chosen);
            let server = intel_server(request, own, &process, entrance, &spare)?;
            (server.command, server.environment)
        }
        Ok(Vendor::Nvidia) => {
            return Err(Problem::new(format!("{cannot}: `--gpu` offers Intel's server, and its GPU is NVIDIA's"))
                .hint("use `gdbside attach`, which runs cuda-gdb"));
        }
        Err(reason) => {
            return Err(Problem::new(format!("{cannot}: {reason}")).hint("leave `--gpu` out for its CPU code"));
        }
    };

    client.send(ToClient::Serving { pid: process.pid, has_intel_gpu: verdict == Ok(Vendor::Intel) });
    let Some(Input::Data(first)) = client.next_input() else { return Ok(()) };
    let _continued = Continued::on_drop(&process, &Start::Attach);
    let server = entrance.command(&command[0]).and_then(|mut server| {
        server.args(&command[1..]).env_clear().envs(environment);
        Server::start(client, server, process.pid, !request.gpu)
    });
    let server = server.with_context(|| format!("cannot start {}", command[0]))?;
    Relay::run(client, server, (!request.gpu).then(Guard::default), process.pid, first)
}

fn plain_server(request: &ServeRequest, process: &Process, view: View, spare: &Path) -> Result<Vec<String>> {
    let server = Supplied::find(&request.toolkit, None)?.folder(spare.into())?.join("bin/gdbserver");
    if !server.exists() {
        return Err(Problem::new("the toolkit has no gdbserver")
            .hint("install it beside gdb (`apt install gdbserver`), or name an image that has it with `--toolkit`"));
    }
    let server = view.agents(server).display().to_string();
    Ok(vec![server, "--once".into(), "--attach".into(), "-".into(), process.pid.to_string()])
}

fn intel_server(
    request: &ServeRequest,
    own: Option<Installation>,
    process: &Process,
    entrance: Entrance,
    spare: &Path,
) -> Result<IntelServer> {
    if let Some(own) = own {
        return Ok(IntelServer::new(&Origin::Installed(&own), process, entrance));
    }
    let supplied = Supplied::find(&request.toolkit, Some(Vendor::Intel)).map_err(|_| {
        Problem::new(format!("{INTEL_SERVER} is not in the target or the toolkit"))
            .hint("run `gdbside image build oneapi`")
    })?;
    Ok(IntelServer::new(&Origin::Toolkit(&entrance.view.agents(supplied.folder(spare.into())?)), process, entrance))
}
