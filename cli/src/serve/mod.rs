//! The client's part of `serve`: carries one gdb's connection to the agent's server, and back.

mod door;

use bytes::BytesMut;
use debug_core::protocol::link::{CHUNK_BYTES, Lost, Reader, Writer};
use debug_core::protocol::{Channel, INPUT_WINDOW, Input, ToAgent, ToClient};
use debug_core::{Problem, Result};
use orchestrator::Agent;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

pub use self::door::Door;
use crate::report;
use crate::signals::Signals;

pub struct Offer {
    pub pid: i32,
    pub has_intel_gpu: bool,
}

/// Waits until the agent has found the process and a server for it.
pub async fn offer(agent: &mut Agent) -> Result<Offer> {
    match agent.receive().await {
        Ok(ToClient::Serving { pid, has_intel_gpu }) => Ok(Offer { pid, has_intel_gpu }),
        Ok(ToClient::Done(Err(problem))) => Err(problem),
        Ok(_) => Err(agent.explain(Lost::Garbled).await),
        Err(lost) => Err(agent.explain(lost).await),
    }
}

pub enum End {
    Disconnected,
    Signalled(i32),
    Lost(Problem),
}

/// Serves the next gdb that comes through the door.
pub async fn carry(agent: &mut Agent, door: &Door, signals: &mut Signals) -> Result<End> {
    let (mut reader, mut writer): (Option<Reader>, Option<Writer>) = (None, None);
    let (mut has_connected, mut on_their_way, mut end) = (false, 0_usize, End::Disconnected);
    let mut buffer = BytesMut::new();
    loop {
        buffer.reserve(CHUNK_BYTES);
        tokio::select! {
            signal = signals.ending() => {
                end = End::Signalled(signal);
                agent.sender().send(&ToAgent::End);
            }
            accepted = door.accept() => {
                let (from, to) = accepted?;
                if std::mem::replace(&mut has_connected, true) {
                    report::note("refused a second connection: one gdb is served at a time");
                } else {
                    (reader, writer) = (Some(from), Some(to));
                }
            }
            Some(read) = async { Some(reader.as_mut()?.read_buf(&mut buffer).await) }, if on_their_way < INPUT_WINDOW => {
                let input = if matches!(read, Ok(1..)) { Input::Data(buffer.split().freeze()) } else { Input::End };
                reader.take_if(|_| matches!(input, Input::End));
                on_their_way += 1;
                agent.sender().send(&ToAgent::Input(input));
            }
            message = agent.receive() => match (message, &mut writer) {
                (Ok(ToClient::Output(Channel::Stdout, bytes)), Some(writer)) => _ = writer.write_all(&bytes).await,
                (Ok(ToClient::Output(Channel::Stderr, bytes)), _) => {
                    String::from_utf8_lossy(&bytes).lines().filter(|line| !line.is_empty()).for_each(report::note);
                }
                (Ok(ToClient::InputTaken), _) => on_their_way = on_their_way.saturating_sub(1),
                (Ok(ToClient::Done(outcome)), _) => return outcome.map(|()| end),
                (Ok(_), _) => {}
                (Err(lost), _) => return Ok(End::Lost(agent.explain(lost).await)),
            },
        }
    }
}
