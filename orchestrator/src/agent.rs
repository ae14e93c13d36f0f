//! An agent that a runtime has started, from the client's side.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use debug_core::protocol::link::{self, Lost, Reader, Receiver, Sender, Writer};
use debug_core::protocol::{Channel, Request, Site, Task, ToAgent, ToClient, ToolkitSource, VERSION};
use debug_core::{Problem, Result};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio_util::io::StreamReader;

/// Longer than the agent's own, so that the target is free again by the time the user hears of a silent link.
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) const LAST_WORDS_BYTES: usize = 4096;

/// All that a sidecar can use: to trace, to enter the target's view, to become its user and to stop it.
pub(crate) const CAPABILITIES: [&str; 6] = ["SYS_PTRACE", "SYS_CHROOT", "DAC_OVERRIDE", "SETUID", "SETGID", "KILL"];

/// What carries an agent: a container, an exec or a child process.
#[async_trait]
pub(crate) trait Carrier: Send + Sync {
    /// What the agent wrote to stderr, which is where a loader or a panic explains itself.
    async fn last_words(&self) -> String;
}

/// Parts the output of an agent into its stream and its last words.
pub(crate) fn split_output(output: BoxStream<'static, (Channel, Bytes)>) -> (Reader, Box<dyn Carrier>) {
    let words = Words::default();
    let heard = words.clone();
    let stream = output.filter_map(move |(channel, piece)| {
        if channel == Channel::Stderr {
            let mut words = heard.0.lock().expect("no holder panics");
            let room = LAST_WORDS_BYTES - words.len();
            words.extend(piece.iter().take(room));
        }
        std::future::ready((channel == Channel::Stdout).then_some(std::io::Result::Ok(piece)))
    });
    (Box::pin(StreamReader::new(stream)), Box::new(words))
}

#[derive(Clone, Default)]
struct Words(Arc<Mutex<Vec<u8>>>);

#[async_trait]
impl Carrier for Words {
    async fn last_words(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().expect("no holder panics")).into_owned()
    }
}

/// Dropping it ends the stream. The agent then exits by itself, and is never killed: it may still hold the target.
pub struct Agent {
    site: Site,
    toolkit: ToolkitSource,
    sender: Sender<ToAgent>,
    receiver: Receiver<ToClient>,
    carrier: Box<dyn Carrier>,
}

impl Agent {
    /// Takes over the stdout and stdin of an agent, and keeps it from giving up on us.
    pub(crate) fn new(
        (reader, writer): (Reader, Writer),
        site: Site,
        toolkit: ToolkitSource,
        carrier: Box<dyn Carrier>,
    ) -> Self {
        let (sender, receiver) = link::open(reader, writer, PATIENCE);
        Self { site, toolkit, sender, receiver, carrier }
    }

    /// Waits for the greeting of an agent that has been started.
    pub(crate) async fn greeted(mut self) -> Result<Self> {
        Err(match self.receive().await {
            Ok(ToClient::Hello { version }) if version == VERSION => return Ok(self),
            Ok(ToClient::Hello { version }) => Problem::new(format!("the agent is version {version}, not {VERSION}"))
                .hint("use the same version of gdbside on both sides"),
            Ok(_) => self.explain(Lost::Garbled).await,
            Err(lost) => self.explain(lost).await,
        })
    }

    /// The target as messages name it.
    pub fn description(&self) -> &str {
        &self.site.description
    }

    /// How long the target may be paused before something kills it.
    pub fn pause_budget(&self) -> Option<Duration> {
        self.site.limits.pause.map(|limit| limit.budget)
    }

    /// Where the agent finds the debugger that it was supplied with.
    pub fn toolkit(&self) -> &ToolkitSource {
        &self.toolkit
    }

    /// Gives the agent its one task.
    pub fn request(&self, task: Task) {
        self.sender.send(&ToAgent::Request(Box::new(Request { site: self.site.clone(), task })));
    }

    /// The stream stays open until every clone of this is dropped.
    pub fn sender(&self) -> &Sender<ToAgent> {
        &self.sender
    }

    /// The next message. Safe to cancel.
    pub async fn receive(&mut self) -> Result<ToClient, Lost> {
        self.receiver.receive().await
    }

    /// Says why the agent was lost, as far as its carrier knows.
    pub async fn explain(&mut self, lost: Lost) -> Problem {
        let target = &self.site.description;
        match lost {
            Lost::Silent => Problem::new(format!("the link to {target} went silent for {} s", PATIENCE.as_secs()))
                .hint("the agent lets go of the target by itself; check the connection, and try again"),
            Lost::Closed | Lost::Garbled => match self.carrier.last_words().await.trim() {
                "" => Problem::new(format!("the agent beside {target} ended unexpectedly"))
                    .hint("check that the target still runs, and try again"),
                words => Problem::new(format!("the agent beside {target} failed: {words}"))
                    .hint("the agent is this executable, so the target's machine must be x86-64 Linux too"),
            },
        }
    }
}
