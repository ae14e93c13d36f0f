//! What the adapter sends: answers, events, and the notes and progress that a terminal would get on stderr.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use debug_core::{Problem, Result};
use orchestrator::{Meter, Progress};
use serde_json::{Value, json};

use super::requests::Request;
use crate::report::printable;

/// An editor shows the errors of other requests in place, beside the expression or the breakpoint.
const ERRORS_POP_UP: &[&str] =
    &["initialize", "attach", "launch", "configurationDone", "continue", "next", "stepIn", "stepOut", "pause"];

#[derive(Clone, Default)]
pub struct Editor {
    last_seq: Arc<Mutex<u64>>,
    /// The arguments of `initialize`.
    abilities: Arc<OnceLock<Value>>,
}

impl Editor {
    pub fn initialize(&self, request: &Request) -> Result<()> {
        if request.get::<String>("pathFormat")?.is_some_and(|format| format != "path") {
            return Err(Problem::new("gdbside names files by their paths").hint("set `pathFormat` to `path`"));
        }
        let _ = self.abilities.set(request.arguments.clone());
        Ok(())
    }

    fn says(&self, key: &str) -> Option<bool> {
        self.abilities.get()?[key].as_bool()
    }

    /// What to take off a line of gdb's, to get the editor's.
    pub fn line_shift(&self) -> u64 {
        (self.says("linesStartAt1") == Some(false)).into()
    }

    pub fn first_column(&self) -> usize {
        (self.says("columnsStartAt1") != Some(false)).into()
    }

    fn send(&self, mut message: Value) {
        let mut last_seq = self.last_seq.lock().expect("no holder panics");
        *last_seq += 1;
        message["seq"] = (*last_seq).into();
        let body = message.to_string();
        let (framed, mut stdout) = (format!("Content-Length: {}\r\n\r\n{body}", body.len()), std::io::stdout());
        // An editor that is gone has closed our input too, which ends the session.
        let _ = stdout.write_all(framed.as_bytes()).and_then(|()| stdout.flush());
    }

    pub fn answer(&self, request: &Request, result: Result<Value>) {
        let mut response = json!({
            "type": "response", "request_seq": request.seq, "command": request.command, "success": result.is_ok(),
        });
        response["body"] = result.unwrap_or_else(|problem| {
            let (text, pops_up) = (describe(&problem), ERRORS_POP_UP.contains(&&*request.command));
            response["message"] = text.clone().into();
            json!({"error": {"id": 1, "format": text, "showUser": pops_up}})
        });
        self.send(response);
    }

    pub fn event(&self, event: &str, body: Value) {
        self.send(json!({"type": "event", "event": event, "body": body}));
    }

    pub fn output(&self, category: &str, text: &str) {
        self.event("output", json!({"category": category, "output": text}));
    }

    /// For a failure that is no request's.
    pub fn alert(&self, problem: &Problem) {
        self.output("important", &format!("gdbside: {}\n", describe(problem)));
    }

    /// Has the editor ask again for `area`, such as "variables".
    pub fn invalidate(&self, area: &str) {
        if self.says("supportsInvalidatedEvent") == Some(true) {
            self.event("invalidated", json!({"areas": [area]}));
        }
    }
}

fn describe(problem: &Problem) -> String {
    printable(&problem.hint.as_ref().map_or(problem.message.clone(), |hint| format!("{problem}\n\nhint: {hint}")))
}

impl Progress for Editor {
    fn note(&self, text: &str) {
        self.output("console", &format!("gdbside: {}\n", printable(text)));
    }

    fn begin(&self, title: &str) -> Box<dyn Meter> {
        static BARS: AtomicU64 = AtomicU64::new(0);
        self.note(title);
        let bar = Bar { editor: self.clone(), id: BARS.fetch_add(1, Relaxed).to_string(), percentage: 0.into() };
        bar.tell("progressStart", json!({"title": printable(title)}));
        Box::new(bar)
    }
}

struct Bar {
    editor: Editor,
    id: String,
    percentage: AtomicU64,
}

impl Bar {
    fn tell(&self, event: &str, mut body: Value) {
        if self.editor.says("supportsProgressReporting") == Some(true) {
            body["progressId"] = self.id.clone().into();
            self.editor.event(event, body);
        }
    }
}

impl Meter for Bar {
    fn set_bytes(&self, done: u64, total: u64) {
        self.set_count(done, total);
    }

    fn set_count(&self, done: u64, total: u64) {
        let percentage = (done.saturating_mul(100) / total.max(1)).min(100);
        if self.percentage.swap(percentage, Relaxed) != percentage {
            self.tell("progressUpdate", json!({"percentage": percentage}));
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.tell("progressEnd", json!({}));
    }
}
