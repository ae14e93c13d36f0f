//! The bundle as a file: what it holds, what plain tools make of it, and how far `open` trusts it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use gdbside_tests::{Image, Program, Split, gdbside, needs, repository, run};

use super::{Bundle, let_fail, recipe, start_failing};

/// Written by the first release. It stays as it is for good, whatever becomes of the format.
fn version_1() -> Bundle {
    let bundle = Bundle::new();
    fs::copy(repository().join("tests/fixtures/version-1.tar.zst"), &bundle.path).unwrap();
    bundle
}

#[test]
fn a_version_1_bundle_opens_in_a_batch_and_as_a_report() {
    needs!(program("gdb"));
    let bundle = version_1();
    bundle.ask(&["bt", "p *order", "p per_thread"]).stdout_has_in_order(&["SIGSEGV", "in main", "{id = 7,", "= 42"]);
    bundle.open().args(["--report"]).run().succeeds().stdout_has_in_order(&["crash: SIGSEGV", "return price *"]);
    bundle.open().batch(&["p absent"]).run().exits_with(1);
}

#[test]
fn a_bundle_opens_at_the_prompt_is_never_run_and_leaves_nothing_unpacked() {
    needs!(program("gdb"));
    let (bundle, temporary) = (version_1(), Bundle::new());
    let mut terminal = bundle.open().env("TMPDIR", temporary.folder.path()).terminal(40, 120);
    terminal.expect("(gdb) ").type_line("p price").expect("$1 = 25");
    terminal.type_line("run").expect("looked at, not run").type_line("quit").exits_with(0).assert_restored();
    gdbside_tests::wait_until("the removal", || temporary.folder.path().read_dir().unwrap().next().is_none());
}

#[test]
fn a_bundle_opens_over_mi() {
    needs!(program("gdb"));
    let bundle = version_1();
    let mut session = bundle.open().args(["--mi"]).spawn();
    session.send("1-stack-list-frames\n").expect("1^done,stack=[frame={level=\"0\"").expect("func=\"total\"");
    session.send("2-data-evaluate-expression price\n").expect("2^done,value=\"25\"");
    session.send("3-gdb-exit\n").finish().succeeds();
}

#[test]
fn damaged_foreign_and_missing_files_are_refused() {
    needs!(program("gdb"));
    let bundle = version_1();
    let whole = fs::read(&bundle.path).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for (bytes, cause) in
        [(&whole[..whole.len() / 2], "damaged"), (&flipped, "damaged"), (b"core", "not a gdbside bundle")]
    {
        fs::write(&bundle.path, bytes).unwrap();
        for option in ["--batch", "--report"] {
            bundle.open().args([option]).run().refuses(cause, "");
        }
    }
    Bundle::new().open().batch(&[]).run().refuses("No such file", "name");
}

#[test]
fn plain_tar_and_gdb_read_it_through_the_links_that_the_loader_followed() {
    needs!(docker(), program("zstd"));
    let library = Program::fixture("plugin.c").shared_library("plugin.so").build();
    let recipe = recipe().file("/opt/real/plugin.so.1.2", library).folder("/opt/bin").symlink("/opt/lib", "/opt/real");
    let image = recipe
        .symlink("/opt/real/plugin.so", "/opt/real/plugin.so.1.2")
        .change("ENV LD_PRELOAD=/opt/bin/../lib/plugin.so");
    let bundle = Bundle::new();
    bundle.run(&image.build(), &[], &["/app/failing", "pointer"]).exits_with(139);
    assert_eq!(fs::metadata(&bundle.path).unwrap().permissions().mode() & 0o777, 0o600);

    let folder = bundle.folder.path();
    run(Command::new("tar").args(["--zstd", "-xf", &bundle.path]).current_dir(folder)).succeeds();
    let mut gdb = Command::new("gdb");
    gdb.args(["-nx", "-batch", "-iex", "set sysroot sysroot", "-ex", "bt", "-ex", "info sharedlibrary"]);
    let plain = run(gdb.args(["sysroot/app/failing", "core"]).current_dir(folder));
    for outcome in [plain, bundle.ask(&["bt", "info sharedlibrary"])] {
        outcome
            .stdout_has_in_order(&["in main", "Yes         ", "/opt/bin/../lib/plugin.so"])
            .never_says("Could not load");
    }
}

#[test]
fn its_scripts_run_only_when_it_is_trusted() {
    needs!(docker());
    let bundle = Bundle::new();
    let image = recipe().text("/app/failing-gdb.py", "print('the script', 'ran')").build();
    bundle.run(&image, &[], &["/app/failing", "pointer"]).exits_with(139);
    bundle
        .ask(&["p 1"])
        .never_says("the script ran")
        .never_says("libthread_db library \"/lib")
        .stderr_has("`--trust` would run them");
    let trusted = bundle.open().args(["--trust"]).batch(&["p per_thread"]).run();
    trusted.stdout_has("the script ran").stdout_has("x86_64-linux-gnu/libthread_db.so.1").stdout_has("= 42");
}

#[test]
fn debug_files_of_the_image_and_of_the_user_travel_in_it() {
    needs!(docker());
    let split = Split::of(&Program::fixture("failing.c").build());
    let stripped = || Image::distroless().file("/app/failing", &split.stripped);
    let users = ["--symbols", split.debug_file.to_str().unwrap()];
    for (image, options) in
        [(stripped().file(split.installed_path(), &split.debug_file), &[][..]), (stripped(), &users)]
    {
        let bundle = Bundle::new();
        bundle.run(&image.build(), options, &["/app/failing", "pointer"]).stdout_has("in `total`");
        bundle.ask(&["p price"]).stdout_has("= 25");
    }
}

#[test]
fn no_file_is_replaced_not_even_one_that_appears_meanwhile() {
    needs!(docker());
    let (target, bundle) = (start_failing("pointer", &[]), Bundle::new());
    let mut watch = bundle.watch(&target, &[]);
    fs::write(&bundle.path, "precious").unwrap();
    bundle.catch(&[target.name(), "--now"]).run().refuses("exists already", "a new name");
    let_fail(&target);
    watch.finish().refuses("exists already", "the whole bundle is at").stdout_has("crash: SIGSEGV");
    assert_eq!(fs::read_to_string(&bundle.path).unwrap(), "precious");
}

#[test]
fn bad_usage_is_refused_before_anything_starts() {
    for arguments in [
        &["api"][..],
        &["api", "-o", "x", "--read-only"],
        &["api", "extra", "-o", "x"],
        &["-o", "x", "--now", "--run", "image"],
    ] {
        gdbside(&["catch"]).args(arguments).run().exits_with(2);
    }
    gdbside(&["catch", "api", "-o", "/absent/bundle"]).run().refuses("cannot write /absent/bundle", "a folder");
}
