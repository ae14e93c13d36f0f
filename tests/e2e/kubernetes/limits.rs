//! No default session gets a pod restarted, or killed for memory.

use gdbside_tests::cluster::{Namespace, pod_of, with_tar};
use gdbside_tests::{Image, Program, needs};
use serde_json::{Value, json};

/// `tests/fixtures/server.c`, holding this many MiB.
fn server(mebibytes: u32) -> Value {
    let mut pod = pod_of(&with_tar(Image::with_shell()).app(Program::fixture("server.c").build()).build());
    pod["containers"][0]["command"] = json!(["/app/server", mebibytes.to_string()]);
    pod
}

#[test]
fn the_program_is_resumed_before_its_liveness_probe_gives_up() {
    needs!(cluster());
    let (namespace, mut pod) = (Namespace::create(), server(0));
    let probe =
        |period, failures| json!({"httpGet": {"port": 8080}, "periodSeconds": period, "failureThreshold": failures});
    (pod["containers"][0]["livenessProbe"], pod["containers"][0]["readinessProbe"]) = (probe(2, 7), probe(3, 2));
    namespace.start_pod("api", pod);

    let mut session = namespace.gdbside(&["attach", "pod/api"]).spawn();
    session.expect_stderr("liveness probe may restart it after 13 s").expect_stderr("leaves its Services after 4 s");
    session.expect_stderr("resumed after 10 s").expect_stderr("the program runs on");

    namespace.assert_runs_on("api", "app");
    session.finish();
}

#[test]
fn near_its_memory_limit_a_pod_is_refused_a_debugger_and_offered_stacks_and_a_copy() {
    needs!(cluster());
    let (namespace, mut pod) = (Namespace::create(), server(200));
    pod["containers"][0]["resources"] = json!({"limits": {"memory": "256Mi"}});
    namespace.start_pod("api", pod);
    namespace.assert_runs_on("api", "app");

    namespace.gdbside(&["attach", "pod/api", "--batch"]).run().refuses("memory limit of 256 MiB", "`gdbside stacks`");
    namespace.gdbside(&["stacks", "pod/api"]).run().succeeds().stdout_has("main");
    let copy = namespace
        .gdbside(&["run", "-b", "serve", "--batch", "--ex", "python x = b'x' * (200 << 20)", "--ex", "p 1", "pod/api"])
        .run();
    copy.succeeds().stdout_has("Breakpoint 1, serve (").stdout_has("$1 = 1");

    namespace.assert_runs_on("api", "app");
}

#[test]
fn a_debugger_that_outgrows_the_limit_is_ended_and_the_program_is_not() {
    needs!(cluster());
    let (namespace, mut pod) = (Namespace::create(), server(300));
    pod["containers"][0]["resources"] = json!({"limits": {"memory": "512Mi"}});
    namespace.start_pod("api", pod);
    namespace.assert_runs_on("api", "app");

    let grow = "python import time; x = [(b'x' * (1 << 20), time.sleep(0.02)) for _ in range(600)]";
    let outcome = namespace.gdbside(&["attach", "pod/api", "-b", "serve"]).batch(&[grow]).run();

    outcome.refuses("ended early, to keep the target alive", "gdbside run");
    namespace.assert_runs_on("api", "app");
}
