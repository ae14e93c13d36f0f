//! The debugger reads the files that the target uses, and no others.

use gdbside_tests::fixtures::{assorted, debian_with_gdb, plugin, ticker};
use gdbside_tests::{Container, Image, ImageRecipe, Outcome, Program, docker, needs, process, wait_until};

use super::{TICK_SOURCE, attach, running_quirky, running_ticker};

/// A toolkit that holds other builds, with other names in them, at the paths of the target's files.
fn toolkit_with_decoys() -> Image {
    debian_with_gdb()
        .file("/app/ticker", ticker().flags(&["-Dtick=decoy"]).build())
        .file("/app/plugin.so", plugin().flags(&["-Dplugin_twice=decoy"]).build())
        .build()
}

/// Has `quirky load` load its plugin during a session that waits for a function of it.
fn stop_in_plugin(target: &Container, options: &[&str]) -> Outcome {
    let commands = ["next", "p number", "p plugin_calls", "bt"];
    let mut session = attach(target, options).args(["-b", "plugin_twice"]).batch(&commands).spawn();
    session.expect_stderr("pending");
    let pid = target.pid();
    wait_until("the target to run under gdb", || process::tracer(pid).is_some() && !process::is_stopped(pid));
    docker(&["kill", "--signal", "USR1", target.name()]);
    let outcome = session.finish();
    outcome.succeeds().stdout_has_in_order(&[
        "return 2 * number;",
        "$1 = 21",
        "$2 = 7",
        "plugin_twice",
        "load_plugin",
        "main",
    ]);
    target.wait_for_log("plugin gave 42");
    outcome
}

#[test]
fn a_breakpoint_binds_in_a_library_that_is_loaded_later() {
    needs!(docker());
    stop_in_plugin(&running_quirky(&["load", "/app/plugin.so"]), &[]);
}

#[track_caller]
fn assert_late_library_works(base: ImageRecipe, for_base: fn(Program) -> Program) {
    let programs = [Program::fixture("quirky.c").flags(&["-ldl"]), plugin()];
    let image = programs.into_iter().fold(base, |recipe, program| recipe.app(for_base(program).build())).build();
    stop_in_plugin(&Container::start(&image, &[], &["/app/quirky", "load", "/app/plugin.so"]).ready("tick 1\n"), &[]);
}

#[test]
fn a_library_that_is_loaded_later_is_right_on_glibc_2_17() {
    needs!(docker(), conda("glibc-2.17"));
    assert_late_library_works(Image::old_glibc(), Program::for_old_glibc);
}

#[test]
fn a_library_that_is_loaded_later_is_right_on_musl() {
    needs!(docker(), program("musl-gcc"));
    assert_late_library_works(Image::musl(), Program::for_musl);
}

#[test]
fn absolute_symlinks_are_resolved_inside_the_target() {
    needs!(docker(), program("mmdebstrap"));
    let image = assorted().symlink("/lib/libx.so", "/opt/current/plugin.so").symlink("/opt/current", "/app").build();
    let target = Container::start(&image, &[], &["/app/quirky", "load", "/lib/libx.so"]).ready("tick 1\n");
    stop_in_plugin(&target, &["--toolkit", toolkit_with_decoys().name()]).never_says("decoy");
}

#[test]
fn another_build_at_the_same_path_in_the_toolkit_is_not_read() {
    needs!(docker(), program("mmdebstrap"));
    attach(&running_ticker(), &["--toolkit", toolkit_with_decoys().name(), "-b", "tick"])
        .batch(&["p per_thread"])
        .run()
        .succeeds()
        .stdout_has_in_order(&[TICK_SOURCE, "$1 = 100"])
        .never_says("decoy");
}

#[test]
fn a_program_that_was_replaced_on_disk_is_read_as_it_is_mapped() {
    needs!(docker());
    let (target, decoy) = (running_ticker(), ticker().flags(&["-Dtick=decoy"]).build());
    docker(&["cp", decoy.to_str().unwrap(), &format!("{}:/app/ticker", target.name())]);

    attach(&target, &["-b", "tick"]).batch(&["bt"]).run().succeeds().stdout_has(TICK_SOURCE).never_says("decoy");
    target.assert_runs_on();
}

#[test]
fn the_images_own_pretty_printers_are_used() {
    needs!(docker(), program("mmdebstrap"));
    let image = Image::debian("trixie", &["libstdc++6"]).app(Program::fixture("inventory.cpp").build()).build();
    let target = Container::start(&image, &[], &["/app/inventory"]).ready("kinds");
    let outcome = attach(&target, &[]).batch(&["p stock"]).run();
    outcome.succeeds().stdout_has(r#"std::map with 2 elements = {["apples"] = 3, ["pears"] = 5}"#);
    assert_eq!(docker(&["diff", target.name()]), "", "Python must not write its caches into the target");
}
