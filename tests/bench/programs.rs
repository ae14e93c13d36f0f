//! Real programs that nothing in gdbside was tuned to, beside the recipe and `eu-stack`.

use std::process::Command;
use std::time::Duration;

use gdbside_tests::{Container, Image, ImageRecipe, Outcome, backtraces, cache, gdbside, needs, repository, run};

use crate::Case;
use crate::measure::medians;
use crate::recipe::{ALL_THREADS, Recipe};
use crate::table::{Goal, Table};

pub const CASES: &[Case] = &[
    ("programs/postgres", postgres),
    ("programs/redis", redis),
    ("programs/pytorch", pytorch),
    ("programs/ceph", ceph),
];

/// Without these the recipe reads its own image's libraries and debug files, and so names other frames or none.
const TARGETS_FILES: &[&str] = &["set sysroot /proc/1/root", "set debug-file-directory /proc/1/root/usr/lib/debug"];

fn debian(packages: &[&str]) -> ImageRecipe {
    Image::debian("bookworm", &[&["libc6-dbg", "elfutils"], packages].concat())
}

/// Every answer must name `frame`. The goals are those that were set on the SYCL program.
fn compare(table: &mut Table, name: &str, target: &Container, frame: &str, runs: usize) {
    let recipe = Recipe::prepare();
    let timed = |outcome: Outcome| -> Duration { outcome.succeeds().stdout_has(frame).elapsed };
    let threads = |outcome: &Outcome| backtraces(&outcome.stdout).len();
    let by_recipe = || recipe.run_with(target, TARGETS_FILES, ALL_THREADS);
    let attached = || gdbside(&["attach", target.name()]).batch(ALL_THREADS).run();
    assert_eq!(threads(&attached()), threads(&by_recipe()), "the threads differ");

    let mut stacks = || timed(gdbside(&["stacks", "--full", target.name()]).run());
    let pid = &target.pid().to_string();
    let mut of_pid = || timed(gdbside(&["stacks", "--full", &format!("pid/{pid}"), "--process", pid]).run());
    // From the host it would read the host's libraries, and give wrong frames.
    let mut eu_stack = || {
        let mut command = Command::new("nsenter");
        command.args(["--mount", "--pid", "--target", pid, "eu-stack", "-s", "-i", "-p", "1"]);
        run(command.env_remove("DEBUGINFOD_URLS")).stdout_has(frame).elapsed
    };
    let [attach, stacks, of_pid, theirs, eu_stack] =
        medians(runs, [&mut || timed(attached()), &mut stacks, &mut of_pid, &mut || timed(by_recipe()), &mut eu_stack]);
    table.compare(&format!("`attach`, backtraces, {name}"), attach, ("recipe", theirs), Goal::TimesBetter(5.0));
    table.compare(&format!("`stacks --full`, {name}"), stacks, ("recipe", theirs), Goal::TimesBetter(6.0));
    let peer = ("`eu-stack -s -i`", eu_stack);
    table.compare(&format!("`stacks --full pid/N`, {name}"), of_pid, peer, Goal::TimesBetter(2.0));
}

fn postgres(table: &mut Table) {
    needs!(docker(), program("mmdebstrap"), root());
    let image = debian(&["postgresql-15"])
        .text("/etc/passwd", "postgres:x:999:999::/tmp:/bin/sh\n")
        .change("ENV PATH=/usr/lib/postgresql/15/bin:/usr/bin:/bin")
        .build();
    let script = "initdb --no-sync /tmp/data && exec postgres -D /tmp/data -k /tmp";
    let target = Container::start(&image, &["--user=999", "--network=none"], &["sh", "-c", script]);
    compare(table, "postgres", &target.ready("ready to accept"), "PostmasterMain", 5);
}

fn redis(table: &mut Table) {
    needs!(docker(), program("mmdebstrap"), root(), conda("redis"));
    let environment = cache::environment("redis");
    let (image, server) = (debian(&[]).mount(&environment).build(), environment.join("bin/redis-server"));
    let target = Container::start(&image, &["--network=none"], &[&server.to_string_lossy(), "--save", ""]);
    compare(table, "redis", &target.ready("Ready to accept"), "ae.c:", 5);
}

fn pytorch(table: &mut Table) {
    needs!(docker(), program("mmdebstrap"), root(), conda("pytorch"));
    let environment = cache::environment("pytorch");
    let script = repository().join("tests/fixtures/stacks/backward.py");
    let image = debian(&[]).mount(&environment).app(script).build();
    let python = environment.join("bin/python");
    let target = Container::start(&image, &["--network=none"], &[&python.to_string_lossy(), "/app/backward.py"]);
    compare(table, "PyTorch", &target.ready("ready"), "torch::", 3);
}

/// Its separate debug file takes 150 MB, compressed.
fn ceph(table: &mut Table) {
    needs!(docker(), program("mmdebstrap"), root());
    let image = debian(&["ceph-mon", "ceph-mon-dbg"]).build();
    let monitor = "ceph-mon --no-config-file --no-mon-config --id a --mon-data /tmp/data --mon-host 127.0.0.1 \
        --public-addr 127.0.0.1 --run-dir /tmp --fsid 00000000-0000-0000-0000-000000000001 --mon-data-avail-crit 0 \
        --auth-cluster-required none --auth-service-required none --auth-client-required none";
    let script = format!("{monitor} --mkfs && exec {monitor} -d");
    let target = Container::start(&image, &["--network=none"], &["sh", "-c", &script]);
    compare(table, "Ceph's monitor (C++)", &target.ready("new leader"), "ceph_mon.cc:", 1);
}
