//! `stacks` over many pods.

use gdbside_tests::cluster::Namespace;
use gdbside_tests::needs;
use serde_json::json;

use super::ticker_pod;

#[test]
fn every_kind_of_workload_fans_out_into_one_report() {
    needs!(cluster());
    let namespace = Namespace::create();
    let workloads = [("Deployment", "web", 2), ("StatefulSet", "db", 1), ("Job", "batch", 1)];
    workloads.iter().for_each(|&(kind, name, count)| namespace.add_workload(kind, name, count, ticker_pod()));
    let mut unplaceable = ticker_pod();
    unplaceable["nodeSelector"] = json!({"planet": "mars"});
    namespace.add_pod("waiting", unplaceable);
    let pods: Vec<_> =
        workloads.iter().flat_map(|(_, name, count)| namespace.wait_for_pods(&format!("app={name}"), *count)).collect();
    let expected: Vec<_> = pods.iter().map(|pod| format!("pod/{pod}")).collect();

    let outcome = namespace.gdbside(&["stacks", "--json", "deploy/web", "sts/db", "job/batch"]).run();
    let stacks = outcome.succeeds().stderr_has("Reading 4 targets").json();
    let found: Vec<_> =
        stacks["processes"].as_array().unwrap().iter().map(|process| process["target"].as_str().unwrap()).collect();
    assert_eq!(found, expected);

    let merged = namespace.gdbside(&["stacks", "-l", "app in (web, waiting)"]).run();
    merged.succeeds().stderr_has("passing over: `pod/waiting` is pending").stderr_has("Reading 2 targets");
    assert_eq!(merged.stdout.matches(" worker ").count(), 1, "{merged}");
}
