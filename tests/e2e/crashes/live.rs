//! `--hang` and `--now`, which leave the target running, and captures that go wrong.

use std::path::Path;
use std::process::Command;

use gdbside_tests::fixtures::{start_ticker, ticker_image};
use gdbside_tests::{Container, Program, Relay, Running, needs, run};

use super::{Bundle, let_fail, recipe, start_failing};

fn start_hoarder() -> Container {
    Container::start(&recipe().build(), &[], &["/app/hoarder", "64", "reserve"]).ready("turn 100\n")
}

#[test]
fn a_deadlock_is_a_hang_and_is_explained() {
    needs!(docker());
    let (target, bundle) = (start_failing("deadlock", &[]), Bundle::new());
    let_fail(&target);
    gdbside_tests::wait_until("its last thread", || gdbside_tests::process::status(target.pid()).threads == 5);
    let outcome = bundle.catch(&[target.name(), "--hang", "300ms"]).run();
    outcome.exits_with(124).stdout_has_in_order(&["hang: no progress for 300ms", "deadlock:"]);
    target.assert_released();
    bundle.ask(&["thread apply all bt"]).stdout_has("take_backwards").stdout_has("second=0x");
}

#[test]
fn spinning_is_a_hang_but_silent_work_and_logging_are_not() {
    needs!(docker());
    Bundle::new()
        .run(&recipe().build(), &["--hang", "500ms"], &["/app/failing", "spin"])
        .exits_with(124)
        .stdout_has("spin");

    let (ticker, [logging, computing]) = (start_ticker(&ticker_image(), &[]), [Bundle::new(), Bundle::new()]);
    let mut watch = logging.watch(&ticker, &["--hang", "2s", "--timeout", "8s"]);
    computing.run(&recipe().build(), &["--hang", "1500ms"], &["/app/failing", "compute"]).exits_with(9);
    watch.finish().exits_with(124).stderr_has("timed out after 8s");
    [logging, computing].iter().for_each(Bundle::assert_absent);
    ticker.assert_runs_on();
}

#[test]
fn an_idle_server_is_no_hang_but_one_that_is_stuck_is() {
    let program = Program::fixture("listener.c").build();
    let watch = |arguments: &str, timeout| {
        let (mut server, bundle) = (Running::spawn(Command::new(&program).args(arguments.split(' '))), Bundle::new());
        server.expect("ready");
        let outcome = bundle.catch(&[&format!("pid/{}", server.pid()), "--hang", "1s", "--timeout", timeout]).run();
        outcome.exits_with(124);
        outcome
    };
    std::thread::scope(|scope| {
        for idle in ["tcp accept idle", "unix poll idle", "tcp select idle", "tcp epoll idle"] {
            scope.spawn(move || _ = watch(idle, "4s").stderr_has("timed out").never_says("Capturing"));
        }
        for stuck in ["tcp epoll deadlocked", "tcp epoll aside", "tcp poll ignoring", "unix poll ignoring"] {
            scope.spawn(move || _ = watch(stuck, "10m").stdout_has("hang: no progress"));
        }
    });
}

#[test]
fn a_capture_that_would_pause_too_long_is_cut_short_and_says_so() {
    needs!(docker());
    let (target, now, crash) = (start_hoarder(), Bundle::new(), Bundle::new());
    let outcome = now.catch(&[target.name(), "--now", "--max-pause", "1ms"]).run();
    outcome.succeeds().stdout_has_in_order(&["partial: the capture of `hoarder`", "MiB of its memory from an earlier"]);
    target.assert_runs_on();
    now.ask(&["bt", "p data[(64 << 17) - 1] < 65536"]).stderr_has("cut short").stdout_has_in_order(&["main (", "= 1"]);

    let mut watch = crash.watch(&target, &["--max-pause", "1ms"]);
    let_fail(&target);
    watch.finish().exits_with(139).stdout_has_in_order(&["crash: SIGSEGV", "partial:", "MiB of its memory left out"]);
    crash.ask(&["bt", "p turn >= 100"]).stderr_has("cut short").stdout_has_in_order(&["fault (", "main (", "= 1"]);
    crash.open().batch(&["p data[63 << 17]"]).run().stderr_has("Cannot access memory");
}

#[test]
fn memory_that_changes_as_it_is_sent_is_of_one_moment_and_an_untouched_terabyte_is_free() {
    needs!(docker());
    let (target, bundle) = (start_hoarder(), Bundle::new());
    bundle.catch(&[target.name(), "--now"]).run().succeeds().stdout_has("main");
    target.assert_runs_on();

    assert!(std::fs::metadata(&bundle.path).unwrap().len() < 64 << 20);
    let newest = "p data[(turn - 1) % 1000 * stride] == turn - 1";
    let next = "p data[(turn + 1) % 1000 * stride] != turn + 1";
    let answers = bundle.ask(&[newest, next, "p/d reserved[1L << 39]", "p/d reserved[1L << 38]"]);
    answers.stdout_has_in_order(&["$1 = 1", "$2 = 1", "$3 = 77", "$4 = 0"]);
}

#[test]
fn each_program_of_a_target_gets_a_core() {
    needs!(docker());
    let script = "/app/failing pointer later & /app/hoarder 1 reserve; wait";
    let target = Container::start(&recipe().build(), &[], &["sh", "-c", script]).ready("ready").ready("turn 0");
    let bundle = Bundle::new();
    bundle.catch(&[target.name(), "--now"]).run().succeeds();
    bundle.ask(&[]).stderr_has("`--process` chooses");
    bundle.open().args(["--process", "hoarder"]).batch(&["p/d reserved[1L << 39]"]).run().stdout_has("= 77");
    bundle.open().args(["--process", "failing"]).batch(&["p greeting"]).run().stdout_has("on the heap");
    bundle.open().args(["--process", "sh", "--batch"]).run().refuses("no process `sh`", "--process");
}

struct SmallDisk(tempfile::TempDir);

impl SmallDisk {
    fn mount() -> Self {
        let folder = tempfile::tempdir().unwrap();
        run(Command::new("mount").args(["-t", "tmpfs", "-o", "size=4m", "small"]).arg(folder.path())).succeeds();
        Self(folder)
    }

    fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.path()).status();
    }
}

#[test]
fn a_full_disk_leaves_no_bundle_and_a_target_that_goes_its_way() {
    needs!(docker(), root());
    let (disk, target) = (SmallDisk::mount(), start_hoarder());
    let bundle = Bundle::inside(disk.path());
    bundle.catch(&[target.name(), "--now"]).run().refuses("No space left", "a disk with room");
    target.assert_runs_on();

    let fitting = Bundle::new();
    fitting.catch(&[target.name(), "--now"]).run().succeeds();
    fitting.open().env("TMPDIR", disk.path()).batch(&[]).run().refuses("too large", "TMPDIR");

    let mut watch = bundle.watch(&target, &[]);
    let_fail(&target);
    watch.finish().refuses("No space left", "a disk with room");
    assert_eq!(gdbside_tests::docker(&["wait", target.name()]), "139");
    bundle.assert_absent();
}

#[test]
fn a_link_that_is_cut_during_a_capture_leaves_no_bundle_and_lets_the_program_die() {
    needs!(docker());
    let (target, bundle, relay) = (start_hoarder(), Bundle::new(), Relay::start());
    let mut watch = bundle.catch(&[target.name()]).engine(&relay.engine()).spawn();
    watch.expect_stderr("watching");
    // With the link held up, the capture cannot be over before the cut.
    relay.go_silent();
    let_fail(&target);
    let pid = target.pid();
    gdbside_tests::wait_until("the fault", || gdbside_tests::process::is_stopped(pid) || !target.is_running());
    relay.cut();
    relay.mend();
    watch.finish().exits_with(125).stderr_has("error:");
    assert_eq!(gdbside_tests::docker(&["wait", target.name()]), "139");
    bundle.assert_absent();
}
