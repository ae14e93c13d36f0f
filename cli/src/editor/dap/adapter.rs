//! One session's state, and the loop that answers the editor's requests and passes on gdb's events, one at a time.

use debug_core::protocol::Ending;
use debug_core::{Problem, Result};
use serde_json::{Value, json};

use super::breakpoints::Breakpoints;
use super::configuration::{Plan, Subject};
use super::editor::Editor;
use super::execution::Execution;
use super::frames::Frames;
use super::gdb::{Aim, Chatter, Event, Gdb, list, text};
use super::gpu::Gpu;
use super::requests::{Request, Requests};
use super::threads::Threads;
use super::variables::Variables;
use crate::editor::paths::Paths;
use crate::session::wire::ToolEnd;

/// Nobody could answer a question or turn a page.
const SETTINGS: &[&str] =
    &["-gdb-set confirm off", "-gdb-set pagination off", "-gdb-set print object on", "-enable-pretty-printing"];

/// Each file beside this one adds the methods for its part.
pub struct Adapter {
    pub editor: Editor,
    pub gdb: Gdb,
    pub plan: Plan,
    pub paths: Paths,
    pub execution: Execution,
    pub breakpoints: Breakpoints,
    pub threads: Threads,
    pub gpu: Gpu,
    pub frames: Frames,
    pub variables: Variables,
}

pub struct End {
    pub has_started: bool,
    pub ending: Option<Ending>,
}

impl Adapter {
    pub fn new(editor: Editor, wire: ToolEnd, plan: Plan) -> Self {
        Self {
            gdb: Gdb::new(wire, editor.clone()),
            editor,
            paths: Paths::new(plan.sources.clone()),
            plan,
            execution: Execution::default(),
            breakpoints: Breakpoints::default(),
            threads: Threads::default(),
            gpu: Gpu::default(),
            frames: Frames::default(),
            variables: Variables::default(),
        }
    }

    /// Returns when the session is over. `start` is answered only if it has started.
    pub async fn run(mut self, start: &Request, requests: &mut Requests) -> End {
        let has_started = self.start().await.is_ok();
        if has_started {
            self.editor.answer(start, Ok(json!({})));
            self.editor.event("initialized", json!({}));
            self.serve(requests).await;
        }
        self.gdb.chatter = Chatter::Over;
        self.gdb.wire().hang_up();
        while self.gdb.next_event().await.is_some() {}
        End { has_started, ending: self.gdb.ending }
    }

    async fn start(&mut self) -> Result<()> {
        // What gdb says as it loads a bundle names the signal.
        if self.plan.subject == Subject::Bundle {
            self.gdb.chatter = Chatter::Shown;
        }
        let probes = ["-list-features", "-info-gdb-mi-command cuda-focus-query", "-gdb-show print max-depth"];
        let commands: Vec<String> = probes.iter().chain(SETTINGS).map(|&command| command.into()).collect();
        let mut answers = self.gdb.call_all(&Aim::default(), &commands).await?;
        self.gpu.has_simd_lanes = list(&answers.remove(0)?["features"]).contains(&"simd-lanes".into());
        self.gpu.has_cuda_focus = answers.remove(0)?["command"]["exists"] == "true";
        self.gdb.print_depth = text(&answers.remove(0)?["value"]).into();
        self.gdb.is_attached = true;
        self.gdb.chatter = Chatter::Shown;
        Ok(())
    }

    async fn serve(&mut self, requests: &mut Requests) {
        while !self.execution.is_over {
            let editor = self.editor.clone();
            tokio::select! {
                biased;
                event = self.gdb.next_event() => match event {
                    Some(event) => self.on_event(event).await,
                    None => return,
                },
                request = requests.next(&editor) => match request {
                    // These are answered once the target has been let go.
                    Some(request) if ["disconnect", "terminate"].contains(&&*request.command) => {
                        return requests.put_back(request);
                    }
                    Some(request) => editor.answer(&request, self.on_request(&request).await),
                    None => return,
                },
            }
        }
    }

    async fn on_event(&mut self, Event { class, fields }: Event) {
        match &*class {
            "running" => self.on_running(),
            "stopped" => self.on_stopped(&fields).await,
            "error" => {
                // gdb reports no stop for a run that has failed.
                self.editor.alert(&Problem::new(text(&fields["msg"])));
                self.on_stopped(&json!({"thread-id": self.execution.stopped_thread().to_string()})).await;
            }
            "thread-created" | "thread-exited" => self.on_thread_change(&class, &fields),
            "thread-group-exited" if fields["id"] == "i1" => self.on_program_gone(),
            "cmd-param-changed" if fields["param"] == "print max-depth" => {
                self.gdb.print_depth = text(&fields["value"]).into()
            }
            "breakpoint-modified" => self.on_breakpoint_changed(&fields["bkpt"]),
            "breakpoint-deleted" => self.on_breakpoint_deleted(&fields["id"]),
            _ => {}
        }
    }

    async fn on_request(&mut self, request: &Request) -> Result<Value> {
        match &*request.command {
            "configurationDone" => self.begin().await,
            "setBreakpoints" => self.set_line_breakpoints(request).await,
            "setFunctionBreakpoints" => self.set_function_breakpoints(request).await,
            "setInstructionBreakpoints" => self.set_instruction_breakpoints(request).await,
            "setExceptionBreakpoints" => self.set_exception_breakpoints(request).await,
            "setDataBreakpoints" => self.set_watchpoints(request).await,
            "dataBreakpointInfo" => self.describe_watchpoint(request).await,
            "continue" | "next" | "stepIn" | "stepOut" => self.resume_as_asked(request).await,
            "pause" => self.pause(),
            "threads" => self.list_threads().await,
            "stackTrace" => self.stack_trace(request).await,
            "source" => self.source_text(request).await,
            "scopes" => self.scopes(request),
            "variables" => self.list_variables(request).await,
            "setVariable" => self.set_variable(request).await,
            "setExpression" => self.set_expression(request).await,
            "evaluate" => self.evaluate(request).await,
            "completions" => self.complete(request).await,
            "readMemory" => self.read_memory(request).await,
            "writeMemory" => self.write_memory(request).await,
            "disassemble" => self.disassemble(request).await,
            "gdbside/lanes" => self.lane_table().await,
            "gdbside/selectLane" => self.select_lane(request.need("threadId")?, request.need("lane")?).await,
            "gdbside/renameThread" => self.rename_thread(request.need("threadId")?, request.need("name")?).await,
            "attach" | "launch" => Err(Problem::new("a session is running").hint("start another adapter for another")),
            command => Err(Problem::new(format!("gdbside has no request `{command}`"))),
        }
    }
}
