//! A container's streams, and the news of its end.

use std::time::Duration;

use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::query_parameters::{AttachContainerOptions, WaitContainerOptions};
use bytes::Bytes;
use debug_core::protocol::link::Writer;
use debug_core::protocol::{Channel, Ending};
use debug_core::{Problem, Result};
use futures_util::future::{BoxFuture, Shared};
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use tokio_util::task::AbortOnDropHandle;

use super::Engine;

/// How a container ended. It is asked for beforehand, since one that removes itself can be asked nothing afterwards.
pub type Exit = Shared<BoxFuture<'static, Result<Ending>>>;

/// How long the engine may take to report the end of a container whose processes are gone.
pub const EXIT_DELAY: Duration = Duration::from_secs(3);

impl Engine {
    pub(super) async fn attach(&self, id: &str) -> Result<(Writer, BoxStream<'static, (Channel, Bytes)>), Error> {
        let options =
            AttachContainerOptions { stream: true, stdin: true, stdout: true, stderr: true, ..Default::default() };
        let streams = self.api.attach_container(id, Some(options)).await?;
        Ok((streams.input, pieces(streams.output)))
    }

    /// Starts to wait for a container that runs.
    pub(super) fn watch(&self, id: &str) -> Exit {
        let (engine, id) = (self.clone(), id.to_owned());
        let waiting = AbortOnDropHandle::new(tokio::spawn(async move {
            // For any other condition Podman polls, and reports 0 for a container that has removed itself meanwhile.
            let options = WaitContainerOptions { condition: "next-exit".into() };
            match engine.api.wait_container(&id, Some(options)).next().await {
                Some(Ok(exit)) => Ok(crate::ending_of(exit.status_code)),
                Some(Err(Error::DockerContainerWaitError { code, .. })) => Ok(crate::ending_of(code)),
                Some(Err(error)) => Err(engine.problem("cannot learn how the container ended", error)),
                None => Err(Problem::new(format!("{} hung up", engine.endpoint))),
            }
        }));
        waiting.map(|outcome| outcome.unwrap_or_else(|_| Err(Problem::new("gdbside is ending")))).boxed().shared()
    }
}

/// The output of a container or an exec, up to its first error.
pub(super) fn pieces(output: BoxStream<'static, Result<LogOutput, Error>>) -> BoxStream<'static, (Channel, Bytes)> {
    let pieces = futures_util::stream::unfold(output, |mut output| async {
        let piece = match output.next().await?.ok()? {
            LogOutput::StdErr { message } => (Channel::Stderr, message),
            other => (Channel::Stdout, other.into_bytes()),
        };
        Some((piece, output))
    });
    pieces.fuse().boxed()
}
