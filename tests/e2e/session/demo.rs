//! `demo` builds and debugs a bundled program, in any folder.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use gdbside_tests::{Gdbside, cache, gdbside, needs};

use super::PROMPT;

/// The demo in an empty folder, with `icpx` on the `PATH` only if `compilers` brings it.
fn demo(compilers: Option<PathBuf>) -> Gdbside {
    let path = env::var_os("PATH").unwrap();
    let folders = env::split_paths(&path).filter(|folder| !folder.join("icpx").exists()).chain(compilers);
    let command = gdbside(&["demo"]).env("PATH", env::join_paths(folders).unwrap());
    let home = command.home().to_owned();
    command.current_dir(home)
}

#[test]
fn it_needs_only_docker_gdb_and_a_c_compiler() {
    needs!(docker());
    let mut terminal = demo(None).terminal(24, 100);
    terminal.expect("Breakpoint 1, GetDim").expect("return wi.id[dim];").expect(PROMPT);
    terminal.type_line("continue").expect(PROMPT).type_line("p wi").expect("$1 = {id = {1}}");
    terminal.expect(PROMPT).type_line("quit").exits_with(0);
}

#[test]
fn it_takes_the_session_options_and_runs_to_its_end() {
    needs!(docker());
    let outcome = demo(None).batch(&["bt", "delete", "continue"]).run();
    outcome.succeeds().stdout_has_in_order(&["#0  GetDim", "Transform", "main", "sum 40640"]);
}

#[test]
fn with_icpx_it_debugs_the_sycl_program() {
    needs!(docker(), conda("oneapi"));
    let mut demo = demo(Some(cache::environment("oneapi").join("bin"))).batch(&["p wi"]).spawn();
    demo.finish_within(Duration::from_secs(300)).succeeds().stdout_has_in_order(&["return wi[dim];", "sycl::id = "]);
}

#[test]
fn with_no_compiler_it_says_what_to_install() {
    needs!(docker());
    demo(None).env("PATH", "/nonexistent").run().refuses("compiler", "install");
}
