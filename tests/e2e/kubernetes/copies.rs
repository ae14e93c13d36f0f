//! `run pod/NAME`

use gdbside_tests::cluster::{Namespace, pod_of, with_tar};
use gdbside_tests::fixtures::assorted;
use gdbside_tests::{Image, Program, needs, wait_until};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{restricted, ticker_pod};

#[test]
fn a_crash_loop_points_to_a_copy_which_has_no_probes() {
    needs!(cluster());
    let namespace = Namespace::enforcing("restricted");
    let image = Image::distroless().app(Program::fixture("server.c").build()).change("USER 1000:1000");
    let mut pod = restricted(pod_of(&image.change(r#"CMD ["/app/server", "0"]"#).build()));
    pod["containers"][0]["env"] = json!([{"name": "CRASH", "value": "1"}]);
    for probe in ["livenessProbe", "readinessProbe", "startupProbe"] {
        pod["containers"][0][probe] = json!({"httpGet": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 1});
    }
    namespace.add_pod("api", pod);
    wait_until("a crash", || {
        let status = &namespace.get("pod/api")["status"]["containerStatuses"][0];
        status["restartCount"].as_u64() > Some(0) && status["state"]["running"].is_null()
    });
    namespace.gdbside(&["attach", "pod/api", "--batch"]).run().refuses("`pod/api`", "gdbside run pod/api");

    let mut session = namespace.gdbside(&["run", "pod/api"]).spawn();
    session.expect("SIGSEGV").expect("load_settings ()");
    let copy = namespace.get(&namespace.copies()[0]);
    assert!(!copy["spec"].to_string().contains("Probe") && copy["spec"]["activeDeadlineSeconds"].is_u64(), "{copy}");
    session.send("continue\n").wait().exits_with(128 + 11);

    assert_eq!(namespace.copies(), [""; 0]);
}

#[test]
fn the_copy_runs_the_images_entrypoint_with_the_pods_arguments_and_our_input() {
    needs!(cluster());
    let namespace = Namespace::create();
    let script = "#!/bin/sh\nexec /app/greeter \"$@\"\n";
    let image = with_tar(assorted())
        .text("/bin/start", script)
        .change(r#"ENTRYPOINT ["start", "$(MOOD)"]"#)
        .change(r#"CMD ["image"]"#);
    let mut pod = pod_of(&image.build());
    (pod["containers"][0]["args"], pod["containers"][0]["stdin"]) = (json!(["$(MOOD)"]), true.into());
    namespace.start_pod("api", pod);

    let mut session = namespace.gdbside(&["run", "--batch", "--ex", "continue", "-e", "MOOD=fine", "pod/api"]).spawn();
    let outcome = session.send("Ada\n").finish();

    outcome.succeeds().stdout_has_in_order(&[
        "pid 1, user 0, in /, mood fine",
        "hello, $(MOOD)\n",
        "hello, fine\n",
        "hello, Ada",
    ]);
    outcome.stderr_has("goodbye").never_says("hello, image");
    namespace.gdbside(&["run", "-p", "80:80", "pod/api"]).run().refuses("`--publish` does not apply", "");
}

#[test]
fn nothing_takes_the_copy_for_its_own_and_it_goes_with_a_killed_client() {
    needs!(cluster());
    let (namespace, data, mut pod) = (Namespace::create(), tempfile::tempdir().unwrap(), ticker_pod());
    let volume = json!({"storageClassName": "", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Mi"}, "hostPath": {"path": data.path()}});
    namespace.apply(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": namespace.name(), "ownerReferences": [{"apiVersion": "v1", "kind": "Namespace", "name": namespace.name(), "uid": namespace.get(&format!("namespace/{}", namespace.name()))["metadata"]["uid"]}]}, "spec": volume}));
    let claim = json!({"storageClassName": "", "volumeName": namespace.name(), "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    namespace.apply(
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim}),
    );
    pod["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    pod["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    pod["containers"][0]["command"] = json!(["/app/ticker"]);
    namespace.add_workload("DaemonSet", "api", 1, pod);
    let service = json!({"selector": {"app": "api"}, "ports": [{"port": 80}]});
    namespace.apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "api"}, "spec": service}));
    let originals = namespace.wait_for_pods("app=api", 1);
    let ready_endpoints = || {
        let slices = namespace.get("endpointslices");
        let endpoints = slices["items"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|slice| slice["endpoints"].as_array().into_iter().flatten());
        endpoints
            .filter(|one| one["conditions"]["ready"] == true)
            .map(|one| one["targetRef"]["name"].clone())
            .collect::<Vec<_>>()
    };
    let debug_copy = |options: &[&str], wrote: bool, check: &dyn Fn(&Value)| {
        let mut session = namespace.gdbside(&[&["run"], options, &["ds/api"]].concat()).able_to_call().spawn();
        session
            .expect("main (")
            .send("p (int) creat(\"/data/new\", 0600) > 0\n")
            .expect(&format!("$1 = {}", u8::from(wrote)));
        check(&namespace.get(&namespace.copies()[0])["metadata"]);
        wait_until("the original alone to serve", || ready_endpoints() == originals);
        session.signal(Signal::SIGKILL);
        wait_until("the copy to go", || namespace.copies().is_empty());
        assert_eq!(data.path().join("new").exists(), wrote);
    };

    debug_copy(&[], false, &|copy| {
        assert!(copy["labels"]["app"].is_null() && copy["ownerReferences"].is_null(), "{copy}")
    });

    let policy = json!({"podSelector": {"matchLabels": {"app": "api"}}, "policyTypes": ["Ingress", "Egress"]});
    namespace.apply(json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "closed"}, "spec": policy}));
    debug_copy(&["--share-volumes"], true, &|copy| {
        assert_eq!([&copy["labels"]["app"], &copy["ownerReferences"][0]["kind"]], ["api", "Pod"], "{copy}");
    });
    assert_eq!(namespace.wait_for_pods("app=api", 1), originals);

    namespace.kubectl(&["patch", "service/api", "-p", r#"{"spec": {"publishNotReadyAddresses": true}}"#]);
    namespace.gdbside(&["run", "ds/api"]).run().refuses("Service `api` would publish a copy", "gdbside attach");
}
