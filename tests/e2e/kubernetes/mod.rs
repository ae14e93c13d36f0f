//! Kubernetes, on a real cluster.

mod carriers;
mod copies;
mod editors;
mod limits;
mod refusals;
mod thousand;
mod workloads;

use gdbside_tests::cluster::{pod_of, with_tar};
use gdbside_tests::fixtures::{ticker, with_ticker};
use gdbside_tests::{Gdbside, Image};
use serde_json::{Value, json};

pub fn ticker_pod() -> Value {
    pod_of(&with_ticker(with_tar(Image::with_shell()), &ticker()).build())
}

/// Adds what the `restricted` level asks for.
fn restricted(mut pod: Value) -> Value {
    pod["securityContext"] = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    pod["containers"][0]["securityContext"] =
        json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}});
    pod
}

/// Stops the ticker, and checks what needs the target's own libraries: a name in libc, and thread-local variables.
#[track_caller]
fn assert_right_symbols(attach: Gdbside) {
    let outcome = attach.args(["-b", "tick"]).batch(&["thread apply all bt 1", "thread apply all p per_thread"]).run();
    outcome
        .succeeds()
        .stdout_has("Breakpoint 1, tick (")
        .stdout_has("pause ()")
        .stdout_has(" = 100\n")
        .stdout_has(" = 102\n");
}
