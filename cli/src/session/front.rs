//! Who a session talks to: a person at a terminal, or a tool that speaks GDB/MI.

use std::io;

use async_trait::async_trait;
use bytes::Bytes;
use debug_core::Result;
use debug_core::protocol::{Channel, Console, Ending, WindowSize};

use crate::report;
use crate::signals::Signals;

#[derive(Clone, Copy)]
pub enum Source {
    Debugger,
    Program,
}

#[async_trait(?Send)]
pub trait FrontEnd {
    fn console(&self) -> Console;

    /// The next input; `None` at its end. Safe to cancel.
    async fn keys(&mut self) -> Option<Bytes>;

    fn show(&mut self, source: Source, channel: Channel, bytes: &[u8]) -> io::Result<()>;

    fn note(&mut self, text: &str) {
        report::note(text);
    }

    /// What tells the session to end.
    fn signals(&self) -> Result<Signals> {
        Signals::new()
    }

    /// gdb may not have lived to say so.
    fn program_ended(&mut self, _: Ending) {}

    /// `None` unless the session is interactive.
    fn size(&self) -> Option<WindowSize> {
        None
    }

    /// From now on every key goes to the other side.
    fn hand_over(&mut self) {}

    fn restore(&mut self) {}

    fn can_ask(&self) -> bool {
        false
    }

    /// Reads one line, while the keys are not handed over.
    async fn ask(&mut self, _question: &str) -> String {
        String::new()
    }
}
