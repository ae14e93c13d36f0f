//! Each kind of failure is caught where the kernel would write no core, and opens after its image is gone.

use gdbside_tests::{Engine, Image, ImageRecipe, Outcome, Program, backtraces, docker, needs, unique_name};

use super::{Bundle, let_fail, recipe, start_failing};

/// Catches a command in an image of its own, which is then deleted.
fn caught(recipe: ImageRecipe, command: &[&str]) -> (Bundle, Outcome) {
    let (image, bundle) = (recipe.change(format!("LABEL own={}", unique_name())).build(), Bundle::new());
    let outcome = bundle.run(&image, &[], command);
    docker(&["rmi", image.name()]);
    (bundle, outcome)
}

#[test]
fn a_bad_pointer_is_reported_with_source_and_opens_with_every_kind_of_variable() {
    needs!(docker());
    let (bundle, outcome) = caught(recipe(), &["/app/failing", "pointer"]);
    outcome.exits_with(139).stdout_has("ready").stdout_has_in_order(&[
        "crash: SIGSEGV in `failing` (pid 1): a null pointer was used",
        "|     return price * *order->quantity;",
        "called from `pointer`",
        "3 threads of `failing`",
    ]);

    let answers = bundle.ask(&["bt", "p *order", "p price", "p greeting", "p per_thread", "thread 2", "p per_thread"]);
    answers.stdout_has_in_order(&["SIGSEGV", "{id = 7, quantity = 0x0}", "= 25", "on the heap", "= 42", "= 1\n"]);
    assert_eq!(backtraces(&answers.stdout)[1], ["total", "pointer", "main"]);
}

#[test]
fn abort_in_pid_1_is_reported_as_such_and_the_program_dies_as_it_would_have() {
    needs!(docker());
    let (bundle, outcome) = caught(recipe(), &["/app/failing", "abort"]);
    let unwatched = gdbside_tests::run(&mut Engine::default().command(&[
        "run",
        "--rm",
        recipe().build().name(),
        "/app/failing",
        "abort",
    ]));
    outcome.exits_with(unwatched.status.code().unwrap()).stdout_has("SIGABRT in `failing` (pid 1): `abort` was called");
    // The session starts in the program's own frame.
    bundle.ask(&["p attempts"]).stdout_has_in_order(&["signal SIGABRT", "in give_up ()", "$1 = 3"]);
}

#[test]
fn a_rust_program_opens_in_its_own_frame() {
    needs!(docker(), program("rustc"));
    let folder = tempfile::tempdir().unwrap();
    let source = gdbside_tests::repository().join("tests/fixtures/giving-up.rs");
    gdbside_tests::run(std::process::Command::new("rustc").arg("-g").arg(source).current_dir(&folder)).succeeds();
    let (bundle, _) = caught(Image::distroless().app(folder.path().join("giving-up")), &["/app/giving-up"]);
    bundle.ask(&["p attempts"]).stdout_has("$1 = 3").never_says("No symbol").never_says("language");
}

#[test]
fn a_failed_assertion_gives_its_message() {
    needs!(docker());
    let outcome = Bundle::new().run(&recipe().build(), &[], &["sh", "-c", "/app/failing assertion; exit $?"]);
    outcome.exits_with(134).stdout_has_in_order(&["SIGABRT", "an assertion failed", "`stock >= 0' failed"]);
}

#[test]
fn a_stack_overflow_is_named_and_keeps_both_ends_of_the_stack() {
    needs!(docker());
    let (bundle, outcome) = caught(recipe(), &["/app/failing", "overflow"]);
    outcome.exits_with(139).stdout_has_in_order(&["stack overflow", "`descend`", "more times", "main"]);
    bundle.ask(&["bt 2", "bt -3"]).stdout_has_in_order(&["#1 ", "descend (depth=0)", "overflow ()", "main ("]);
}

#[test]
fn an_uncaught_exception_opens_where_it_was_thrown() {
    needs!(docker());
    let (bundle, outcome) = caught(recipe(), &["/app/throwing"]);
    outcome.stderr_has("no room for anvil").stdout_has_in_order(&["SIGABRT", "uncaught C++ exception", "in `reserve"]);
    bundle
        .ask(&["p item._M_dataplus._M_p", "up", "p *shelves._M_impl._M_start@3"])
        .stdout_has("anvil")
        .stdout_has("{3, 5, 8}");
}

#[test]
fn a_childs_crash_is_caught_and_its_parent_ends_in_its_own_way() {
    needs!(docker());
    let (bundle, outcome) = caught(recipe(), &["/app/failing", "child"]);
    outcome
        .exits_with(3)
        .stdout_has("a null pointer was used")
        .stdout_has("the child died of 11")
        .never_says("(pid 1)");
    let answers = bundle.ask(&["bt", "p order->id"]);
    assert_eq!(backtraces(&answers.stdout_has("$1 = 7").stdout)[1], ["total", "pointer", "child", "main"]);
}

#[test]
fn a_fault_in_a_sycl_kernel_opens_at_its_work_item() {
    needs!(docker(), conda("oneapi"));
    let program = Program::fixture("failing-kernel.cpp").with_intel("icpx").flags(&["-fsycl"]);
    let (bundle, outcome) = caught(Image::oneapi().app(program.build()), &["/app/failing-kernel"]);
    outcome.stdout_has_in_order(&["SIGSEGV", "in `store", "|     *place = item;"]);
    let answers = bundle.open().args(["--trust"]).batch(&["p item", "up", "p index"]).run();
    answers.succeeds().stdout_has_in_order(&["$1 = 37", "$2 = sycl::id = 37"]);
}

#[test]
fn a_running_container_is_caught_and_then_restarted_by_its_policy() {
    needs!(docker());
    let options = ["--restart", "on-failure", "--user", "1000", "--cap-drop", "ALL"];
    let (target, bundle) = (start_failing("pointer", &options), Bundle::new());
    let mut watch = bundle.watch(&target, &["--json"]);
    let_fail(&target);

    let report = watch.finish().exits_with(139).json();
    let (crash, process) = (&report["crash"], &report["processes"][0]);
    assert_eq!([&crash["signal"], &crash["address"], &report["reason"]], ["SIGSEGV", "0x0", "crash"]);
    assert_eq!([&process["target"], &process["threads"][0]["frames"][0]["function"]], [target.name(), "total"]);
    assert_eq!(bundle.open().args(["--report", "--json"]).run().json(), report);
    gdbside_tests::wait_until("the restart", || target.logs().matches("ready").count() == 2);
    target.assert_released();
}

#[test]
fn musl_and_static_programs_open_too() {
    needs!(docker(), program("musl-gcc"));
    let failing = || Program::fixture("failing.c");
    // musl's own headers lack the kernel's.
    let musl = failing().for_musl().flags(&["-idirafter/usr/include", "-idirafter/usr/include/x86_64-linux-gnu"]);
    for image in [Image::musl().app(musl.build()), Image::scratch().app(failing().flags(&["-static"]).build())] {
        let bundle = Bundle::new();
        bundle.run(&image.build(), &[], &["/app/failing", "pointer"]).exits_with(139).stdout_has("in `total`");
        bundle.ask(&["p order->id", "p per_thread"]).stdout_has_in_order(&["= 7", "= 42"]);
    }
}
