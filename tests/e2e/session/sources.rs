//! Source files come from the user's work tree, and nothing else does.
//!
//! Every fixture was built under `/build`, so each test of another topic that shows a line checks the usual case.

use std::fs;
use std::path::Path;
use std::process::Command;

use gdbside_tests::fixtures::{start_ticker, ticker, with_ticker};
use gdbside_tests::{Image, needs, repository, run};
use tempfile::TempDir;

use super::{TICK_SOURCE, attach, running_ticker};

/// The ticker's source, with a comment on the line of the breakpoint that tells this copy from others.
fn marked_source(mark: &str) -> String {
    let source = fs::read_to_string(repository().join("tests/fixtures/ticker.c")).unwrap();
    source.replace(TICK_SOURCE, &format!("{TICK_SOURCE} // {mark}"))
}

/// A folder with a marked copy at each path.
fn folder_with(paths: &[&str]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for path in paths {
        fs::create_dir_all(folder.path().join(path).parent().unwrap()).unwrap();
        fs::write(folder.path().join(path), marked_source(&format!("copy at {path}"))).unwrap();
    }
    folder
}

fn git(folder: &Path, arguments: &[&str]) {
    run(Command::new("git").current_dir(folder).args(arguments)).succeeds();
}

#[test]
fn the_tracked_file_whose_path_matches_best_is_shown_from_any_folder_of_the_work_tree() {
    needs!(docker(), program("git"));
    let tree = folder_with(&["archive/ticker.c", "my app/fixtures/ticker.c", "ticker.c"]);
    git(tree.path(), &["init"]);
    git(tree.path(), &["add", "."]);

    let outcome = attach(&running_ticker(), &["-b", "tick"]).current_dir(tree.path().join("archive")).batch(&[]).run();
    outcome.succeeds().stdout_has("// copy at my app/fixtures/ticker.c");
}

#[test]
fn an_untracked_file_is_served_only_under_source() {
    needs!(docker(), program("git"));
    let (target, tree) = (running_ticker(), folder_with(&["ticker.c"]));
    git(tree.path(), &["init"]);
    let session = |options: &[&str]| attach(&target, options).args(["-b", "tick"]).batch(&[]).current_dir(&tree).run();

    session(&[]).succeeds().never_says("copy at").stderr_has("--source");
    session(&["--source", "."]).succeeds().stdout_has("// copy at ticker.c");
}

#[test]
fn a_file_that_is_no_source_is_never_served() {
    needs!(docker());
    let program = ticker().flags(&["-fdebug-prefix-map=tests/fixtures/ticker.c=notes.env"]);
    let target = start_ticker(&with_ticker(Image::distroless(), &program).build(), &[]);
    let folder = folder_with(&["notes.env"]);

    let outcome = attach(&target, &["-b", "tick", "--source", "."]).current_dir(&folder).batch(&[]).run();

    outcome.succeeds().stdout_has("notes.env:23").never_says("copy at");
}

#[test]
fn the_images_own_copy_is_used_unless_source_names_another() {
    needs!(docker());
    let base = Image::distroless().text("/build/tests/fixtures/ticker.c", marked_source("copy in the image"));
    let target = start_ticker(&with_ticker(base, &ticker()).build(), &[]);
    let folder = folder_with(&["ticker.c"]);
    let session =
        |options: &[&str]| attach(&target, options).args(["-b", "tick"]).batch(&[]).current_dir(&folder).run();

    session(&[]).succeeds().stdout_has("// copy in the image");
    session(&["--source", "."]).succeeds().stdout_has("// copy at ticker.c");
}

#[test]
fn a_source_saved_on_windows_is_shown_line_for_line() {
    needs!(docker());
    let (target, folder) = (running_ticker(), tempfile::tempdir().unwrap());
    fs::write(folder.path().join("ticker.c"), format!("\u{feff}{}", marked_source("größer").replace('\n', "\r\n")))
        .unwrap();
    let outcome = attach(&target, &["-b", "tick", "--source", "."]).current_dir(&folder).batch(&[]).run();
    outcome.succeeds().stdout_has(&format!("23\t  {TICK_SOURCE} // größer\n"));
}
