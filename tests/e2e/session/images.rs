//! Any image: each C library, with and without a shell, locked down or not.

use gdbside_tests::fixtures::{start_ticker, ticker, with_ticker};
use gdbside_tests::{Image, ImageRecipe, Program, backtraces, docker, gdbside, needs};

use super::{TICK_SOURCE, attach};

const EACH_THREAD: &str = "thread apply all -ascending -q -c p per_thread";

/// Both ways of starting reach the breakpoint, with its source and each thread's own value, and write nothing.
#[track_caller]
fn assert_debuggable(base: ImageRecipe, program: &Program, options: &[&str]) {
    let image = with_ticker(base, program).build();
    let target = start_ticker(&image, options);
    let commands = ["bt", EACH_THREAD];

    let attached = attach(&target, &["-b", "tick"]).batch(&commands).run();
    let started = gdbside(&["run", "-b", "tick"]).batch(&commands).args(options).args([image.name()]).run();

    for outcome in [attached, started] {
        outcome.succeeds().stdout_has_in_order(&[TICK_SOURCE, "$1 = 100", "$2 = 101", "$3 = 102"]);
        assert_eq!(backtraces(&outcome.stdout), [["tick", "main"]], "{outcome}");
    }
    target.assert_runs_on();
    assert_eq!(docker(&["diff", target.name()]), "");
}

#[test]
fn glibc_2_17() {
    needs!(docker(), conda("glibc-2.17"));
    assert_debuggable(Image::old_glibc(), &ticker().for_old_glibc(), &[]);
}

#[test]
fn debian_11() {
    needs!(docker(), conda("glibc-2.17"), program("mmdebstrap"));
    assert_debuggable(Image::debian("bullseye", &[]), &ticker().for_old_glibc(), &[]);
}

#[test]
fn debian_13() {
    needs!(docker(), program("mmdebstrap"));
    assert_debuggable(Image::debian("trixie", &[]), &ticker(), &[]);
}

#[test]
fn musl() {
    needs!(docker(), program("musl-gcc"));
    assert_debuggable(Image::musl(), &ticker().for_musl(), &[]);
}

#[test]
fn a_static_program_on_scratch() {
    needs!(docker());
    assert_debuggable(Image::scratch(), &ticker().flags(&["-static"]), &[]);
}

#[test]
fn non_root_and_read_only_with_no_capability_and_no_shell() {
    needs!(docker());
    assert_debuggable(Image::distroless(), &ticker(), &["--user=1000", "--read-only", "--cap-drop=ALL"]);
}

#[test]
fn without_libthread_db_all_threads_are_listed_and_the_loss_is_named() {
    needs!(docker(), conda("glibc-2.17"));
    let base = Image::old_glibc().without("/lib64/libthread_db.so.1");
    let target = start_ticker(&with_ticker(base, &ticker().for_old_glibc()).build(), &[]);

    let outcome = attach(&target, &["-b", "tick"]).batch(&["thread apply all bt", EACH_THREAD]).run();

    outcome.succeeds().stderr_has("libthread_db").stderr_has("thread-local").stdout_has("$3 = 102");
    assert_eq!(backtraces(&outcome.stdout).len(), 3, "{outcome}");
}
