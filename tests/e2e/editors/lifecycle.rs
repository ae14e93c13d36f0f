//! How a session of the debug adapter starts, fails and ends.

use std::time::Duration;

use gdbside_tests::dap::{Editor, named};
use gdbside_tests::fixtures::{assorted, start_ticker, ticker, ticker_image};
use gdbside_tests::{Container, Engine, Image, Split, debuginfod_double, gdbside, needs, process, repository};
use serde_json::json;

use super::{in_tick, running_shapes, running_ticker, stopped_in_shapes};

#[test]
fn an_attached_program_is_stepped_paused_and_left_running() {
    needs!(docker());
    let target = Container::start(&assorted().build(), &[], &["/app/quirky", "signalfd"]).ready("tick 1\n");
    let mut editor = Editor::attached(target.name());
    editor.ask("setFunctionBreakpoints", json!({"breakpoints": [{"name": "tick"}]}));

    let first = editor.first_stop("function breakpoint");
    let thread = &first["threadId"];
    assert_eq!(editor.ask("threads", json!({}))["threads"], json!([{"id": thread, "name": "quirky [1]"}]));
    assert_eq!(editor.run_to("next", thread, "step")["line"], first["line"].as_u64().unwrap() + 1);
    assert_eq!(editor.run_to("stepOut", thread, "step")["name"], "main");

    editor.expect_output("\ntick ");

    editor.ask("setFunctionBreakpoints", json!({"breakpoints": []}));
    for _ in 0..3 {
        editor.ask("continue", json!({"threadId": thread}));
        editor.run_to("pause", thread, "pause");
    }
    editor.disconnect();
    // A SIGINT would have shut it down.
    target.assert_runs_on();
}

#[test]
fn an_editor_that_dies_leaves_the_target_running_whatever_gdb_is_doing() {
    needs!(docker());
    let target = running_shapes();
    let code = process::code(target.pid());
    for is_in_a_call in [false, true] {
        let (mut editor, frame) = stopped_in_shapes(&target, "int doubled");
        if is_in_a_call {
            editor
                .send("evaluate", json!({"frameId": frame["id"], "context": "repl", "expression": "wait_for_ever()"}));
        }
        assert!(editor.exit().success());
        target.assert_runs_on();
    }
    drop(stopped_in_shapes(&target, "int doubled"));
    target.assert_runs_on();
    assert_eq!(process::code(target.pid()), code);
}

#[test]
fn a_launch_takes_cppdbgs_keys_and_reports_output_and_the_exit() {
    needs!(docker());
    let (container, mut editor) = (Container::reserve(&Engine::default()), Editor::start());
    editor.begin(
        "launch",
        json!({"name": "Debug it", "image": ticker_image().name(), "containerName": container.name(),
            "program": "/app/ticker", "args": ["2", "7"], "cwd": "/tmp", "stopAtEntry": true,
            "environment": [{"name": "GREETING", "value": "good day"}], "ex": "p argc"}),
    );

    let frame = editor.first_stop("entry");
    assert_eq!(frame["name"], "main");
    editor.expect_output("$1 = 3");
    assert_eq!(named(&editor.locals(&frame), "argc")["value"], "3");
    assert!(container.inspect("{{.Config.WorkingDir}} {{.Config.Env}}").starts_with("/tmp [GREETING=good day"));

    editor.ask("continue", json!({"threadId": frame["threadId"]}));
    assert_eq!(editor.event("exited")["exitCode"], 7);
    editor.event("terminated");
    assert!(editor.output.contains("tick 1\n") && editor.output.contains("tick 2\n"), "{}", editor.output);
    editor.disconnect();
    container.assert_removed();
}

#[test]
fn a_signal_stops_a_launched_program_and_disconnecting_removes_it() {
    needs!(docker());
    let (container, mut editor) = (Container::reserve(&Engine::default()), Editor::start());
    editor.begin("launch", json!({"image": ticker_image().name(), "containerName": container.name()}));
    editor.ask("configurationDone", json!({}));
    editor.expect_output("tick 1\n");

    gdbside_tests::docker(&["kill", "--signal", "SEGV", container.name()]);
    assert_eq!(editor.event("stopped")["description"], "Paused on SIGSEGV");
    editor.disconnect();
    container.assert_removed();
}

#[test]
fn mistakes_are_explained_and_the_adapter_stays_up() {
    needs!(docker());
    let (target, mut editor) = (running_ticker(), Editor::start());
    editor.write(b"Content-Length: 5\r\n\r\n{nopeContent-Length: many\r\n\r\n{}Content-Length: 99999999999\r\n\r\n");
    editor.expect_output("malformed message");
    let name = target.name();
    let mistakes = [
        ("attach", json!({}), "needs a `target`"),
        ("attach", json!({"target": 7}), "`target` is wrong"),
        ("attach", json!({"target": "no-such-container-anywhere"}), "no-such-container-anywhere"),
        ("attach", json!({"target": name, "maxPause": "soon"}), "like `500ms`"),
        ("attach", json!({"target": name, "privileged": "yes"}), "true or false"),
        ("attach", json!({"target": name, "process": "absent", "sorce": "."}), "absent"),
        ("launch", json!({"image": "a", "args": "b c"}), "`args` is wrong"),
        ("stackTrace", json!({"threadId": 1}), "needs a session"),
    ];
    for (request, arguments, expected) in mistakes {
        let message = editor.refusal(request, arguments);
        assert!(message.contains(expected) && message.contains("hint: "), "{message}");
    }
    editor.expect_output("did you mean `source`?");

    editor.begin("attach", json!({"target": name, "stopAtEntry": true}));
    let frame = editor.first_stop("entry");
    assert!(editor.refusal("teleport", json!({})).contains("teleport"));
    assert!(editor.refusal("stackTrace", json!({"threadId": "one"})).contains("`threadId` is wrong"));
    assert!(editor.refusal("variables", json!({"variablesReference": 999})).contains("999"));
    assert!(editor.refusal("evaluate", json!({"expression": "absent"})).contains("No symbol \"absent\""));
    assert_eq!(editor.evaluate(&frame, "watch", "6 * 7")["result"], "42");
    editor.disconnect();
    target.assert_runs_on();
}

#[test]
fn a_slow_download_shows_progress_while_the_target_still_runs() {
    needs!(docker());
    let split = Split::of(&ticker().build());
    let target = start_ticker(&Image::distroless().app(&split.stripped).change(r#"CMD ["/app/ticker"]"#).build(), &[]);
    let (server, command) =
        (debuginfod_double(&split.build_id, &split.debug_file, Duration::from_secs(1)), gdbside(&["dap"]));
    let (cache, pid) = (command.home().join("debuginfod"), target.pid());
    let mut editor = Editor::start_with(command.env("DEBUGINFOD_URLS", server).env("DEBUGINFOD_CACHE_PATH", &cache));

    editor.send("attach", json!({"target": target.name()}));
    while !editor.event("progressStart")["title"].as_str().unwrap().contains("ticker") {}
    // The server's delay only gives this check something to see: a late look finds the file there.
    assert!(process::tracer(pid).is_none() || cache.join(&split.build_id).join("debuginfo").exists());

    editor.event("initialized");
    assert!(editor.has_event("progressUpdate") && editor.has_event("progressEnd"));
    assert_eq!(editor.break_at(&in_tick(), json!({}))["verified"], true);
}

#[test]
fn the_end_of_a_pauses_budget_is_shown() {
    needs!(docker());
    let (target, mut editor) = (running_ticker(), Editor::start());
    editor.begin("attach", json!({"target": target.name(), "maxPause": "6s", "stopAtEntry": true}));
    editor.ask("configurationDone", json!({}));
    editor.event("stopped");

    editor.event("continued");
    editor.expect_output("the program runs on");
    editor.run_to("pause", &json!(1), "pause");
}

#[test]
fn a_bundle_opens_at_its_crash() {
    needs!(program("gdb"));
    let mut editor = Editor::start();
    editor.begin("attach", json!({"bundle": repository().join("tests/fixtures/version-1.tar.zst")}));

    let frame = editor.first_stop("exception");

    assert_eq!(named(&editor.locals(&frame), "price")["value"], "25");
    editor.expect_output("SIGSEGV");
    assert!(editor.refusal("continue", json!({"threadId": frame["threadId"]})).contains("not being run"));
    editor.disconnect();
}
