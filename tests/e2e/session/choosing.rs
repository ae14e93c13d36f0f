//! Which of a container's processes is debugged.

use gdbside_tests::fixtures::assorted;
use gdbside_tests::{Container, needs};

use super::{PROMPT, attach, running_ticker};

const TWO_PROGRAMS: &str = "/app/ticker & /app/quirky signalfd | while read line; do echo quirky; done; wait";

fn running_script(options: &[&str], script: &str) -> Container {
    Container::start(&assorted().build(), options, &["sh", "-c", script]).ready("tick 1\n")
}

#[test]
fn under_an_init_and_a_shell_the_real_program_is_taken() {
    needs!(docker());
    let target = running_script(&["--init"], "sleep 600 & tail -f /dev/null & /app/ticker; true");
    attach(&target, &["-b", "tick"]).batch(&["p per_thread"]).run().succeeds().stdout_has("$1 = 100");
    target.assert_runs_on();
}

#[test]
fn several_candidates_are_listed_and_process_chooses_by_name_or_pid() {
    needs!(docker());
    let target = running_script(&[], TWO_PROGRAMS).ready("quirky");

    let refusal = attach(&target, &[]).batch(&[]).run();
    refusal.refuses("/app/ticker", "--process").refuses("/app/quirky signalfd", "--process");
    attach(&target, &["--process", "absent"]).batch(&[]).run().refuses("absent", "--process");

    let row = refusal.stderr.lines().find(|line| line.ends_with("/app/ticker")).unwrap();
    for (process, file) in [("quirky", "quirky.c"), (row.split_whitespace().next().unwrap(), "ticker.c")] {
        attach(&target, &["--process", process, "-b", "tick"]).batch(&[]).run().succeeds().stdout_has(file);
    }
    target.assert_runs_on();
}

#[test]
fn on_a_terminal_the_user_is_asked_which() {
    needs!(docker());
    let target = running_script(&[], TWO_PROGRAMS).ready("quirky");
    let mut terminal = attach(&target, &["-b", "tick"]).terminal(24, 100);
    terminal.expect("/app/ticker").expect("/app/quirky").type_line("2");
    terminal.expect("quirky.c").expect(PROMPT).type_line("quit").exits_with(0);
    target.assert_runs_on();
}

#[test]
fn in_a_shared_pid_namespace_only_the_containers_own_processes_count() {
    needs!(docker());
    let neighbour = running_ticker();
    let namespace = format!("--pid=container:{}", neighbour.name());
    let target = running_script(&[&namespace], "exec /app/quirky signalfd");

    attach(&target, &["-b", "tick"]).batch(&[]).run().succeeds().stdout_has("quirky.c");
    attach(&target, &["--process", "1"]).batch(&[]).run().refuses("no process `1`", "--process");
    neighbour.assert_runs_on();
}
