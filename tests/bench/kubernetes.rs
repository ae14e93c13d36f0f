//! Pods, beside `kubectl debug` with an image that has gdb.

use std::cell::Cell;
use std::time::{Duration, Instant};

use gdbside_tests::cluster::{Namespace, load, pod_of, with_tar};
use gdbside_tests::fixtures::{debian_with_gdb, ticker, with_ticker};
use gdbside_tests::{Image, Outcome, backtraces, needs};
use serde_json::Value;

use crate::Case;
use crate::measure::medians;
use crate::recipe::ALL_THREADS;
use crate::table::{Goal, Table};

pub const CASES: &[Case] = &[("kubernetes/attach", attach), ("kubernetes/stacks", stacks)];

pub const PEER: &str = "`kubectl debug`";

pub fn ticker_pod() -> Value {
    pod_of(&with_ticker(with_tar(Image::with_shell()), &ticker()).build())
}

fn checked(outcome: &Outcome) -> Duration {
    let traces = backtraces(&outcome.succeeds().stdout);
    let count = |function| traces.iter().filter(|trace| trace.iter().any(|frame| frame == function)).count();
    outcome.check((count("worker"), count("main")) == (2, 1), "the ticker's three threads").elapsed
}

/// gdb waits for its commands on stdin, since `kubectl debug` misses whatever is printed before it has attached.
pub fn kubectl_debug(namespace: &Namespace, pod: &str, image: &str) -> Duration {
    let mut command =
        namespace.command(&["debug", pod, "-q", "-i", "--profile=general", "--target=app", "--image", image]);
    command.args(["--", "gdb", "-q", "-iex", "set sysroot /proc/1/root", "-p", "1"]);
    let mut session = gdbside_tests::Running::spawn(&mut command);
    checked(&session.send(format!("{}\ndetach\nquit\n", ALL_THREADS[0])).wait())
}

fn attach(table: &mut Table) {
    needs!(cluster(), program("mmdebstrap"));
    let (namespace, image) = (Namespace::create(), load(&debian_with_gdb().build()));
    let number = Cell::new(0);
    let pod = || format!("api-{}", number.get());
    let ours = || checked(&namespace.gdbside(&["attach", &format!("pod/{}", pod())]).batch(ALL_THREADS).run());
    let mut first = || {
        number.set(number.get() + 1);
        namespace.start_pod(&pod(), ticker_pod());
        ours()
    };
    let [first, later, theirs] =
        medians(7, [&mut first, &mut || ours(), &mut || kubectl_debug(&namespace, &pod(), &image)]);
    table.compare("`attach`, first to a pod, upload included", first, (PEER, theirs), Goal::AtMostTimes(2.0));
    table.compare("`attach`, again to a pod", later, (PEER, theirs), Goal::TimesBetter(2.0));
}

fn stacks(table: &mut Table) {
    const PODS: usize = 30;
    needs!(cluster(), program("mmdebstrap"));
    let (namespace, image) = (Namespace::create(), load(&debian_with_gdb().build()));
    namespace.add_workload("Deployment", "api", PODS, ticker_pod());
    let pods = namespace.wait_for_pods("app=api", PODS);
    let mut ours = || {
        let outcome = namespace.gdbside(&["stacks", "--json", "deploy/api"]).run();
        assert_eq!(outcome.succeeds().json()["processes"].as_array().unwrap().len(), PODS, "{}", outcome.stderr);
        outcome.elapsed
    };
    let first = ours();
    let [later] = medians(3, [&mut ours]);
    let start = Instant::now();
    pods.iter().for_each(|pod| _ = kubectl_debug(&namespace, pod, &image));
    let theirs = ("a loop of `kubectl debug`", start.elapsed());
    table.compare("`stacks`, 30 pods, first time", first, theirs, Goal::TimesBetter(4.0));
    table.compare("`stacks`, 30 pods, again", later, theirs, Goal::TimesBetter(4.0));
}
