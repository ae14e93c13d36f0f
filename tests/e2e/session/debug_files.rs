//! The debug file of a stripped program is found by its build id, and one of another build is never used.

use std::fs;
use std::time::Duration;

use gdbside_tests::fixtures::{start_ticker, ticker};
use gdbside_tests::{Container, Gdbside, Image, ImageRecipe, Split, debuginfod_double, gdbside, needs};

use super::{TICK_SOURCE, attach};

fn this_build() -> Split {
    Split::of(&ticker().build())
}

fn another_build() -> Split {
    Split::of(&ticker().flags(&["-Dtick=decoy", "-Dworker=decoy_worker"]).build())
}

fn stripped_image() -> ImageRecipe {
    Image::distroless().app(this_build().stripped).change(r#"CMD ["/app/ticker"]"#)
}

fn running_stripped() -> Container {
    start_ticker(&stripped_image().build(), &[])
}

/// Downloads are cached, and one test's must not reach another.
fn with_server(command: Gdbside, served: &Split) -> Gdbside {
    let cache = command.home().join("debuginfod");
    let url = debuginfod_double(&this_build().build_id, &served.debug_file, Duration::ZERO);
    command.env("DEBUGINFOD_URLS", url).env("DEBUGINFOD_CACHE_PATH", cache)
}

#[track_caller]
fn assert_symbols_are_found(command: Gdbside) {
    let outcome = command.args(["-b", "tick"]).batch(&["p per_thread"]).run();
    outcome.succeeds().stdout_has_in_order(&["tick (round=", TICK_SOURCE, "$1 = 100"]);
}

#[test]
fn found_in_the_image() {
    needs!(docker());
    let image = stripped_image().file(this_build().installed_path(), this_build().debug_file).build();
    assert_symbols_are_found(attach(&start_ticker(&image, &[]), &[]));
}

#[test]
fn found_as_a_file_or_anywhere_in_a_folder_under_any_name() {
    needs!(docker());
    let (target, folder) = (running_stripped(), tempfile::tempdir().unwrap());
    fs::create_dir(folder.path().join("release")).unwrap();
    fs::copy(another_build().debug_file, folder.path().join("ticker.debug")).unwrap();
    fs::copy(ticker().build(), folder.path().join("release/unstripped")).unwrap();

    assert_symbols_are_found(attach(&target, &["--symbols"]).args([this_build().debug_file]));
    assert_symbols_are_found(attach(&target, &["--symbols"]).args([folder.path()]));
}

#[test]
fn found_for_a_program_that_run_starts() {
    needs!(docker());
    let command = gdbside(&["run", "--symbols"]).args([this_build().debug_file]).batch(&[]);
    command.args([stripped_image().build().name()]).run().succeeds().stdout_has("main (argc=1");
}

#[test]
fn found_on_a_debuginfod_server_by_a_target_with_no_network() {
    needs!(docker());
    let target = start_ticker(&stripped_image().build(), &["--network=none"]);
    assert_symbols_are_found(with_server(attach(&target, &[]), &this_build()));
}

#[test]
fn a_file_of_another_build_is_not_used_wherever_it_comes_from() {
    needs!(docker());
    let image = stripped_image().file(this_build().installed_path(), another_build().debug_file).build();
    let target = start_ticker(&image, &[]);
    let command = with_server(attach(&target, &["--symbols"]).args([another_build().debug_file]), &another_build());

    let outcome = command.batch(&["thread apply all bt"]).run();

    outcome.succeeds().stdout_has("?? ()").never_says("decoy").never_says("ticker.c").stderr_has("build id");
}
