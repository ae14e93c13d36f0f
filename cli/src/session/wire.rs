//! Connects a session to a tool in this process, which sends it lines of GDB/MI and hears lines back.
//!
//! Run both in one task. A tool that blocks on its own output then holds the session back, which bounds the queue.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use debug_core::Result;
use debug_core::protocol::{Channel, Console, Ending, MI_INTERRUPT};
use futures_util::StreamExt;
use orchestrator::Instance;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::front::{FrontEnd, Source};
use super::until;
use crate::signals::Signals;

/// The whole stack of a runaway recursion is one line.
const MAX_LINE_BYTES: usize = 64 << 20;

/// Long enough for gdb to have stopped every thread, since an interruption too many would end the next run.
const INTERRUPT_AGAIN: Duration = Duration::from_secs(1);

pub enum Heard {
    /// From gdb's stdout, with its newline.
    Line(Vec<u8>),
    /// gdb's stderr, or either stream of a program that was started for the session.
    Output(Channel, Bytes),
    Ended(Ending),
}

pub struct SessionEnd {
    /// Whether the tool shows what an attached program writes.
    pub wants_output: bool,
    version: u8,
    commands: UnboundedReceiver<Bytes>,
    heard: UnboundedSender<Heard>,
    hang_up: CancellationToken,
    line: Vec<u8>,
}

pub struct ToolEnd {
    commands: UnboundedSender<Bytes>,
    heard: UnboundedReceiver<Heard>,
    interrupts_at: Option<Instant>,
    hang_up: CancellationToken,
}

/// `version` is MI's. Cancelling `hang_up` ends the session, whatever it is doing.
pub fn open(version: u8, hang_up: CancellationToken) -> (ToolEnd, SessionEnd) {
    let ((command, commands), (say, heard)) = (unbounded_channel(), unbounded_channel());
    let session =
        SessionEnd { wants_output: false, version, commands, heard: say, hang_up: hang_up.clone(), line: Vec::new() };
    (ToolEnd { commands: command, heard, interrupts_at: None, hang_up }, session)
}

impl ToolEnd {
    /// Whole lines. gdb reads them once it is attached.
    pub fn send(&self, lines: impl Into<Bytes>) {
        let _ = self.commands.send(lines.into());
    }

    /// Stops the program, even while gdb reads no commands.
    pub fn interrupt(&self) {
        self.send(MI_INTERRUPT);
    }

    /// For a program that runs. An interruption is lost while gdb holds it, as before the first instruction of a run.
    pub fn interrupt_until_stopped(&mut self) {
        self.interrupt();
        self.interrupts_at = Some(Instant::now() + INTERRUPT_AGAIN);
    }

    pub fn hang_up(&self) {
        self.hang_up.cancel();
    }

    /// `None` once the session is over. Safe to cancel.
    pub async fn hear(&mut self) -> Option<Heard> {
        loop {
            tokio::select! {
                biased;
                heard = self.heard.recv() => {
                    self.interrupts_at.take_if(|_| matches!(&heard, Some(Heard::Line(line)) if ends_a_run(line)));
                    return heard;
                }
                () = until(self.interrupts_at) => self.interrupt_until_stopped(),
            }
        }
    }
}

/// A run that fails has no stop.
fn ends_a_run(line: &[u8]) -> bool {
    let token = line.iter().take_while(|byte| byte.is_ascii_digit()).count();
    line.starts_with(b"*stopped") || line[token..].starts_with(b"^error")
}

/// Passes on the output of an attached program, for a tool that wants it.
pub struct Follower(Option<UnboundedSender<Heard>>);

impl Follower {
    pub fn of(tool: Option<&SessionEnd>) -> Self {
        Self(tool.filter(|tool| tool.wants_output).map(|tool| tool.heard.clone()))
    }

    pub async fn follow(self, instance: &dyn Instance) -> Infallible {
        if let Some(heard) = self.0
            && let Some(mut output) = instance.output().await
        {
            while let Some((channel, bytes)) = output.next().await {
                let _ = heard.send(Heard::Output(channel, bytes));
            }
        }
        std::future::pending().await
    }
}

#[async_trait(?Send)]
impl FrontEnd for SessionEnd {
    fn console(&self) -> Console {
        Console::Mi(self.version)
    }

    async fn keys(&mut self) -> Option<Bytes> {
        self.commands.recv().await
    }

    fn show(&mut self, source: Source, channel: Channel, bytes: &[u8]) -> io::Result<()> {
        let say = |heard| self.heard.send(heard).map_err(|_| io::ErrorKind::BrokenPipe.into());
        if !matches!((source, channel), (Source::Debugger, Channel::Stdout)) {
            return say(Heard::Output(channel, Bytes::copy_from_slice(bytes)));
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(piece);
            if piece.ends_with(b"\n") || self.line.len() > MAX_LINE_BYTES {
                say(Heard::Line(std::mem::take(&mut self.line)))?;
            }
        }
        Ok(())
    }

    fn signals(&self) -> Result<Signals> {
        Signals::for_tool(self.hang_up.clone())
    }

    fn program_ended(&mut self, ending: Ending) {
        let _ = self.heard.send(Heard::Ended(ending));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_interruption_is_repeated_until_the_program_stops() {
        let (mut tool, mut session) = open(3, CancellationToken::new());
        tool.interrupt_until_stopped();
        let deaf_at_first = async {
            for _ in 0..2 {
                assert_eq!(session.keys().await.unwrap(), MI_INTERRUPT);
            }
            session.show(Source::Debugger, Channel::Stdout, b"*stopped\n").unwrap();
        };
        tokio::join!(tool.hear(), deaf_at_first);
        assert_eq!(tool.interrupts_at, None);
    }
}
