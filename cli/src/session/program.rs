//! A program that `run` started: its streams during the session, and its removal afterwards.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use debug_core::Result;
use debug_core::protocol::link::Writer;
use debug_core::protocol::{Channel, Ending, Input, WindowSize};
use futures_util::StreamExt;
use futures_util::stream::{BoxStream, Fuse};
use orchestrator::{Held, Instance, Program};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::front::{FrontEnd, Source};
use crate::report;

/// How long the output of a program that has ended may pause before we take it to be over.
const LAST_OUTPUT: Duration = Duration::from_secs(2);
/// How long the output of a container that goes on is still shown.
const IN_FLIGHT: Duration = Duration::from_millis(50);
const QUEUED_INPUTS: usize = 256;

pub struct RunningProgram {
    pub instance: Arc<dyn Instance>,
    pub command: Option<String>,
    program: Box<dyn Program>,
    input: mpsc::Sender<Input>,
    output: Fuse<BoxStream<'static, (Channel, Bytes)>>,
}

impl RunningProgram {
    pub fn new(held: Held) -> Self {
        let (input, queued) = mpsc::channel(QUEUED_INPUTS);
        tokio::spawn(feed(held.input, queued));
        Self {
            instance: held.instance,
            command: held.command,
            program: held.program,
            input,
            output: held.output.fuse(),
        }
    }

    /// False while the program is far behind with its reading.
    pub fn has_room(&self) -> bool {
        self.input.capacity() > QUEUED_INPUTS / 2
    }

    pub fn give(&self, input: Input) {
        let _ = self.input.try_send(input);
    }

    pub async fn resize(&self, size: WindowSize) {
        self.program.resize(size).await;
    }

    /// Waits for output or, with `None`, for room for more input.
    pub async fn next_output(program: Option<&mut Self>) -> Option<(Channel, Bytes)> {
        let Some(program) = program else { return std::future::pending().await };
        let is_full = !program.has_room();
        tokio::select! {
            Some(output) = program.output.next() => Some(output),
            _ = program.input.reserve_many(QUEUED_INPUTS / 2 + 1), if is_full => None,
            else => std::future::pending().await,
        }
    }

    /// Shows the rest of its output, and removes it unless it is kept.
    pub async fn finish(&mut self, terminal: &mut dyn FrontEnd, keep: bool, ending: Option<Ending>) -> Result<()> {
        let Self { program, output, instance, .. } = self;
        // What was debugged may have ended in a container that goes on printing.
        let is_over = ending.is_some() && instance.ending().await.is_some();
        let show_rest = async {
            let goes_on = (keep || ending.is_some()) && !is_over;
            let mut deadline = Instant::now() + if goes_on { IN_FLIGHT } else { LAST_OUTPUT };
            while let Ok(Some((channel, bytes))) = timeout_at(deadline, output.next()).await
                && terminal.show(Source::Program, channel, &bytes).is_ok()
                && (!goes_on || Instant::now() < deadline)
            {
                if !goes_on {
                    deadline = Instant::now() + LAST_OUTPUT;
                }
            }
        };
        if keep {
            show_rest.await;
            report::note(&format!("`{}` is kept", instance.name()));
            return Ok(());
        }
        if ending.is_some() {
            // An engine may drop what it has not sent yet of a container that is removed.
            show_rest.await;
            return program.remove().await;
        }
        tokio::join!(program.remove(), show_rest).0
    }

    pub async fn remove(&self) -> Result<()> {
        self.program.remove().await
    }
}

async fn feed(mut stdin: Writer, mut queued: mpsc::Receiver<Input>) {
    while let Some(input) = queued.recv().await {
        // A program that has closed its input is no reason to stop reading ours.
        let _ = match input {
            Input::Data(bytes) => stdin.write_all(&bytes).await.and(stdin.flush().await),
            Input::End => stdin.shutdown().await,
        };
    }
}
