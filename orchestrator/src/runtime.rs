//! The boundary that every command is written against. Docker, Compose, Kubernetes and this host stand behind it.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use debug_core::Result;
use debug_core::protocol::link::Writer;
use debug_core::protocol::{Channel, Ending, WindowSize};
use debug_core::toolkit::{AgentPayload, Payload};
use futures_util::stream::BoxStream;

use crate::{Agent, Engine, Launch, Target};

#[async_trait]
pub trait Runtime: Send + Sync {
    /// The running instances that `target` names: one or more.
    async fn resolve(&self, target: &Target) -> Result<Vec<Arc<dyn Instance>>>;

    /// Starts a program behind the holder, where it waits for an agent.
    async fn start_held(&self, launch: &Launch, supplies: &Supplies) -> Result<Held>;

    /// The engine that keeps its images, if it has one.
    fn engine(&self) -> Option<&Engine> {
        None
    }
}

/// One container, or one process of this host.
#[async_trait]
pub trait Instance: Send + Sync {
    /// A name that every command accepts as a target.
    fn name(&self) -> &str;

    async fn start_agent(&self, supplies: &Supplies) -> Result<Agent>;

    /// How it ended, if it has. This explains an agent that vanished: a sidecar dies with the target's PID 1.
    async fn ending(&self) -> Option<Ending>;

    /// The engine that it runs on, if that is within reach.
    fn engine(&self) -> Option<&Engine> {
        None
    }

    /// What it writes from now on, if that is logged. A slow reader does not hold it up.
    async fn output(&self) -> Option<BoxStream<'static, (Channel, Bytes)>> {
        None
    }
}

/// What goes into a sidecar.
#[derive(Clone)]
pub struct Supplies {
    pub agent: Arc<AgentPayload>,
    /// `None` for a task that needs no debugger.
    pub toolkit: Option<Toolkit>,
    pub privileged: bool,
}

#[derive(Clone)]
pub enum Toolkit {
    /// A debugger of this machine.
    Packed(Arc<dyn Payload>),
    /// An image in which a debugger is installed.
    Image(String),
    /// Installed in a held container itself, where the agent then runs too.
    InProgram,
}

/// A program that waits in the holder.
pub struct Held {
    pub instance: Arc<dyn Instance>,
    /// The first word of its command, after the entrypoint.
    pub command: Option<String>,
    /// Its stdin. `shutdown` ends it.
    pub input: Writer,
    /// All that it writes, from its start to its end.
    pub output: BoxStream<'static, (Channel, Bytes)>,
    pub program: Box<dyn Program>,
}

#[async_trait]
pub trait Program: Send + Sync {
    async fn resize(&self, size: WindowSize);

    /// Waits until it has ended.
    async fn wait(&self) -> Result<Ending>;

    /// Kills it, and undoes all that starting it did.
    async fn remove(&self) -> Result<()>;
}
