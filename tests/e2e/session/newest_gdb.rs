//! The other tests run this machine's gdb. These cover what differs in the newest one.

use gdbside_tests::fixtures::{start_ticker, ticker, with_ticker};
use gdbside_tests::{Image, Split, gdbside, needs};

use super::{PROMPT, TICK_SOURCE, attach, running_ticker};

#[test]
fn it_stops_reads_thread_local_variables_calls_functions_and_has_python() {
    needs!(docker(), conda("gdb"));
    let target = start_ticker(&with_ticker(Image::distroless(), &ticker()).build(), &["--user=1000"]);
    let commands = ["show version", "thread apply all p per_thread", "delete", "call tick(-7)", "python print(6 * 7)"];
    let outcome = attach(&target, &["-b", "tick"]).with_newest_gdb().batch(&commands).run();
    outcome.succeeds().stdout_has_in_order(&[TICK_SOURCE, "GNU gdb (GDB)", " = 102\n", "42"]).never_says("arning");
    target.wait_for_log("tick -7");
    target.assert_runs_on();
}

#[test]
fn it_finds_the_debug_files_of_a_bundle() {
    needs!(docker(), conda("gdb"));
    let (split, folder) = (Split::of(&ticker().build()), tempfile::tempdir().unwrap());
    let image = Image::distroless().file("/ticker", &split.stripped).file(split.installed_path(), &split.debug_file);
    let target = start_ticker(&image.change(r#"CMD ["/ticker"]"#).build(), &[]);
    let bundle = folder.path().join("bundle");
    gdbside(&["catch", target.name(), "--now", "-o"]).args([&bundle]).run().succeeds();
    let outcome = gdbside(&["open"]).args([&bundle]).with_newest_gdb().batch(&["thread apply all bt"]).run();
    outcome.succeeds().stdout_has("in worker (number=0x1)");
}

#[test]
fn it_draws_its_tui_and_writes_nothing_but_mi_to_a_tool() {
    needs!(docker(), conda("gdb"));
    let target = running_ticker();
    let mut terminal = attach(&target, &["-b", "tick"]).with_newest_gdb().terminal(40, 100);
    terminal.expect(PROMPT).type_line("tui enable").expect_on_screen("void tick(long round) {");
    terminal.type_line("quit").exits_with(0);

    let outcome = attach(&target, &["--mi"]).with_newest_gdb().spawn().send("1-stack-info-frame\n").finish();
    outcome.succeeds().stdout_has("1^done,frame=").never_says("\n#0");
    target.assert_runs_on();
}
