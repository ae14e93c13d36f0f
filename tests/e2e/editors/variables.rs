//! What the debug adapter shows of a stopped program.

use gdbside_tests::dap::{Editor, named, summary};
use gdbside_tests::{Relay, gdbside, needs};
use serde_json::json;

use super::{in_shapes, running_shapes, stopped_in_shapes};

#[test]
fn values_open_through_pretty_printers_and_can_be_set() {
    needs!(docker());
    let target = running_shapes();
    let (mut editor, frame) = stopped_in_shapes(&target, "int doubled");
    let scope = editor.scope(&frame, "Locals");
    let locals = editor.open(&scope);
    assert_eq!(named(&locals, "label")["value"], r#""label\000\000""#);
    assert_eq!(named(&locals, "stock")["value"], "std::map with 2 elements");
    let mut parts = |name| summary(&editor.open(&named(&locals, name)));
    assert_eq!(parts("stock"), r#"["apples"]=3 ["pears"]=5"#);
    assert_eq!(parts("account"), r#"Point={...} owner="Zoë" balance=250"#);
    assert_eq!(parts("pointer"), "x=3 y=4");

    for (parent, name, value) in [(&scope, "n", "21"), (&named(&locals, "pointer"), "x", "9")] {
        let arguments = json!({"variablesReference": parent["variablesReference"], "name": name, "value": value});
        assert_eq!(editor.ask("setVariable", arguments)["value"], value);
    }
    assert_eq!(summary(&editor.open(&named(&locals, "pointer"))), "x=9 y=4");
    editor.ask("setExpression", json!({"frameId": frame["id"], "expression": "label[0]", "value": "'t'"}));

    editor.run_to("stepIn", &frame["threadId"], "step");
    let back = editor.run_to("stepOut", &frame["threadId"], "step");
    assert_eq!(named(&editor.locals(&back), "(returned)")["value"], "42");
    editor.disconnect();
    target.wait_for_log("tabel 42 9");
}

#[test]
fn what_an_editor_asks_first_comes_with_the_stop() {
    needs!(docker());
    let (target, relay) = (running_shapes(), Relay::start());
    let mut editor = Editor::start_with(gdbside(&["dap"]).engine(&relay.engine()));
    editor.begin("attach", json!({"target": target.name()}));
    editor.break_at(&in_shapes("int doubled"), json!({}));
    editor.ask("configurationDone", json!({}));
    // gdb answers this last.
    let thread = editor.event("stopped")["threadId"].take();
    editor.ask("threads", json!({}));

    relay.go_silent();
    let mut page = |start: u64, levels: u64| {
        editor.ask("stackTrace", json!({"threadId": thread, "startFrame": start, "levels": levels}))
    };
    let (top, rest, all) = (page(0, 1), page(1, 19), page(0, 0));
    let locals = editor.locals(&top["stackFrames"][0]);
    relay.mend();

    assert_eq!((top["stackFrames"].as_array().unwrap().len(), top.get("totalFrames")), (1, None));
    assert_eq!((&rest["stackFrames"][0]["name"], &all["totalFrames"]), (&json!("main"), &json!(2)));
    assert_eq!(named(&locals, "stock")["value"], "std::map with 2 elements");
    editor.disconnect();
}

#[test]
fn a_change_made_before_the_locals_are_asked_for_is_seen() {
    needs!(docker());
    let target = running_shapes();
    let (mut editor, mut frame) = stopped_in_shapes(&target, "int doubled");
    editor.evaluate(&frame, "repl", "set print max-depth 1");
    let changes = [
        ("setExpression", json!({"expression": "n", "value": "9"})),
        ("evaluate", json!({"context": "repl", "expression": "set var n = 9"})),
        ("evaluate", json!({"context": "watch", "expression": "n += 2"})),
    ];
    for (request, mut arguments) in changes {
        frame = editor.run_to("continue", &frame["threadId"], "breakpoint");
        arguments["frameId"] = frame["id"].clone();
        editor.ask(request, arguments.clone());
        assert_eq!(named(&editor.locals(&frame), "n")["value"], "9", "after {arguments}");
    }
    assert_eq!(
        editor.evaluate(&frame, "repl", "output account")["result"],
        r#"{<Point> = {...}, owner = "Zoë", balance = 250}"#
    );
}

#[test]
fn a_gdbinit_with_other_settings_changes_only_how_values_look() {
    needs!(docker());
    let target = running_shapes();
    let gdbinit = "set non-stop on\nset output-radix 16\ndefine hook-stop\nup-silently\nend\n";
    let mut editor = Editor::start_with(gdbside(&["dap"]).home_file(".gdbinit", gdbinit));
    editor.begin("attach", json!({"target": target.name()}));
    editor.break_at(&in_shapes("int doubled"), json!({}));

    let frame = editor.first_stop("breakpoint");

    let number = named(&editor.locals(&frame), "n");
    assert_eq!((&number["value"], &number["variablesReference"]), (&json!("0x7"), &json!(0)));
    assert!(editor.evaluate(&frame, "repl", "show non-stop")["result"].as_str().unwrap().ends_with("off."));
}

#[test]
fn a_watch_may_call_a_function_past_its_breakpoint_and_a_hover_may_not() {
    needs!(docker());
    let target = running_shapes();
    let (mut editor, frame) = stopped_in_shapes(&target, "return 2 * number");
    let hover = json!({"frameId": frame["id"], "context": "hover", "expression": "twice(4)"});
    assert!(editor.refusal("evaluate", hover).contains("may-call-functions"));

    // gdb before 14 cannot call a function on a processor with AMX.
    let calls = !std::fs::read_to_string("/proc/cpuinfo").unwrap().contains("amx_tile");
    if calls {
        assert_eq!(editor.evaluate(&frame, "watch", "twice(4)")["result"], "8");
    }
    assert_eq!(editor.run_to("continue", &frame["threadId"], "breakpoint")["name"], "twice");
}

#[test]
fn large_values_and_deep_stacks_come_in_pages() {
    needs!(docker());
    let target = running_shapes();
    let (mut editor, frame) = stopped_in_shapes(&target, "int doubled");
    for name in ["million", "many"] {
        let array = editor.evaluate(&frame, "watch", name);
        assert_eq!(array["indexedVariables"], 1_000_000, "{array}");
        assert_eq!(summary(&editor.page(&array, 999_998, 100)), "[999998]=999998 [999999]=999999");

        // An editor that does not page is given ranges.
        let ranges = editor.open(&array);
        let inner = editor.open(&named(&ranges, "[990000..999999]"));
        assert_eq!(editor.open(&inner[99])[99]["value"], "999999");
    }
    // A page of these is more than gdb takes as one value.
    let notes = editor.evaluate(&frame, "watch", "notes");
    let page = editor.page(&notes, 100, 100);
    assert!(summary(&editor.open(&named(&page, "[199]"))).starts_with(r#"text="note", '\000'"#));

    let squares = editor.evaluate(&frame, "watch", "squares");
    let more = named(&editor.open(&squares), "[more]");
    let rest = editor.open(&more);
    assert_eq!((rest.len(), summary(&rest[49..])), (50, "[149]=22201".into()));

    editor.break_at(&in_shapes("total +="), json!({"condition": "depth == 10000"}));
    let thread = editor.run_to("continue", &frame["threadId"], "breakpoint")["threadId"].take();
    let mut page =
        |start: u64| editor.ask("stackTrace", json!({"threadId": thread, "startFrame": start, "levels": 20}));
    let (first, last, beyond) = (page(0), page(10_000), page(20_000));
    assert_eq!((first["stackFrames"].as_array().unwrap().len(), first.get("totalFrames")), (20, None));
    assert_eq!((&last["totalFrames"], &last["stackFrames"][2]["name"]), (&json!(10_003), &json!("main")));
    assert_eq!(beyond["stackFrames"], json!([]));
    assert_eq!(summary(&editor.locals(&last["stackFrames"][0])), "depth=10000 left=9999");
}

#[test]
fn memory_registers_and_instructions_are_read() {
    needs!(docker());
    let target = running_shapes();
    let (mut editor, frame) = stopped_in_shapes(&target, "int doubled");
    let corner = &named(&editor.locals(&frame), "pointer")["memoryReference"];
    editor.ask("writeMemory", json!({"memoryReference": corner, "offset": 4, "data": "BQ=="}));
    assert_eq!(editor.ask("readMemory", json!({"memoryReference": corner, "count": 8}))["data"], "AwAAAAUAAAA=");
    assert_eq!(editor.ask("readMemory", json!({"memoryReference": "0x10", "count": 8}))["unreadableBytes"], 8);

    let (registers, here) = (editor.scope(&frame, "Registers"), &frame["instructionPointerReference"]);
    let counter = named(&editor.open(&registers), "rip")["value"].take();
    assert!(here.as_str().unwrap().ends_with(&counter.as_str().unwrap()[2..]), "{counter} is not {here}");

    let around = json!({"memoryReference": here, "instructionOffset": -50, "instructionCount": 100});
    let instructions = editor.ask("disassemble", around)["instructions"].take();
    assert_eq!(instructions.as_array().unwrap().len(), 100);
    assert_eq!((&instructions[50]["address"], &instructions[50]["location"]), (here, &frame["source"]));
    editor.ask("next", json!({"threadId": frame["threadId"], "granularity": "instruction"}));
    assert_eq!(editor.stop("step")["instructionPointerReference"], instructions[51]["address"]);
}
