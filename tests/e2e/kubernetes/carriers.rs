//! Which image carries the agent, with which powers, and for how long.

use gdbside_tests::cluster::{Namespace, load, pod_of, stock_image, with_tar};
use gdbside_tests::fixtures::{debian_with_gdb, ticker, with_ticker};
use gdbside_tests::{Image, needs, wait_until};
use serde_json::{Value, json};

use super::{assert_right_symbols, restricted, ticker_pod};

fn carriers(namespace: &Namespace, pod: &str) -> Vec<Value> {
    namespace.get(&format!("pod/{pod}"))["spec"]["ephemeralContainers"].as_array().cloned().unwrap_or_default()
}

#[test]
fn a_shell_or_tar_is_enough_and_either_ends_when_idle() {
    needs!(cluster());
    let namespace = Namespace::create();
    let with_shell =
        ["mkdir", "dd", "chmod", "rm"].into_iter().fold(Image::with_shell(), |recipe, tool| recipe.host_program(tool));
    let images = [("shell", with_shell), ("tar", Image::distroless().host_program("tar"))];
    let images = images.map(|(name, recipe)| (name, with_ticker(recipe, &ticker()).build()));
    for (name, image) in &images {
        namespace.start_pod(name, pod_of(image));
        let stacks = namespace.gdbside(&["stacks", &format!("pod/{name}"), "--carrier-idle", "8s"]).run();
        stacks.succeeds().stdout_has("worker");
    }
    for (name, image) in &images {
        assert_eq!(
            carriers(&namespace, name).iter().map(|carrier| &carrier["image"]).collect::<Vec<_>>(),
            [image.name()]
        );
        let state =
            || namespace.get(&format!("pod/{name}"))["status"]["ephemeralContainerStatuses"][0]["state"].clone();
        wait_until("the idle container to end", || state()["terminated"].is_object());
        namespace.assert_runs_on(name, "app");
    }
    namespace.gdbside(&["stacks", "pod/tar"]).run().succeeds().stdout_has("worker");
    assert_eq!(carriers(&namespace, "tar").len(), 2);
}

#[test]
fn an_image_that_cannot_take_the_agent_is_given_up_once() {
    needs!(cluster());
    let namespace = Namespace::create();
    let image = with_ticker(with_tar(Image::with_shell()), &ticker()).text("/tmp/.gdbside", "in the way");
    namespace.start_pod("api", pod_of(&image.build()));
    for _ in 0..2 {
        namespace.gdbside(&["stacks", "pod/api"]).run().succeeds().stdout_has("worker");
        assert_eq!(carriers(&namespace, "api").len(), 2);
    }
}

#[test]
fn under_baseline_it_does_without_ptrace() {
    needs!(cluster());
    let namespace = Namespace::enforcing("baseline");
    let mut other_user = ticker_pod();
    other_user["securityContext"] = json!({"runAsUser": 1000, "runAsGroup": 2000});
    for (name, pod) in [("root", ticker_pod()), ("other-user", other_user)] {
        namespace.start_pod(name, pod);
        assert_right_symbols(namespace.gdbside(&["attach", &format!("pod/{name}")]));
        namespace.gdbside(&["stacks", &format!("pod/{name}")]).run().succeeds().stdout_has("worker");
        namespace.assert_runs_on(name, "app");
    }
    namespace
        .gdbside(&["attach", "pod/root", "--privileged"])
        .run()
        .refuses("violates PodSecurity", "leave `--privileged` out");
}

#[test]
fn under_restricted_a_distroless_pod_is_debugged_as_the_user_that_only_its_image_names() {
    needs!(cluster());
    let namespace = Namespace::enforcing("restricted");
    namespace.start_pod(
        "api",
        restricted(pod_of(
            &with_ticker(Image::distroless(), &ticker())
                .text("/etc/passwd", "app:x:1234:4321::/:/none\n")
                .change("USER 1234")
                .build(),
        )),
    );

    assert_right_symbols(namespace.gdbside(&["attach", "pod/api"]));
    namespace.gdbside(&["stacks", "pod/api"]).run().succeeds().stdout_has("worker");

    let carrier = carriers(&namespace, "api").into_iter().find(|one| one["env"].is_array()).unwrap();
    let context = &carrier["securityContext"];
    assert_eq!(
        [&carrier["image"], &context["runAsUser"], &context["runAsGroup"]],
        [&json!(stock_image()), &json!(1234), &json!(4321)]
    );
    namespace.assert_runs_on("api", "app");
}

#[test]
fn a_pod_that_runs_as_non_root_gets_no_capability_that_would_not_reach_it() {
    needs!(cluster());
    let (namespace, mut pod) = (Namespace::create(), ticker_pod());
    pod["securityContext"] = json!({"runAsUser": 1000, "runAsNonRoot": true});
    namespace.start_pod("api", pod);

    assert_right_symbols(namespace.gdbside(&["attach", "pod/api"]));

    let context = &carriers(&namespace, "api")[0]["securityContext"];
    assert!(context["runAsUser"] == 0 || context["capabilities"]["add"].is_null(), "{context}");
}

#[test]
fn containers_that_share_their_processes_are_told_apart() {
    needs!(cluster());
    let (namespace, mut pod) = (Namespace::create(), ticker_pod());
    let second =
        json!({"name": "second", "image": pod["containers"][0]["image"], "command": ["/app/ticker", "0", "5"]});
    pod["containers"].as_array_mut().unwrap().push(second);
    pod["shareProcessNamespace"] = true.into();
    namespace.start_pod("api", pod);

    namespace.gdbside(&["attach", "pod/api"]).run().refuses("pod/api:app\n    pod/api:second", "name one");
    namespace.gdbside(&["attach", "pod/api:third"]).run().refuses("no container `third`", "app, second");
    let attach = namespace.gdbside(&["attach", "pod/api:second", "-b", "tick"]);
    attach.batch(&["up", "p argc", "p per_thread"]).run().succeeds().stdout_has("$1 = 3\n$2 = 100");
    let stacks = namespace.gdbside(&["stacks", "pod/api", "--json"]).run().succeeds().json();
    let found: Vec<_> =
        stacks["processes"].as_array().unwrap().iter().map(|one| [&one["target"], &one["command"]]).collect();
    assert_eq!(found, [["pod/api:app", "/app/ticker"], ["pod/api:second", "/app/ticker 0 5"]]);
}

#[test]
fn a_pushed_toolkit_image_is_the_carrier() {
    needs!(cluster(), program("mmdebstrap"));
    let (namespace, toolkit) = (Namespace::create(), load(&with_tar(debian_with_gdb()).build()));
    namespace.start_pod("api", ticker_pod());

    assert_right_symbols(namespace.gdbside(&["attach", "pod/api", "--toolkit", &toolkit]));

    assert_eq!(carriers(&namespace, "api")[0]["image"], toolkit);
}
