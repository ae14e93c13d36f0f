//! The editor is always pointed at the user's own file, wherever the program was built.

use std::fs;
use std::process::Command;

use gdbside_tests::dap::Editor;
use gdbside_tests::fixtures::{assorted, line_of, start_ticker, ticker, with_ticker};
use gdbside_tests::{Container, Image, docker, gdbside, needs, repository, run};
use serde_json::json;

use super::in_tick;

#[test]
fn namesakes_in_a_folder_without_git_are_told_apart() {
    needs!(docker());
    let project = tempfile::Builder::new().prefix("my prójekt").tempdir().unwrap();
    let sources = [
        (
            "util.c",
            "#include <stdio.h>\n#include <unistd.h>\nvoid net(void);\nint main(void) { for (;;) { net();\n  puts(\"round\"); fflush(stdout); usleep(50000); } }\n",
        ),
        ("net/util.c", "int sent;\n\n\nvoid net(void) {\n  sent++;\n}\n"),
    ];
    fs::create_dir(project.path().join("net")).unwrap();
    sources.iter().for_each(|(name, text)| fs::write(project.path().join(name), text).unwrap());
    let elsewhere = format!("-ffile-prefix-map={}=/ci/job", project.path().display());
    run(Command::new("gcc").current_dir(&project).args(["-g", &elsewhere, "util.c", "net/util.c", "-o", "app"]))
        .succeeds();
    let image = Image::distroless().app(project.path().join("app")).build();
    let target = Container::start(&image, &[], &["/app/app"]).ready("round");
    let [top, net] = sources.map(|(name, _)| (project.path().join(name).display().to_string(), 5));

    let mut editor = Editor::start_with(gdbside(&["dap"]).current_dir(&project));
    editor.begin("attach", json!({"target": target.name()}));
    editor.break_at(&net, json!({}));
    assert_eq!(editor.first_stop("breakpoint")["source"]["path"], net.0);
    assert_eq!(editor.ask("stackTrace", json!({"threadId": 1}))["stackFrames"][1]["source"]["path"], top.0);

    editor.ask("setBreakpoints", json!({"source": {"path": net.0}, "breakpoints": []}));
    editor.break_at(&top, json!({}));
    for _ in 0..2 {
        assert_eq!(editor.run_to("continue", &json!(1), "breakpoint")["source"]["path"], top.0);
    }
}

#[test]
fn a_breakpoint_binds_when_its_library_is_loaded() {
    needs!(docker());
    let command = ["/app/quirky", "load", "/app/plugin.so"];
    let target = Container::start(&assorted().build(), &[], &command).ready("tick 1\n");
    let (mut editor, line) = (Editor::attached(target.name()), line_of("tests/fixtures/plugin.c", "return"));
    assert_eq!(editor.break_at(&line, json!({}))["verified"], false);
    editor.ask("configurationDone", json!({}));

    docker(&["kill", "--signal", "USR1", target.name()]);
    let mut stop = editor.event("stopped");
    if stop["reason"] == "exception" {
        editor.ask("continue", json!({"threadId": 1}));
        stop = editor.event("stopped");
    }

    assert_eq!(editor.event("breakpoint")["breakpoint"]["verified"], true);
    assert_eq!(
        editor.ask("stackTrace", json!({"threadId": stop["threadId"]}))["stackFrames"][0]["source"]["path"],
        line.0
    );
}

#[test]
fn the_images_copy_is_shown_only_to_a_user_who_has_none() {
    needs!(docker());
    let own = repository().join("tests/fixtures/ticker.c");
    let image = with_ticker(Image::distroless().file("/build/tests/fixtures/ticker.c", &own), &ticker()).build();
    let (target, empty) = (start_ticker(&image, &[]), tempfile::tempdir().unwrap());
    for folder in [repository(), empty.path()] {
        let mut editor = Editor::start_with(gdbside(&["dap"]).current_dir(folder));
        editor.begin("attach", json!({"target": target.name(), "break": "tick"}));
        let source = editor.first_stop("breakpoint")["source"].take();
        if folder == repository() {
            assert_eq!(source["path"], in_tick().0);
        } else {
            let text = editor.ask("source", json!({"sourceReference": source["sourceReference"]}));
            assert_eq!(text["content"], fs::read_to_string(&own).unwrap());
        }
        editor.disconnect();
    }
}
