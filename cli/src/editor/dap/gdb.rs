//! Commands to gdb and their answers. What else it says meanwhile is kept, in order, for the adapter's loop.

use std::collections::VecDeque;
use std::time::Duration;

use debug_core::mi::{Record, quote};
use debug_core::protocol::{Ending, MI_AT_STOP};
use debug_core::{Problem, Result};
use serde_json::Value;

use super::editor::Editor;
use super::preview::{self, Lookup, Preview};
use crate::session::wire::{Heard, ToolEnd};

/// How long a function that an expression calls may run. It is then stopped, and gdb unwinds it.
const CALL_PATIENCE: Duration = Duration::from_secs(10);
/// gdb reports each hit of a breakpoint whose hits are being counted.
const MAX_BACKLOG: usize = 100_000;

pub struct Event {
    pub class: String,
    pub fields: Value,
}

impl Event {
    /// An answer that nobody waits for is a second one: a command that said `^running` has failed after all.
    fn of(record: Record) -> Option<Self> {
        match record {
            Record::Event { class, fields } => Some(Self { class, fields }),
            Record::Result { token: Some(..preview::FIRST_TOKEN), class, fields } if class == "error" => {
                Some(Self { class, fields })
            }
            _ => None,
        }
    }
}

/// How a command is aimed at a thread, a lane and a frame.
#[derive(Clone, Default)]
pub struct Aim {
    /// Commands that go before it.
    pub setup: Vec<String>,
    pub options: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Chatter {
    Shown,
    /// The console's text is left out, since it is about something that the adapter does by itself.
    Hidden,
    /// So is the log, in which gdb complains of being told to leave.
    Over,
}

pub struct Gdb {
    wire: ToolEnd,
    editor: Editor,
    last_token: u64,
    backlog: VecDeque<Event>,
    preview: Preview,
    /// The user's `print max-depth`.
    pub print_depth: String,
    /// The console's text so far, during a command whose answer it is.
    captured: Option<String>,
    /// The start of a character whose rest is still to come.
    partial_output: Vec<u8>,
    pub chatter: Chatter,
    pub is_attached: bool,
    /// Whether the last answer was that the program runs.
    pub has_resumed: bool,
    pub ending: Option<Ending>,
}

impl Gdb {
    pub fn new(wire: ToolEnd, editor: Editor) -> Self {
        Self {
            wire,
            editor,
            last_token: 0,
            backlog: VecDeque::new(),
            preview: Preview::default(),
            print_depth: String::new(),
            captured: None,
            partial_output: Vec::new(),
            chatter: Chatter::Hidden,
            is_attached: false,
            has_resumed: false,
            ending: None,
        }
    }

    pub fn wire(&mut self) -> &mut ToolEnd {
        &mut self.wire
    }

    /// Sends a command whose answer does not matter.
    pub fn tell(&mut self, command: &str) {
        self.preview.void();
        self.wire.send(format!("{command}\n"));
    }

    pub async fn call(&mut self, command: &str) -> Result<Value> {
        self.call_at(&Aim::default(), command).await
    }

    pub async fn call_at(&mut self, aim: &Aim, command: &str) -> Result<Value> {
        self.call_all(aim, &[command.into()]).await?.remove(0)
    }

    pub async fn value_of(&mut self, aim: &Aim, expression: &str) -> Result<String> {
        let answer = self.call_at(aim, &evaluation(expression)).await?;
        Ok(text(&answer["value"]).into())
    }

    /// Runs one of the console's commands, and returns what it prints.
    pub async fn console(&mut self, aim: &Aim, command: &str) -> Result<String> {
        self.captured = Some(String::new());
        let answer = self.call_at(aim, &format!("-interpreter-exec console {}", quote(command))).await;
        let printed = self.captured.take().unwrap_or_default();
        if answer.is_err() && !printed.is_empty() {
            self.editor.output("console", &printed);
        }
        answer.map(|_| printed)
    }

    /// Sends them all at once, so that they cost one round trip.
    pub async fn call_all(&mut self, aim: &Aim, commands: &[String]) -> Result<Vec<Result<Value>>> {
        if !commands.is_empty() {
            self.preview.void();
        }
        self.read_all(aim, commands).await
    }

    /// The same, for commands that change nothing.
    pub async fn read_all(&mut self, aim: &Aim, commands: &[String]) -> Result<Vec<Result<Value>>> {
        self.exchange(aim, commands, "\n").await
    }

    /// Runs the program with `command`, and has gdb answer `at_stop` as soon as it stops.
    pub async fn run(&mut self, aim: &Aim, command: &str, at_stop: Vec<String>) -> Result<()> {
        let ending = format!("{MI_AT_STOP}{}", self.preview.begin(at_stop));
        let answer = self.exchange(aim, &[command.into()], &ending).await.and_then(|mut answers| answers.remove(0));
        answer.map(drop).inspect_err(|_| self.preview.void())
    }

    /// What gdb has answered at this stop in the innermost frame of `thread`, if `run` asked that and it still holds.
    pub async fn previewed(&mut self, thread: u64, commands: &[String]) -> Option<Vec<Result<Value>>> {
        loop {
            match self.preview.look_up(thread, commands) {
                Lookup::Absent => return None,
                Lookup::Found(answers) => return Some(answers),
                Lookup::OnItsWay => match tokio::time::timeout(CALL_PATIENCE, self.next_record()).await {
                    Ok(record) => Event::of(record?).into_iter().for_each(|event| self.put_off(event)),
                    Err(_) => self.preview.void(),
                },
            }
        }
    }

    /// `commands`, between two that make them print `{...}` for the parts of a value.
    pub fn shallow(&self, commands: impl IntoIterator<Item = String>) -> Vec<String> {
        let [before, after] = ["0", &self.print_depth].map(|depth| format!("-gdb-set print max-depth {depth}"));
        [before].into_iter().chain(commands).chain([after]).collect()
    }

    /// `ending` follows the last command.
    async fn exchange(&mut self, aim: &Aim, commands: &[String], ending: &str) -> Result<Vec<Result<Value>>> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        let aimed = commands.iter().map(|command| {
            let (name, arguments) = command.split_once(' ').unwrap_or((command, ""));
            format!("{name}{} {arguments}", aim.options)
        });
        let tokens = self.last_token + 1..=self.last_token + (aim.setup.len() + commands.len()) as u64;
        self.last_token = *tokens.end();
        let lines = tokens.clone().zip(aim.setup.iter().cloned().chain(aimed));
        self.wire.send(lines.map(|(token, line)| format!("{token}{line}")).collect::<Vec<_>>().join("\n") + ending);

        let mut answers = Vec::new();
        for token in tokens {
            answers.push(self.answer(token).await?);
        }
        answers.drain(..aim.setup.len()).try_for_each(|answer| answer.map(drop))?;
        Ok(answers)
    }

    async fn answer(&mut self, wanted: u64) -> Result<Result<Value>> {
        loop {
            let Ok(record) = tokio::time::timeout(CALL_PATIENCE, self.next_record()).await else {
                // cuda-gdb calls functions of its own to attach, which must not be disturbed.
                if self.is_attached {
                    self.wire.interrupt();
                }
                continue;
            };
            match record.ok_or_else(|| Problem::new("the session has ended"))? {
                Record::Result { token, class, fields } if token == Some(wanted) => {
                    self.has_resumed = class == "running";
                    return Ok(outcome(&class, fields));
                }
                record => Event::of(record).into_iter().for_each(|event| self.put_off(event)),
            }
        }
    }

    pub fn put_off(&mut self, event: Event) {
        if self.backlog.len() < MAX_BACKLOG {
            self.backlog.push_back(event);
        }
    }

    /// `None` once the session is over. Safe to cancel.
    pub async fn next_event(&mut self) -> Option<Event> {
        loop {
            if let Some(event) = self.backlog.pop_front() {
                return Some(event);
            }
            if let Some(event) = Event::of(self.next_record().await?) {
                return Some(event);
            }
        }
    }

    async fn next_record(&mut self) -> Option<Record> {
        loop {
            match self.wire.hear().await? {
                Heard::Line(line) => match Record::parse(&line) {
                    Some(Record::Stream { kind, text }) => self.on_text(kind, &text),
                    Some(record) => {
                        self.preview.hear(&record);
                        return Some(record);
                    }
                    None if line.starts_with(b"(gdb)") => {}
                    // From a child of gdb, such as `shell`.
                    None => self.on_text('~', &String::from_utf8_lossy(&line)),
                },
                Heard::Output(channel, bytes) => {
                    self.partial_output.extend(bytes);
                    let cut_off =
                        str::from_utf8(&self.partial_output).err().filter(|error| error.error_len().is_none());
                    let whole = cut_off.map_or(self.partial_output.len(), |error| error.valid_up_to());
                    let whole: Vec<u8> = self.partial_output.drain(..whole).collect();
                    self.editor.output(&format!("{channel:?}").to_lowercase(), &String::from_utf8_lossy(&whole));
                }
                Heard::Ended(ending) => self.ending = Some(ending),
            }
        }
    }

    fn on_text(&mut self, kind: char, text: &str) {
        match (kind, &mut self.captured) {
            // The log repeats the error that the answer holds.
            ('&', Some(_)) if !text.starts_with("warning") => {}
            (_, Some(captured)) => captured.push_str(text),
            // That a source line cannot be printed is no news in an editor.
            ('&', None) if text.trim_start_matches("warning: ").starts_with(|first: char| first.is_ascii_digit()) => {}
            (_, None) if self.chatter == Chatter::Over => {}
            ('~', None) if self.chatter == Chatter::Hidden => {}
            _ => self.editor.output("console", text),
        }
    }
}

pub fn evaluation(expression: &str) -> String {
    format!("-data-evaluate-expression {}", quote(expression))
}

pub fn outcome(class: &str, fields: Value) -> Result<Value> {
    if class == "error" { Err(Problem::new(text(&fields["msg"]))) } else { Ok(fields) }
}

/// Empty for a field that is missing.
pub fn text(field: &Value) -> &str {
    field.as_str().unwrap_or_default()
}

/// In decimal, or in hexadecimal after `0x`.
pub fn number(field: &Value) -> Option<u64> {
    let digits = field.as_str()?;
    digits.strip_prefix("0x").map_or(digits.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}

pub fn list(field: &Value) -> &[Value] {
    field.as_array().map_or(&[], Vec::as_slice)
}
