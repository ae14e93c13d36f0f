//! An editor's end of the Debug Adapter Protocol.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Instant;

use serde_json::{Value, json};

use crate::{DEADLINE, Gdbside, gdbside, wait_for};

pub struct Editor {
    adapter: Child,
    messages: Receiver<Value>,
    last_seq: u64,
    /// Those that no call has taken yet.
    events: Vec<Value>,
    /// The text of every `output` event so far.
    pub output: String,
    _home: Gdbside,
}

impl Editor {
    /// Starts `gdbside dap`, and initializes it.
    #[track_caller]
    pub fn start() -> Self {
        Self::start_with(gdbside(&["dap"]))
    }

    #[track_caller]
    pub fn start_with(mut command: Gdbside) -> Self {
        let mut adapter = command.command().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("start it");
        let (mut stdout, (sender, messages)) = (BufReader::new(adapter.stdout.take().expect("piped")), mpsc::channel());
        std::thread::spawn(move || while read(&mut stdout).is_some_and(|message| sender.send(message).is_ok()) {});
        let mut editor = Self { adapter, messages, last_seq: 0, events: vec![], output: String::new(), _home: command };
        let abilities =
            json!({"adapterID": "gdbside", "supportsProgressReporting": true, "supportsInvalidatedEvent": true});
        editor.ask("initialize", abilities);
        editor
    }

    /// Attaches, and leaves the configuration open.
    #[track_caller]
    pub fn attached(target: &str) -> Self {
        let mut editor = Self::start();
        editor.begin("attach", json!({"target": target}));
        editor
    }

    /// Sends `attach` or `launch`, and waits until breakpoints may be set.
    #[track_caller]
    pub fn begin(&mut self, request: &str, configuration: Value) {
        self.ask(request, configuration);
        self.event("initialized");
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.adapter.stdin.as_ref().expect("an open stdin").write_all(bytes).expect("write to the adapter");
    }

    /// Sends a request, and does not wait.
    pub fn send(&mut self, command: &str, arguments: Value) {
        self.last_seq += 1;
        let body =
            json!({"seq": self.last_seq, "type": "request", "command": command, "arguments": arguments}).to_string();
        self.write(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
    }

    /// The body of the answer, which must be a success.
    #[track_caller]
    pub fn ask(&mut self, command: &str, arguments: Value) -> Value {
        let mut response = self.response_to(command, arguments);
        assert_eq!(response["success"], true, "{response}\n{}", self.output);
        response["body"].take()
    }

    /// The message of the answer, which must be a failure.
    #[track_caller]
    pub fn refusal(&mut self, command: &str, arguments: Value) -> String {
        let response = self.response_to(command, arguments);
        assert_eq!(response["success"], false, "{response}");
        response["message"].as_str().expect("a message").into()
    }

    #[track_caller]
    fn response_to(&mut self, command: &str, arguments: Value) -> Value {
        self.send(command, arguments);
        let since = Instant::now();
        loop {
            let message = self.receive(command, since);
            if message["request_seq"] == self.last_seq {
                return message;
            }
        }
    }

    #[track_caller]
    fn receive(&mut self, wanted: &str, since: Instant) -> Value {
        // A program's output never ends.
        let patience = DEADLINE.checked_sub(since.elapsed());
        let Some(message) = patience.and_then(|patience| self.messages.recv_timeout(patience).ok()) else {
            panic!("expected {wanted:?}\n--- events\n{}\n--- output\n{}", json!(self.events), self.output);
        };
        match message["event"].as_str() {
            Some("output") => self.output += message["body"]["output"].as_str().expect("text"),
            Some(_) => self.events.push(message.clone()),
            None => {}
        }
        message
    }

    /// The body of the earliest such event that has not been taken.
    #[track_caller]
    pub fn event(&mut self, name: &str) -> Value {
        let since = Instant::now();
        loop {
            if let Some(index) = self.events.iter().position(|event| event["event"] == name) {
                return self.events.remove(index)["body"].take();
            }
            self.receive(name, since);
        }
    }

    pub fn has_event(&self, name: &str) -> bool {
        self.events.iter().any(|event| event["event"] == name)
    }

    #[track_caller]
    pub fn expect_output(&mut self, text: &str) {
        let since = Instant::now();
        while !self.output.contains(text) {
            self.receive(text, since);
        }
    }

    /// Makes this the only breakpoint of its file, with `rules` such as a condition, and returns its state.
    #[track_caller]
    pub fn break_at(&mut self, (path, line): &(String, usize), mut rules: Value) -> Value {
        rules["line"] = (*line).into();
        self.ask("setBreakpoints", json!({"source": {"path": path}, "breakpoints": [rules]}))["breakpoints"][0].take()
    }

    /// Sends a request that runs the program, and returns the innermost frame of the next stop, with its `threadId`.
    #[track_caller]
    pub fn run_to(&mut self, command: &str, thread: &Value, reason: &str) -> Value {
        self.ask(command, json!({"threadId": thread}));
        self.stop(reason)
    }

    #[track_caller]
    pub fn stop(&mut self, reason: &str) -> Value {
        let stop = self.event("stopped");
        assert_eq!(stop["reason"], reason, "{stop}\n{}", self.output);
        let mut frame =
            self.ask("stackTrace", json!({"threadId": stop["threadId"], "levels": 20}))["stackFrames"][0].take();
        frame["threadId"] = stop["threadId"].clone();
        frame
    }

    /// Ends the configuration, and waits for a stop.
    #[track_caller]
    pub fn first_stop(&mut self, reason: &str) -> Value {
        self.run_to("configurationDone", &Value::Null, reason)
    }

    #[track_caller]
    pub fn scope(&mut self, frame: &Value, name: &str) -> Value {
        named(self.ask("scopes", json!({"frameId": frame["id"]}))["scopes"].as_array().expect("a list"), name)
    }

    /// The variables of a scope, or the parts of a variable.
    #[track_caller]
    pub fn open(&mut self, parent: &Value) -> Vec<Value> {
        self.page(parent, 0, 0)
    }

    #[track_caller]
    pub fn page(&mut self, parent: &Value, start: usize, count: usize) -> Vec<Value> {
        let arguments = json!({"variablesReference": parent["variablesReference"], "start": start, "count": count});
        serde_json::from_value(self.ask("variables", arguments)["variables"].take()).expect("a list")
    }

    #[track_caller]
    pub fn locals(&mut self, frame: &Value) -> Vec<Value> {
        let scope = self.scope(frame, "Locals");
        self.open(&scope)
    }

    #[track_caller]
    pub fn evaluate(&mut self, frame: &Value, context: &str, expression: &str) -> Value {
        self.ask("evaluate", json!({"frameId": frame["id"], "context": context, "expression": expression}))
    }

    #[track_caller]
    pub fn disconnect(&mut self) {
        self.ask("disconnect", json!({}));
        assert!(self.exit().success());
    }

    /// Closes the adapter's input, as the death of an editor does, and waits for its end.
    #[track_caller]
    pub fn exit(&mut self) -> ExitStatus {
        drop(self.adapter.stdin.take());
        wait_for("the adapter's exit", || self.adapter.try_wait().expect("wait for the adapter"))
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        let _ = self.adapter.kill();
        let _ = self.adapter.wait();
    }
}

#[track_caller]
pub fn named(list: &[Value], name: &str) -> Value {
    let Some(found) = list.iter().find(|item| item["name"] == name) else { panic!("no {name:?} in {}", json!(list)) };
    found.clone()
}

/// Each variable as `name=value`, with spaces between.
pub fn summary(variables: &[Value]) -> String {
    let text = |variable: &Value, key: &str| variable[key].as_str().expect("text").to_owned();
    variables
        .iter()
        .map(|variable| text(variable, "name") + "=" + &text(variable, "value"))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Anything on stdout but a message is a fault.
fn read(stdout: &mut impl BufRead) -> Option<Value> {
    let header = stdout.by_ref().lines().next()?.ok()?;
    let length: usize = header.strip_prefix("Content-Length: ").expect("a header").parse().expect("a length");
    let mut body = vec![0; length + 2];
    stdout.read_exact(&mut body).ok()?;
    Some(serde_json::from_slice(&body).expect("JSON"))
}
