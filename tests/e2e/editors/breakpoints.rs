//! The debug adapter's breakpoints, and its console.

use gdbside_tests::dap::{Editor, named};
use gdbside_tests::needs;
use serde_json::json;

use super::{in_shapes, in_tick, running_shapes, running_ticker, stopped_in_shapes};

#[test]
fn conditions_and_hit_counts_choose_the_stop_also_when_set_while_running() {
    needs!(docker());
    let target = running_ticker();
    let mut editor = Editor::attached(target.name());
    editor.ask("configurationDone", json!({}));
    let round = |editor: &mut Editor, frame| {
        named(&editor.locals(&frame), "round")["value"].as_str().unwrap().parse::<u64>().unwrap()
    };

    assert_eq!(editor.break_at(&in_tick(), json!({"condition": "round % 7 == 3"}))["verified"], true);
    let frame = editor.stop("breakpoint");
    let first = round(&mut editor, frame);
    assert_eq!(first % 7, 3);

    editor.break_at(&in_tick(), json!({"hitCondition": "4"}));
    let frame = editor.run_to("continue", &json!(1), "breakpoint");
    assert_eq!(round(&mut editor, frame), first + 4);

    let refused = editor.break_at(&in_tick(), json!({"condition": "absent > 1"}));
    assert!(refused["verified"] == false && refused["message"].as_str().unwrap().contains("absent"), "{refused}");
}

#[test]
fn a_log_point_prints_and_does_not_end_a_step_over_it() {
    needs!(docker());
    let target = running_shapes();
    let (mut editor, frame) = stopped_in_shapes(&target, "int doubled");
    editor.break_at(&in_shapes("return 2 * number"), json!({"logMessage": "«{number}» is 100% \"{absent}\""}));

    let next = editor.run_to("next", &frame["threadId"], "step");

    assert_eq!(next["line"], in_shapes("std::printf").1);
    editor.expect_output("«7» is 100% \"<No symbol \"absent\" in current context.>\"\n");
}

#[test]
fn watchpoints_exceptions_and_instructions_stop_the_program() {
    needs!(docker());
    let target = running_shapes();
    let (mut editor, frame) = stopped_in_shapes(&target, "int doubled");
    let thread = &frame["threadId"];
    editor.ask("setBreakpoints", json!({"source": frame["source"], "breakpoints": []}));

    let data = editor.ask("dataBreakpointInfo", json!({"name": "total", "frameId": frame["id"]}));
    let set =
        editor.ask("setDataBreakpoints", json!({"breakpoints": [{"dataId": data["dataId"], "accessType": "write"}]}));
    assert_eq!(set["breakpoints"][0]["verified"], true, "{set}");
    assert_eq!(editor.run_to("continue", thread, "data breakpoint")["name"], "bottom");
    editor.ask("setDataBreakpoints", json!({"breakpoints": []}));

    editor.ask("setExceptionBreakpoints", json!({"filters": ["throw"]}));
    assert!(editor.run_to("continue", thread, "exception")["name"].as_str().unwrap().contains("__cxa_throw"));
    editor.ask("setExceptionBreakpoints", json!({"filters": []}));

    let address = &frame["instructionPointerReference"];
    editor.ask("setInstructionBreakpoints", json!({"breakpoints": [{"instructionReference": address}]}));
    assert_eq!(editor.run_to("continue", thread, "instruction breakpoint")["instructionPointerReference"], *address);
    editor.disconnect();
    target.assert_runs_on();
}

#[test]
fn the_console_takes_commands_and_expressions() {
    needs!(docker());
    let target = running_shapes();
    let (mut editor, frame) = stopped_in_shapes(&target, "int doubled");
    let answers = [("n", "7"), ("n * 2", "14"), ("p n", "$1 = 7"), ("small[3] + 1", "4"), ("-exec output n", "7")];
    for (typed, answer) in answers {
        assert_eq!(editor.evaluate(&frame, "repl", typed)["result"], answer, "{typed}");
    }
    assert!(editor.evaluate(&frame, "repl", "bt")["result"].as_str().unwrap().contains("#1 "));
    for unfit in ["run", "commands 1", "python"] {
        assert!(editor.refusal("evaluate", json!({"context": "repl", "expression": unfit})).contains("hint:"));
    }
    let completions = editor.ask("completions", json!({"frameId": frame["id"], "text": "p doub", "column": 7}));
    assert!(completions["targets"].as_array().unwrap().contains(&json!({"label": "doubled"})), "{completions}");

    // After its own `continue`, gdb reads no command until the program stops.
    editor.evaluate(&frame, "repl", "delete");
    assert_eq!(editor.event("breakpoint")["reason"], "removed");
    editor.evaluate(&frame, "repl", "continue");
    editor.event("continued");
    editor.break_at(&in_shapes("total +="), json!({}));
    assert_eq!(editor.stop("breakpoint")["name"], "bottom");
}
