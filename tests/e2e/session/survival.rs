//! However a session ends, an attached target runs on, unchanged and with no sidecar. The benchmark times this.

use gdbside_tests::{Container, Gdbside, Relay, Running, docker, needs, process, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{PROMPT, TICK_SOURCE, attach, running_quirky};

/// A target that passes `tick` all the time, and `load_plugin`, `loads` and gdb's own breakpoint in the dynamic
/// linker only when it is told to.
struct Job {
    container: Container,
    code: String,
}

impl Job {
    fn start() -> Self {
        let container = running_quirky(&["load", "/app/plugin.so"]);
        Self { code: process::code(container.pid()), container }
    }

    fn attach(&self) -> Gdbside {
        attach(&self.container, &["-b", "tick"])
    }

    /// The target is stopped at a breakpoint, which is still in its code.
    fn stopped(&self) -> Running {
        Self::stopped_by(self.attach())
    }

    fn stopped_by(attach: Gdbside) -> Running {
        let mut session = attach.args(["--ex", "set breakpoint always-inserted on", "--ex", "p 1"]).spawn();
        session.expect(TICK_SOURCE).expect("$1 = 1");
        session
    }

    /// The target runs, with a breakpoint and a hardware watchpoint that it has yet to reach.
    fn running(&self) -> Running {
        let mut session = self.attach().spawn();
        session.expect(TICK_SOURCE).send("delete\nbreak load_plugin\nwatch loads\ncontinue\n");
        session.expect("Hardware watchpoint 3");
        let pid = self.container.pid();
        wait_until("the target to run", || !process::is_stopped(pid) && process::code(pid) != self.code);
        session
    }

    fn kill_gdb(&self) {
        kill(Pid::from_raw(process::tracer(self.container.pid()).expect("a debugger")), Signal::SIGKILL).unwrap();
    }

    #[track_caller]
    fn assert_unharmed(&self) {
        self.container.assert_runs_on();
        assert_eq!(process::code(self.container.pid()), self.code, "a breakpoint was left in the target");
        docker(&["kill", "--signal", "USR1", self.container.name()]);
        self.container.wait_for_log("plugin gave 42");
    }
}

#[test]
fn the_client_is_killed_while_the_target_is_stopped() {
    needs!(docker());
    let job = Job::start();
    let mut session = job.stopped();
    session.signal(Signal::SIGKILL);
    session.wait();
    job.assert_unharmed();
}

#[test]
fn the_client_is_killed_while_the_target_runs() {
    needs!(docker());
    let job = Job::start();
    let mut session = job.running();
    session.signal(Signal::SIGKILL);
    session.wait();
    job.assert_unharmed();
}

#[test]
fn the_client_is_killed_while_gdb_is_busy() {
    needs!(docker());
    let job = Job::start();
    let mut session = job.stopped();
    session.send("python print(6 * 7, flush=True); exec('while True: pass')\n").expect("42").signal(Signal::SIGKILL);
    job.assert_unharmed();
}

#[test]
fn the_client_is_killed_during_a_call_into_the_target() {
    needs!(docker(), conda("gdb"));
    let job = Job::start();
    let mut session = Job::stopped_by(job.attach().able_to_call());
    session.send("call (int) sleep(600)\n");
    let pid = job.container.pid();
    wait_until("the call", || !process::is_stopped(pid));
    session.signal(Signal::SIGKILL);
    job.assert_unharmed();
}

#[test]
fn a_target_that_was_stopped_before_stays_so() {
    needs!(docker());
    let job = Job::start();
    let pid = job.container.pid();
    docker(&["kill", "--signal", "STOP", job.container.name()]);
    wait_until("the stop", || process::is_stopped(pid));

    attach(&job.container, &[]).batch(&["bt"]).run().succeeds().stdout_has("main");

    wait_until("the sidecar to go", || job.container.sidecars().is_empty());
    assert!(process::is_stopped(pid) && process::tracer(pid).is_none());
    docker(&["kill", "--signal", "CONT", job.container.name()]);
    job.assert_unharmed();
}

#[test]
fn the_terminal_hangs_up() {
    needs!(docker());
    let job = Job::start();
    let mut terminal = job.attach().terminal(24, 100);
    terminal.expect("Breakpoint 1, ").expect(PROMPT).hang_up();
    terminal.wait();
    job.assert_unharmed();
}

#[test]
fn the_sidecar_is_stopped() {
    needs!(docker());
    let job = Job::start();
    let mut session = job.running();
    docker(&["stop", &job.container.sidecars()[0]]);
    session.wait().refuses("stopped", "again").never_says("Traceback");
    job.assert_unharmed();
}

#[test]
fn the_link_goes_silent_and_the_terminal_is_given_back() {
    needs!(docker());
    let (job, relay) = (Job::start(), Relay::start());
    let mut terminal = job.attach().engine(&relay.engine()).terminal(24, 100);
    terminal.expect("Breakpoint 1, ").expect(PROMPT);

    relay.go_silent();

    job.assert_unharmed();
    terminal.expect("error:").exits_with(125);
}

#[test]
fn gdb_is_killed_while_the_target_runs() {
    needs!(docker());
    let job = Job::start();
    let mut session = job.running();
    job.kill_gdb();
    session.wait().exits_with(125).stderr_has("gdb");
    job.assert_unharmed();
}

#[test]
fn gdb_is_killed_while_the_target_is_stopped() {
    needs!(docker());
    let job = Job::start();
    let mut session = job.attach().spawn();
    session.expect(TICK_SOURCE).send("p 1\n").expect("$1 = 1");
    job.kill_gdb();
    session.wait().exits_with(125).stderr_has("gdb");
    job.assert_unharmed();
}

#[test]
fn the_session_ends_at_a_breakpoint_inside_a_function_that_the_user_called() {
    needs!(docker(), conda("gdb"));
    let job = Job::start();
    for last in ["backtrace", "detach"] {
        job.attach()
            .able_to_call()
            .batch(&["call tick(-1)", "call tick(-2)", last])
            .run()
            .exits_with(1)
            .stdout_has("round=-2");
        job.container.assert_runs_on();
    }
    job.assert_unharmed();
}
