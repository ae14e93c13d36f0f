//! Editors: the debug adapter, `attach --mi`, `ide`, and VS Code itself.

mod breakpoints;
mod eclipse;
mod lanes;
mod lifecycle;
mod mi;
mod sources;
mod variables;
mod vscode;

use std::process::Command;

use gdbside_tests::dap::Editor;
use gdbside_tests::fixtures::{line_of, shapes_image, start_ticker, ticker_image};
use gdbside_tests::{Container, Gdbside, cache, repository};
use serde_json::{Value, json};

fn running_ticker() -> Container {
    start_ticker(&ticker_image(), &[])
}

fn running_shapes() -> Container {
    Container::start(&shapes_image(), &[], &[]).ready("round 1:")
}

fn in_tick() -> (String, usize) {
    line_of("tests/fixtures/ticker.c", "printf(\"tick")
}

fn in_shapes(text: &str) -> (String, usize) {
    line_of("tests/fixtures/shapes.cpp", text)
}

/// An editor that has stopped `target` at this line of `shapes.cpp`, and the frame there.
fn stopped_in_shapes(target: &Container, text: &str) -> (Editor, Value) {
    let mut editor = Editor::attached(target.name());
    editor.break_at(&in_shapes(text), json!({}));
    let frame = editor.first_stop("breakpoint");
    (editor, frame)
}

/// Runs a script of `tests/editors` with the environment and the folder that `user` has.
fn python(script: &str, user: &mut Gdbside) -> Command {
    let mut command = Command::new(cache::environment("python").join("bin/python"));
    command.arg(repository().join("tests/editors").join(script));
    for (name, value) in user.command().get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.current_dir(user.command().get_current_dir().expect("a folder"));
    command
}
