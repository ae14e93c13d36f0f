//! A crash in a pod.

use gdbside_tests::cluster::{Namespace, pod_of, with_tar};
use gdbside_tests::{needs, wait_until};
use serde_json::json;

use super::{Bundle, recipe};

#[test]
fn a_pods_crash_is_caught_and_the_pod_restarts_with_its_own_status() {
    needs!(cluster());
    let (namespace, bundle) = (Namespace::create(), Bundle::new());
    let mut pod = pod_of(&with_tar(recipe()).build());
    pod["containers"][0]["command"] = json!(["/app/failing", "pointer", "later"]);
    pod["containers"][0]["securityContext"] = json!({"readOnlyRootFilesystem": true});
    namespace.start_pod("shop", pod);
    wait_until("its start", || namespace.kubectl(&["logs", "shop"]).contains("ready"));

    let mut watch = namespace.gdbside(&["catch", "pod/shop", "-o", &bundle.path]).spawn();
    watch.expect_stderr("watching");
    // The shell may die with the program, so its status says nothing.
    gdbside_tests::run(&mut namespace.command(&["exec", "shop", "-c", "app", "--", "sh", "-c", "kill -USR1 1"]));
    watch.finish().exits_with(139).stdout_has_in_order(&["a null pointer was used", "in `total`"]);

    let last_status = || namespace.get("pod/shop")["status"]["containerStatuses"][0]["lastState"].take();
    wait_until("the restart", || last_status()["terminated"]["exitCode"] == 139);
    drop(namespace);
    bundle.ask(&["p *order", "p greeting"]).stdout_has_in_order(&["{id = 7,", "on the heap"]);
}

#[test]
fn a_capture_keeps_within_what_a_liveness_probe_allows() {
    needs!(cluster());
    let (namespace, bundle) = (Namespace::create(), Bundle::new());
    let mut pod = pod_of(&with_tar(recipe()).build());
    pod["containers"][0]["command"] = json!(["/app/hoarder", "1024"]);
    // It allows a pause of half a second, and no machine sends a gibibyte in that. Its first try never comes.
    pod["containers"][0]["livenessProbe"] =
        json!({"tcpSocket": {"port": 8080}, "failureThreshold": 1, "initialDelaySeconds": 3600});
    namespace.start_pod("shop", pod);
    wait_until("its start", || namespace.kubectl(&["logs", "shop"]).contains("turn 0"));

    let mut watch = namespace.gdbside(&["catch", "pod/shop", "-o", &bundle.path]).spawn();
    watch.expect_stderr("watching");
    gdbside_tests::run(&mut namespace.command(&["exec", "shop", "-c", "app", "--", "sh", "-c", "kill -USR1 1"]));
    watch.finish().exits_with(139).stdout_has("partial: the capture of `hoarder`");
    drop(namespace);
    bundle.ask(&["bt"]).stdout_has_in_order(&["fault (", "main ("]);
}
