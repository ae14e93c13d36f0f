//! What the cluster refuses is reported at once, with its reason and the next step.

use gdbside_tests::cluster::{Namespace, pod_of};
use gdbside_tests::fixtures::{ticker, with_ticker};
use gdbside_tests::{Image, needs, repository, wait_until};
use serde_json::{Value, json};

use super::ticker_pod;

#[test]
fn a_missing_or_pending_pod_and_a_failed_pull_are_explained() {
    needs!(cluster());
    let (namespace, mut unplaceable) = (Namespace::create(), ticker_pod());
    unplaceable["nodeSelector"] = json!({"planet": "mars"});
    namespace.add_pod("pending", unplaceable);
    namespace.start_pod("bare", pod_of(&with_ticker(Image::distroless(), &ticker()).build()));
    wait_until("the scheduler's verdict", || namespace.get("pod/pending")["status"]["conditions"].is_array());
    let attach = |arguments: &[&str]| namespace.gdbside(&[&["attach"], arguments].concat()).run();

    attach(&["pod/none"]).refuses(&format!("no pod `none` in namespace `{}`", namespace.name()), "kubectl get pod");
    attach(&["deploy/none"]).refuses("no deployment `none`", "kubectl get deployment");
    attach(&["-l", "app=none"]).refuses("`-l app=none` has no pods", "--show-labels");
    attach(&["pod/bare", "--context", "none"]).refuses("kubectl's configuration", "--context");
    attach(&["pod/pending"]).refuses("is pending: Unschedulable", "kubectl describe pod pending");
    for _ in 0..2 {
        attach(&["pod/bare", "--carrier", "localhost:1/absent:1"])
            .refuses("cannot start from `localhost:1/absent:1`", "--carrier")
            .stderr_has("ImagePull");
    }
    assert_eq!(namespace.get("pod/bare")["spec"]["ephemeralContainers"].as_array().unwrap().len(), 1);
}

#[test]
fn the_shipped_roles_are_enough_and_the_built_in_one_is_not() {
    needs!(cluster());
    let namespace = Namespace::create();
    namespace.add_workload("Deployment", "api", 1, ticker_pod());
    namespace.kubectl(&["apply", "-f", &repository().join("docs/kubernetes/role.yaml").to_string_lossy()]);
    namespace.wait_for_pods("app=api", 1);
    let as_account = |name: &str, roles: &[&str], arguments: &[&str]| {
        let account = format!("--serviceaccount={}:{name}", namespace.name());
        namespace.kubectl(&["create", "serviceaccount", name]);
        for (index, role) in roles.iter().enumerate() {
            namespace.kubectl(&["create", "rolebinding", &format!("{name}-{index}"), role, &account]);
        }
        let mut settings: Value =
            serde_json::from_str(&namespace.kubectl(&["config", "view", "--raw", "-o", "json"])).unwrap();
        settings["users"][0]["user"] = json!({"token": namespace.kubectl(&["create", "token", name])});
        let command = namespace.gdbside(arguments).home_file("kubeconfig", settings.to_string());
        let file = command.home().join("kubeconfig");
        command.env("KUBECONFIG", file).run()
    };
    let [attach, run] = [["stacks", "--full", "deploy/api"], ["run", "--batch", "deploy/api"]];

    as_account("editor", &["--clusterrole=edit"], &attach).refuses("pods/ephemeralcontainers", "kubernetes/role.yaml");
    as_account("attacher", &["--role=gdbside-attach"], &attach).succeeds().stdout_has("worker");
    as_account("no-runner", &["--role=gdbside-attach"], &run).refuses("is forbidden", "kubernetes/role.yaml");
    as_account("runner", &["--role=gdbside-attach", "--role=gdbside-run"], &run).succeeds().stdout_has("main (");
}
