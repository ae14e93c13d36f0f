//! Asks a session's debugger one thing at a time, over GDB/MI, and meanwhile shows what the program prints.

use debug_core::mi::{Record, quote};
use debug_core::protocol::Ending;
use debug_core::{Problem, Result};
use serde_json::Value;

use crate::session::wire::{Heard, ToolEnd};
use crate::session::{FrontEnd, Source, Terminal};

const MAX_SAID_BYTES: usize = 1 << 20;

pub struct Debugger {
    wire: ToolEnd,
    terminal: Terminal,
    last_token: u64,
    /// What its console has said since the last command began.
    pub said: String,
    pub ending: Option<Ending>,
    pub is_over: bool,
}

impl Debugger {
    pub fn new(wire: ToolEnd, keeps_stdout: bool) -> Self {
        let mut terminal = Terminal::new(true);
        terminal.keeps_stdout = keeps_stdout;
        Self { wire, terminal, last_token: 0, said: String::new(), ending: None, is_over: false }
    }

    pub async fn call(&mut self, command: &str) -> Result<Value> {
        self.said.clear();
        self.last_token += 1;
        self.wire.send(format!("{}{command}\n", self.last_token));
        loop {
            if let Record::Result { token, class, fields } = self.next().await?
                && token == Some(self.last_token)
            {
                let refusal = || Problem::new(format!("the debugger refused `{command}`: {}", fields["msg"]));
                return if class == "error" { Err(refusal()) } else { Ok(fields) };
            }
        }
    }

    /// Returns what the command prints.
    pub async fn console(&mut self, command: &str) -> Result<String> {
        self.call(&format!("-interpreter-exec console {}", quote(command))).await?;
        Ok(std::mem::take(&mut self.said))
    }

    pub async fn value_of(&mut self, expression: &str) -> Option<String> {
        let answer = self.call(&format!("-data-evaluate-expression {}", quote(expression))).await.ok()?;
        answer["value"].as_str().map(Into::into)
    }

    /// Resumes the program, which gets the signal that it had stopped for. Returns the fields of the next stop.
    pub async fn run_to_stop(&mut self) -> Result<Value> {
        self.call("-exec-continue").await?;
        loop {
            match self.next().await? {
                Record::Event { class, fields } if class == "stopped" => return Ok(fields),
                _ => {}
            }
        }
    }

    pub fn quit_soon(&self) {
        self.wire.send("-gdb-exit\n");
    }

    /// Returns when the session is over.
    pub async fn hear_out(&mut self) {
        while self.next().await.is_ok() {}
    }

    async fn next(&mut self) -> Result<Record> {
        while let Some(heard) = self.wire.hear().await {
            match heard {
                Heard::Line(line) => match Record::parse(&line) {
                    Some(Record::Stream { kind: '~', text }) if self.said.len() < MAX_SAID_BYTES => self.said += &text,
                    Some(record) => return Ok(record),
                    None => {}
                },
                Heard::Output(channel, bytes) => drop(self.terminal.show(Source::Program, channel, &bytes)),
                Heard::Ended(ending) => self.ending = Some(ending),
            }
        }
        self.is_over = true;
        Err(Problem::new("the session has ended"))
    }
}
