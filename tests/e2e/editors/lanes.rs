//! Lanes, over a double: plain gdb that answers as cuda-gdb does.

use gdbside_tests::dap::{Editor, named};
use gdbside_tests::{gdbside, needs};
use serde_json::json;

use super::vscode::play;
use super::{in_tick, running_ticker};

const DOUBLE: &str = include_str!("../../fixtures/gpu/cuda-warps-double.gdb");

#[test]
fn the_variables_follow_the_lane_that_is_picked() {
    needs!(docker());
    let (target, mut editor) = (running_ticker(), Editor::start_with(gdbside(&["dap"]).home_file(".gdbinit", DOUBLE)));
    editor.begin("attach", json!({"target": target.name()}));
    editor.break_at(&in_tick(), json!({}));
    let frame = editor.first_stop("breakpoint");
    assert_eq!(named(&editor.locals(&frame), "round")["value"], "0");
    let other = editor.ask("gdbside/lanes", json!({}))["threads"][1].take();
    assert_eq!((&other["label"], &other["active"]), (&json!("sm 124 warp 3"), &json!([4, 5, 6, 7])));

    let lane = |lane: u32| json!({"threadId": other["threadId"], "lane": lane});
    assert!(editor.refusal("gdbside/selectLane", lane(0)).contains("pick one of its lanes 4-7"));
    editor.ask("gdbside/selectLane", lane(5));
    let frame = editor.stop("breakpoint");
    assert_eq!(named(&editor.locals(&frame), "round")["value"], "37");

    let scope = editor.scope(&frame, "SIMD lane");
    editor.ask("setVariable", json!({"variablesReference": scope["variablesReference"], "name": "lane", "value": "7"}));
    assert_eq!(named(&editor.locals(&frame), "round")["value"], "39");
    editor.disconnect();
    target.assert_runs_on();
}

#[test]
fn a_click_in_vs_codes_lane_view_picks_a_lane() {
    needs!(docker(), conda("code-server"), program("chromium"));
    let target = running_ticker();
    play("lanes", target.name(), in_tick(), DOUBLE).0.succeeds();
    target.assert_runs_on();
}
