//! The streams of an exec or an attach: one WebSocket, each message of which starts with its channel's number.
//!
//! The library's own pump stops reading while it writes, which deadlocks when both sides send bulk data.

use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use debug_core::protocol::link::Writer;
use debug_core::protocol::{Channel, WindowSize};
use debug_core::{Problem, Result};
use futures_util::stream::BoxStream;
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::sync::{mpsc, oneshot};

use super::Cluster;
use super::pod::{items, text};

const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
const RESIZE: u8 = 4;
const CLOSE: u8 = 255;
const MESSAGE_BYTES: usize = 256 << 10;
const KEPT_BYTES: usize = 4096;
/// Load balancers drop a connection that is idle for a minute. An empty message is ignored.
const KEEP_ALIVE: Duration = Duration::from_secs(20);

pub struct Remote {
    pub input: Writer,
    pub output: BoxStream<'static, (Channel, Bytes)>,
    pub sizes: mpsc::UnboundedSender<WindowSize>,
    status: oneshot::Receiver<Value>,
}

/// How a command went. Outputs are cut off after a page.
pub struct Outcome {
    pub succeeded: bool,
    /// False if the container is not there, or lacks the program.
    pub ran: bool,
    pub stdout: String,
    pub complaint: String,
}

impl Remote {
    /// Reads to the end.
    pub async fn finish(mut self) -> Outcome {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        while let Some((channel, piece)) = self.output.next().await {
            let kept: &mut Vec<u8> = if channel == Channel::Stdout { &mut stdout } else { &mut stderr };
            kept.extend(piece.iter().take(KEPT_BYTES - kept.len()));
        }
        let status = self.status.await.unwrap_or_default();
        let succeeded = status["status"] == "Success";
        let ran = succeeded || items(&status["details"]["causes"]).any(|cause| cause["reason"] == "ExitCode");
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
        let complaint = if stderr.is_empty() { text(&status["message"]).into() } else { stderr };
        Outcome { succeeded, ran, stdout, complaint }
    }
}

impl Cluster {
    /// The inner error is the node's: the container may not be there yet.
    pub(super) async fn exec(&self, pod: &str, container: &str, command: &[&str]) -> Result<Result<Remote, String>> {
        let mut query = vec![("container", container), ("stdin", "true"), ("stdout", "true"), ("stderr", "true")];
        query.extend(command.iter().map(|&word| ("command", word)));
        match self.open(&self.url("", &format!("pods/{pod}/exec"), &query)).await {
            Ok(remote) => remote.map(Ok),
            Err(kube::Error::Api(status)) if status.code >= 500 => Ok(Err(status.message)),
            Err(error) => Err(self.problem(format!("cannot run a command in pod `{pod}`"), error)),
        }
    }

    pub(super) async fn attach(&self, pod: &str, container: &str, terminal: bool) -> Result<Remote> {
        let third = if terminal { "tty" } else { "stderr" };
        let query = [("container", container), ("stdin", "true"), ("stdout", "true"), (third, "true")];
        let opened = self.open(&self.url("", &format!("pods/{pod}/attach"), &query)).await;
        opened.map_err(|error| self.problem(format!("cannot attach to pod `{pod}`"), error))?
    }

    async fn open(&self, url: &str) -> kube::Result<Result<Remote>> {
        self.pace.wait().await;
        let connection =
            self.client.connect(http::Request::get(url).body(Vec::new()).map_err(kube::Error::HttpError)?).await?;
        if !connection.supports_stream_close() {
            return Ok(Err(
                Problem::new("the cluster cannot end a command's input").hint("gdbside needs Kubernetes 1.30 or later")
            ));
        }
        let (mut sink, messages) = connection.into_stream().split();
        let (input, mut typed) = tokio::io::duplex(MESSAGE_BYTES);
        let (sizes, mut resized) = mpsc::unbounded_channel::<WindowSize>();
        let (reading, mut abandoned) = oneshot::channel::<()>();
        tokio::spawn(async move {
            let mut is_open = true;
            loop {
                let mut message = BytesMut::with_capacity(MESSAGE_BYTES);
                message.extend([STDIN]);
                let message: Bytes = tokio::select! {
                    biased;
                    Some(size) = resized.recv() => {
                        let size = json!({"Width": size.columns, "Height": size.rows});
                        [&[RESIZE], size.to_string().as_bytes()].concat().into()
                    }
                    read = typed.read_buf(&mut message), if is_open => {
                        is_open = read.is_ok_and(|count| count > 0);
                        if is_open { message.freeze() } else { Bytes::from_static(&[CLOSE, STDIN]) }
                    }
                    _ = &mut abandoned => break,
                    () = tokio::time::sleep(KEEP_ALIVE) => Bytes::new(),
                };
                if sink.send(message.into()).await.is_err() {
                    break;
                }
            }
            let _ = sink.close().await;
        });

        let (report, status) = oneshot::channel();
        let output =
            futures_util::stream::unfold((messages, report, reading), |(mut messages, report, reading)| async {
                loop {
                    let message = messages.next().await?.ok()?;
                    let mut data = if message.is_binary() { message.into_data() } else { continue };
                    let channel = match data.try_get_u8() {
                        _ if data.is_empty() => continue,
                        Ok(STDOUT) => Channel::Stdout,
                        Ok(STDERR) => Channel::Stderr,
                        Ok(STATUS) => {
                            let _ = report.send(serde_json::from_slice(&data).unwrap_or_default());
                            return None;
                        }
                        _ => continue,
                    };
                    return Some(((channel, data), (messages, report, reading)));
                }
            });
        Ok(Ok(Remote { input: Box::pin(input), output: output.fuse().boxed(), sizes, status }))
    }
}
