//! The debug adapter. It drives the same session as the command line does, over GDB/MI.
//!
//! gdb's own adapter needs gdb 14, and confuses the threads of a GPU with those of the host.

mod adapter;
mod breakpoints;
pub mod configuration;
mod console;
mod editor;
mod execution;
mod frames;
mod gdb;
mod gpu;
mod handles;
mod memory;
mod preview;
mod requests;
mod threads;
mod variables;

use debug_core::{Problem, Result};
use serde_json::{Value, json};

use self::adapter::Adapter;
use self::editor::Editor;
use self::requests::{Request, Requests};
use crate::report;
use crate::session::wire;

/// Serves one editor, until it disconnects or is gone. A session that fails to start may be followed by another.
pub async fn serve() -> Result<()> {
    let (editor, mut requests) = (Editor::default(), Requests::from_stdin()?);
    report::divert(editor.clone());
    while let Some(request) = requests.next(&editor).await {
        match &*request.command {
            "initialize" => editor.answer(&request, editor.initialize(&request).map(|()| capabilities())),
            "attach" | "launch" => debug(&editor, request, &mut requests).await,
            "disconnect" => {
                editor.answer(&request, Ok(json!({})));
                break;
            }
            "threads" => editor.answer(&request, Ok(json!({"threads": []}))),
            "terminate" => editor.answer(&request, Ok(json!({}))),
            command => {
                let problem = Problem::new(format!("`{command}` needs a session")).hint("attach or launch first");
                editor.answer(&request, Err(problem));
            }
        }
    }
    Ok(())
}

async fn debug(editor: &Editor, start: Request, requests: &mut Requests) {
    let (command, plan) = match configuration::read(&start) {
        Ok(configured) => configured,
        Err(problem) => return editor.answer(&start, Err(problem)),
    };
    let (gdb, mut session) = wire::open(3, requests.leaving().child_token());
    session.wants_output = plan.follows_log;
    let adapter = Adapter::new(editor.clone(), gdb, plan);
    let (outcome, end) = tokio::join!(command.run(session), adapter.run(&start, requests));
    if !end.has_started {
        let problem = outcome.err().unwrap_or_else(|| {
            Problem::new("the session ended before the debugger was attached").hint("the debug console says why")
        });
        return editor.answer(&start, Err(problem));
    }
    if let Err(problem) = outcome {
        editor.alert(&problem);
    }
    if let Some(ending) = end.ending {
        editor.event("exited", json!({"exitCode": ending.status()}));
    }
    editor.event("terminated", json!({}));
}

fn capabilities() -> Value {
    let supported = [
        "ClipboardContext",
        "CompletionsRequest",
        "ConditionalBreakpoints",
        "ConfigurationDoneRequest",
        "DataBreakpoints",
        "DelayedStackTraceLoading",
        "DisassembleRequest",
        "EvaluateForHovers",
        "FunctionBreakpoints",
        "HitConditionalBreakpoints",
        "InstructionBreakpoints",
        "LogPoints",
        "ReadMemoryRequest",
        "SetExpression",
        "SetVariable",
        "SteppingGranularity",
        "WriteMemoryRequest",
    ];
    let mut capabilities: Value = supported.into_iter().map(|name| (format!("supports{name}"), true)).collect();
    capabilities["exceptionBreakpointFilters"] =
        json!([{"filter": "throw", "label": "C++: on throw"}, {"filter": "catch", "label": "C++: on catch"}]);
    capabilities
}
