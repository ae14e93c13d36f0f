//! Running, stepping and pausing, and what the editor is told of each stop.

use debug_core::{Problem, Result};
use serde_json::{Value, json};

use super::adapter::Adapter;
use super::configuration::Subject;
use super::frames::{self, Place};
use super::gdb::{Aim, Chatter, Event, number, text};
use super::requests::Request;

/// gdb numbers threads from here, and the first is the host's.
pub const MAIN_THREAD: u64 = 1;

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    /// gdb is attached, and the editor is still setting breakpoints.
    #[default]
    Starting,
    Stopped,
    Running,
    /// By a command of the console, after which gdb reads no other until the next stop.
    RunningInForeground,
}

#[derive(Default)]
pub struct Execution {
    state: State,
    pub is_over: bool,
    is_pausing: bool,
    /// Another stop came before the interruption, which may so be the next thing that the program meets.
    has_stale_interruption: bool,
    last_resumption: (Aim, String),
    entry_breakpoint: Option<u64>,
    /// The body of the last `stopped` event.
    last_stop: Value,
}

impl Execution {
    pub fn is_running(&self) -> bool {
        matches!(self.state, State::Running | State::RunningInForeground)
    }

    pub fn require_stopped(&self) -> Result<()> {
        if self.is_running() { Err(Problem::new("the program is running; pause it first")) } else { Ok(()) }
    }

    pub fn takes_commands(&self) -> bool {
        self.state != State::RunningInForeground
    }

    pub fn stopped_thread(&self) -> u64 {
        self.last_stop["threadId"].as_u64().unwrap_or(MAIN_THREAD)
    }
}

impl Adapter {
    pub async fn begin(&mut self) -> Result<Value> {
        if self.execution.state != State::Starting {
            return Ok(json!({}));
        }
        for location in std::mem::take(&mut self.plan.breakpoints) {
            self.run_configured(&format!("break {location}")).await;
        }
        self.execution.state = State::Stopped;
        if self.plan.stop_at_entry && self.plan.subject == Subject::Launched {
            let at_main = self.gdb.call("-break-insert -t --qualified main").await;
            self.execution.entry_breakpoint = at_main.ok().and_then(|answer| number(&answer["bkpt"]["number"]));
        }
        if self.plan.subject == Subject::Bundle {
            let fields =
                json!({"reason": "captured", "thread-id": self.gdb.value_of(&Aim::default(), "$_gthread").await?});
            self.gdb.put_off(Event { class: "stopped".into(), fields });
        } else if self.plan.stop_at_entry && self.execution.entry_breakpoint.is_none() {
            self.gdb.put_off(Event { class: "stopped".into(), fields: json!({"reason": "entry"}) });
        } else {
            self.resume(Aim::default(), "-exec-continue").await?;
        }
        Ok(json!({}))
    }

    pub async fn resume_as_asked(&mut self, request: &Request) -> Result<Value> {
        if request.command == "continue" {
            if !self.execution.is_running() {
                self.resume(self.aim_at_host(), "-exec-continue").await?;
            }
            return Ok(json!({"allThreadsContinued": true}));
        }
        self.execution.require_stopped()?;
        let by_instruction = request.get::<String>("granularity")?.is_some_and(|size| size == "instruction");
        let command = match (&*request.command, by_instruction) {
            ("next", false) => "-exec-next",
            ("next", true) => "-exec-next-instruction",
            ("stepIn", false) => "-exec-step",
            ("stepIn", true) => "-exec-step-instruction",
            _ => "-exec-finish",
        };
        self.resume(self.aim(Place { thread: request.need("threadId")?, level: 0 }), command).await?;
        Ok(json!({}))
    }

    pub async fn resume(&mut self, aim: Aim, command: &str) -> Result<()> {
        self.gdb.run(&aim, command, self.first_questions(command)).await?;
        self.execution.last_resumption = (aim, command.into());
        self.execution.state = State::Running;
        self.forget_stop();
        Ok(())
    }

    /// What an editor will ask at the stop that ends `command`. On a GPU that depends on the lane which it picks.
    fn first_questions(&self, command: &str) -> Vec<String> {
        if self.gpu.is_in_use() {
            return Vec::new();
        }
        // A `hook-stop` of the user's may have selected another frame.
        let frames = ["-stack-select-frame 0".into(), frames::listing(frames::FIRST_PAGE)];
        let is_step = command.starts_with("-exec-next") || command.starts_with("-exec-step");
        let threads = (!is_step).then(|| self.question_for_threads());
        frames.into_iter().chain(self.questions_for_locals()).chain(threads).collect()
    }

    /// Call it after a command of the console.
    pub fn notice_resumption(&mut self) {
        if self.gdb.has_resumed {
            self.on_running();
            self.execution.state = State::RunningInForeground;
        }
    }

    /// The program may be resumed by another: the console, or the end of a pause's budget.
    pub fn on_running(&mut self) {
        if self.execution.state == State::Stopped {
            self.execution.state = State::Running;
            self.execution.last_resumption = (Aim::default(), "-exec-continue".into());
            self.forget_stop();
            self.editor.event("continued", json!({"threadId": MAIN_THREAD, "allThreadsContinued": true}));
        }
    }

    fn forget_stop(&mut self) {
        self.frames.places.clear();
        self.forget_variables();
    }

    pub fn pause(&mut self) -> Result<Value> {
        if self.execution.is_running() {
            self.execution.is_pausing = true;
            self.gdb.chatter = Chatter::Hidden;
            match self.execution.state {
                State::RunningInForeground => self.gdb.wire().interrupt_until_stopped(),
                _ => self.gdb.wire().send("-exec-interrupt\n"),
            }
        }
        Ok(json!({}))
    }

    /// Stops the program unseen, where gdb cannot change breakpoints while it runs. True if it is to be resumed.
    pub async fn hold(&mut self) -> Result<bool> {
        if !self.execution.is_running() || (self.execution.takes_commands() && !self.gpu.is_in_use()) {
            return Ok(false);
        }
        let was_pausing = self.execution.is_pausing;
        self.pause()?;
        let mut events = Vec::new();
        while let Some(event) = self.gdb.next_event().await {
            if event.class != "stopped" {
                events.extend((event.class != "running").then_some(event));
                continue;
            }
            let is_ours = is_interruption(&event.fields) && !was_pausing;
            self.execution.is_pausing = was_pausing;
            self.execution.has_stale_interruption = !is_interruption(&event.fields);
            self.gdb.chatter = Chatter::Shown;
            events.into_iter().chain((!is_ours).then_some(event)).for_each(|event| self.gdb.put_off(event));
            return Ok(is_ours);
        }
        Err(Problem::new("the session has ended"))
    }

    /// An exit is followed by a stop that says how it went. A detach is not.
    pub fn on_program_gone(&mut self) {
        self.execution.is_over |= !self.execution.is_running();
    }

    pub async fn on_stopped(&mut self, stop: &Value) {
        let (execution, reason) = (&mut self.execution, text(&stop["reason"]));
        execution.is_over |= reason.starts_with("exited");
        // Attaching to a GPU is a stop too, and so is a fault in a function that gdb has called and unwound.
        let is_news = execution.is_running() || ["entry", "captured", "breakpoint-hit"].contains(&reason);
        if execution.is_over || !is_news {
            return;
        }
        let was_pausing = std::mem::take(&mut execution.is_pausing);
        let was_stale = std::mem::replace(&mut execution.has_stale_interruption, was_pausing && !is_interruption(stop));
        self.gdb.chatter = Chatter::Shown;
        if was_stale && !was_pausing && stop["signal-name"] == "SIGSTOP" {
            let (aim, command) = execution.last_resumption.clone();
            if self.resume(aim, &command).await.is_ok() {
                return;
            }
        }
        self.execution.state = State::Stopped;
        self.forget_stop();
        self.delete_variable_objects();
        self.threads.forget_names_unless(reason == "end-stepping-range");
        let mut body = self.explain(stop, was_pausing);
        let thread = number(&stop["thread-id"]).filter(|_| reason != "unavailable").unwrap_or(MAIN_THREAD);
        body["threadId"] = self.notice_gpu_stop(stop).await.unwrap_or(thread).into();
        body["allThreadsStopped"] = true.into();
        self.variables.returned = stop["gdb-result-var"].as_str().map(Into::into);
        self.execution.last_stop = body.clone();
        self.editor.event("stopped", body);
        for command in std::mem::take(&mut self.plan.commands) {
            self.run_configured(&command).await;
        }
    }

    fn explain(&self, stop: &Value, was_pausing: bool) -> Value {
        let watchpoint = ["wpt", "hw-rwpt", "hw-awpt"].iter().find_map(|key| number(&stop[key]["number"]));
        let hit = number(&stop["bkptno"]).or(watchpoint);
        match (text(&stop["reason"]), hit) {
            (_, Some(_)) if hit == self.execution.entry_breakpoint => json!({"reason": "entry"}),
            ("captured", _) => json!({"reason": "exception", "description": "Captured"}),
            ("entry", _) => json!({"reason": "entry"}),
            (_, Some(number)) if watchpoint.is_some() => {
                json!({"reason": "data breakpoint", "hitBreakpointIds": [number]})
            }
            (_, Some(number)) => json!({"reason": self.breakpoints.reason(number), "hitBreakpointIds": [number]}),
            ("watchpoint-scope", _) => json!({"reason": "data breakpoint"}),
            _ if is_interruption(stop) && (was_pausing || stop["signal-name"] == "SIGSTOP") => {
                json!({"reason": "pause"})
            }
            ("signal-received", _) => {
                let (name, meaning) = (text(&stop["signal-name"]), text(&stop["signal-meaning"]));
                json!({"reason": "exception", "description": format!("Paused on {name}"), "text": meaning})
            }
            _ => json!({"reason": "step"}),
        }
    }

    /// Makes every editor show this thread afresh: not all know the event `invalidated`, and it moves no focus.
    pub fn show_thread(&mut self, thread: u64) {
        let stop = &mut self.execution.last_stop;
        if stop.is_object() {
            stop["threadId"] = thread.into();
            self.editor.event("stopped", stop.clone());
        }
    }
}

fn is_interruption(stop: &Value) -> bool {
    stop["reason"] == "unavailable" || ["SIGSTOP", "SIGINT", "0"].contains(&text(&stop["signal-name"]))
}
