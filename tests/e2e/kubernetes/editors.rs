//! The debug adapter, through the cluster.

use gdbside_tests::cluster::Namespace;
use gdbside_tests::dap::Editor;
use gdbside_tests::fixtures::line_of;
use gdbside_tests::needs;
use serde_json::json;

#[test]
fn an_editor_stops_in_a_pod_and_leaves_it_running() {
    needs!(cluster());
    let namespace = Namespace::create();
    namespace.start_pod("api", super::ticker_pod());
    let mut editor = Editor::start_with(namespace.gdbside_anywhere(&["dap"]));
    editor.begin("attach", json!({"target": "pod/api", "namespace": namespace.name()}));
    let line = line_of("tests/fixtures/ticker.c", "printf(\"tick");
    editor.break_at(&line, json!({}));

    let frame = editor.first_stop("breakpoint");

    assert_eq!(frame["source"]["path"], line.0);
    assert_eq!(editor.evaluate(&frame, "watch", "per_thread")["result"], "100");
    editor.disconnect();
    namespace.assert_runs_on("api", "app");
}
