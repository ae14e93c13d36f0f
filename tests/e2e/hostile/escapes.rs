//! Escape codes in the names of a process, its file, its arguments, a thread, a lock, a function and a source.

use std::process::Command;

use gdbside_tests::{Gdbside, Image, needs, run};

use super::{Target, unruly};
use crate::stacks::support::text;

/// As in the fixture: sets the title, clears the screen, and begins a command in eight bits.
const CODES: &str = "\x1b]0;x\x07\x1b[2J\r\u{9b}";
const SPELLED_OUT: &str = r"\u{1b}]0;x\u{7}\u{1b}[2J\r\u{9b}";

fn garish() -> Target {
    let renamed = tempfile::NamedTempFile::new().unwrap();
    let mut objcopy = Command::new("objcopy");
    // A name that looks mangled goes before the one in the debug information.
    objcopy.arg(format!("--redefine-sym=garish_function=_Z{CODES}"));
    objcopy.arg(format!("--redefine-sym=garish_lock={CODES}"));
    run(objcopy.arg(unruly().build()).arg(renamed.path())).succeeds();
    let program = format!("/app/{CODES}");
    let source = format!("// {CODES}\n").repeat(9);
    let image = Image::distroless().file(&program, renamed.path()).text(format!("/src/{CODES}.c"), source);
    Target::start(&image.build(), &[], &[&program, "garish", CODES])
}

#[track_caller]
fn assert_harmless(shown: &str) {
    let codes = ["\x1b]", "\x1b[2J", "\x07", "\u{9b}"];
    assert!(!codes.iter().any(|code| shown.contains(code)), "{}", shown.escape_debug());
}

/// All that a terminal was sent.
#[track_caller]
fn on_terminal(mut command: Gdbside) -> String {
    let mut terminal = command.terminal(50, 200);
    String::from_utf8_lossy(terminal.exits_with(0).raw_output()).into_owned()
}

#[test]
fn no_name_commands_the_terminal() {
    needs!(docker(), root());
    let target = garish();
    let stacks = target.stacks_when(|stacks| stacks.kinds() == ["deadlock"]);
    assert_harmless(&stacks.outcome.stdout);
    assert!(text(&stacks.processes()[0]["command"]).ends_with(&format!("garish {CODES}")));
    stacks.has_frames(&[&format!("_Z{CODES} {CODES}.c:3")]);

    let (_, page) = target.text_and_page();
    assert_harmless(&page);
    assert!(page.contains(&format!("// {SPELLED_OUT}")), "{page}");

    let lock: &str = &format!("mutex `{SPELLED_OUT}`");
    for (command, expected) in [
        (target.command("stacks"), lock),
        (target.command("doctor"), SPELLED_OUT),
        (target.command("doctor").args(["--json"]), r"\u009b"),
        (target.catch(), lock),
        (target.open_report(), lock),
        (target.open_report().args(["--json"]), r"\u009b"),
        (target.command("attach").batch(&["info threads", "thread apply all bt", "list garish_function"]), "^[[2J"),
    ] {
        let shown = on_terminal(command);
        assert_harmless(&shown);
        assert!(shown.contains(expected), "expected {expected:?} in {shown}");
    }
    let refusal = target.command("attach").args(["--process", "nobody", "--batch"]).run();
    assert_harmless(&refusal.refuses(SPELLED_OUT, "--process").stderr);
    target.container.assert_runs_on();
}
