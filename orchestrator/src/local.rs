//! `pid/N`: a process of this host, beside which the agent runs as our own child.

use std::process::Stdio;
use std::sync::Arc;

use async_trait::async_trait;
use debug_core::protocol::{Ending, Placement, Scope, Site, ToolkitSource};
use debug_core::toolkit::AGENT_COMMAND;
use debug_core::{Context, Problem, Result};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio::sync::Mutex;

use crate::agent::{Carrier, LAST_WORDS_BYTES};
use crate::{Agent, Held, Instance, Launch, Runtime, Supplies, Target, Toolkit};

pub struct Local;

#[async_trait]
impl Runtime for Local {
    async fn resolve(&self, target: &Target) -> Result<Vec<Arc<dyn Instance>>> {
        let &Target::Process(pid) = target else { unreachable!("`runtime_for` sends only processes here") };
        if procfs::process::Process::new(pid).is_err() {
            return Err(Problem::new(format!("this host has no process {pid}")).hint("find its number with `ps -e`"));
        }
        Ok(vec![Arc::new(Process { pid, name: target.to_string() })])
    }

    async fn start_held(&self, _: &Launch, _: &Supplies) -> Result<Held> {
        Err(Problem::new("a process of this host cannot be started again").hint("use `gdbside attach` on it"))
    }
}

/// For an agent that needs no target.
pub fn this_process() -> Arc<dyn Instance> {
    let pid = std::process::id() as i32;
    Arc::new(Process { pid, name: Target::Process(pid).to_string() })
}

struct Process {
    pid: i32,
    name: String,
}

#[async_trait]
impl Instance for Process {
    fn name(&self) -> &str {
        &self.name
    }

    async fn start_agent(&self, supplies: &Supplies) -> Result<Agent> {
        if let Some(Toolkit::Image(image)) = &supplies.toolkit {
            return Err(Problem::new(format!("the toolkit `{image}` is an image, and `{}` has no engine", self.name))
                .hint("install gdb on this host, and leave `--toolkit` out"));
        }
        let mut command = Command::new(supplies.agent.executable());
        command.args(&AGENT_COMMAND[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // In a group of its own, the agent outlives whatever kills ours, and can let go of the target.
        let mut child = command.process_group(0).spawn().context("cannot start the agent")?;
        let (stdout, stdin) = child.stdout.take().zip(child.stdin.take()).expect("both are piped");
        let site = Site {
            description: format!("`{}`", self.name),
            scope: Scope::Process(self.pid),
            placement: Placement::Host,
            refusal_hint: "run gdbside as the process's own user, or with `sudo`".into(),
            limits: Default::default(),
        };
        let carrier = Box::new(ChildProcess(child.into()));
        Agent::new((Box::pin(stdout), Box::pin(stdin)), site, ToolkitSource::Installed, carrier).greeted().await
    }

    async fn ending(&self) -> Option<Ending> {
        // Only its parent or its tracer learns that, and the agent does not die with it.
        None
    }
}

struct ChildProcess(Mutex<Child>);

#[async_trait]
impl Carrier for ChildProcess {
    async fn last_words(&self) -> String {
        let mut words = String::new();
        if let Some(stderr) = &mut self.0.lock().await.stderr {
            let _ = stderr.take(LAST_WORDS_BYTES as u64).read_to_string(&mut words).await;
        }
        words
    }
}
