//! `run`: the program starts held, as its image and the options say, and its container does not outlive the session.

use std::fs;

use gdbside_tests::fixtures::assorted;
use gdbside_tests::{Container, Engine, Gdbside, Image, backtraces, gdbside, keys, needs, process, unique_name};
use nix::sys::signal::Signal;

use super::{PROMPT, TICK_SOURCE};

/// `gdbside run OPTIONS IMAGE COMMAND`, and the container that it will create.
fn run_in(image: &Image, options: &[&str], command: &[&str]) -> (Gdbside, Container) {
    let container = Container::reserve(&Engine::default());
    (gdbside(&["run", "--name", container.name()]).args(options).args([image.name()]).args(command), container)
}

fn run(options: &[&str], command: &[&str]) -> (Gdbside, Container) {
    run_in(&assorted().build(), options, command)
}

fn behind_script(last_line: &str) -> Image {
    let script = format!("#!/bin/sh\nsleep 0.01\nexport MOOD=$(echo prepared | cat)\n{last_line}\n");
    assorted().text("/entrypoint.sh", script).change(r#"ENTRYPOINT ["/entrypoint.sh"]"#).build()
}

const TO_THE_END: &[&str] = &["--batch", "--ex", "continue"];

#[test]
fn it_stops_at_main_as_pid_1_with_the_images_entrypoint_user_and_environment() {
    needs!(docker());
    let changes =
        [r#"ENTRYPOINT ["/app/greeter", "first"]"#, r#"CMD ["second"]"#, "USER 1000", "WORKDIR /tmp", "ENV MOOD=calm"];
    let image = changes.into_iter().fold(assorted(), |recipe, change| recipe.change(change)).build();
    let (mut command, container) = run_in(&image, TO_THE_END, &[]);

    let expected = ["main (argc=3", "pid 1, user 1000, in /tmp, mood calm", "hello, first", "hello, second"];
    command.run().succeeds().stdout_has_in_order(&expected).stderr_has("goodbye");
    assert!(!container.exists());
}

#[test]
fn it_is_held_before_its_constructors() {
    needs!(docker());
    let (mut command, container) = run(&["-b", "before_main", "--batch"], &["/app/greeter"]);
    command.run().succeeds().stdout_has("Breakpoint 1, before_main").never_says("pid 1, user");
    assert!(!container.exists());
}

#[test]
fn a_docker_run_line_works_and_what_follows_the_image_is_the_programs() {
    needs!(docker());
    let folder = tempfile::tempdir().unwrap();
    let (variables, volume) = (folder.path().join("env"), format!("{}:/data:ro", folder.path().display()));
    fs::write(&variables, "\u{feff}# saved on Windows\r\nMOOD=fine\r\n").unwrap();
    let options = ["-it", "--rm", "-u", "7", "-w", "/data", "-v", &volume, "--env-file", variables.to_str().unwrap()];
    let (mut command, _container) =
        run(&[&options, TO_THE_END, &["--entrypoint", "/app/greeter"]].concat(), &["--batch", "-b"]);

    command.run().succeeds().stdout_has_in_order(&["user 7, in /data, mood fine", "hello, --batch", "hello, -b"]);
}

#[test]
fn the_program_gets_no_capability_and_no_variable_of_ours() {
    needs!(docker());
    let plain = Container::start(&assorted().build(), &[], &["/app/ticker"]).ready("tick 1\n");
    let (mut command, container) = run(&["-b", "tick"], &["/app/ticker"]);
    let mut session = command.spawn();
    session.expect(TICK_SOURCE);

    let [ours, usual] = [&container, &plain].map(|container| {
        let (status, variables) =
            (process::status(container.pid()), fs::read(format!("/proc/{}/environ", container.pid())));
        let variables = String::from_utf8(variables.unwrap()).unwrap();
        let mut names: Vec<_> =
            variables.split('\0').filter_map(|pair| Some(pair.split_once('=')?.0.to_owned())).collect();
        names.sort();
        (status.capeff, status.capbnd, status.nonewprivs, status.sigign, status.sigblk, names)
    });
    assert_eq!(ours, usual);
    session.finish().succeeds();
}

#[test]
fn the_programs_status_is_passed_on() {
    needs!(docker());
    run(TO_THE_END, &["/app/ticker", "2", "42"]).0.run().exits_with(42).stdout_has("tick 2");
}

#[test]
fn a_batch_gives_its_input_to_the_program() {
    needs!(docker());
    let (mut command, _container) = run(TO_THE_END, &["/app/greeter"]);
    command.spawn().send("Ada\n").expect("hello, Ada").finish().succeeds().stderr_has("goodbye");
}

#[test]
fn on_a_terminal_the_keys_go_to_the_program_while_it_runs() {
    needs!(docker());
    let (mut command, container) = run(&["-b", "greet"], &["/app/greeter"]);
    let mut terminal = command.terminal(24, 100);
    terminal.expect("mood none").type_line("Ada").expect("Breakpoint 1, greet").expect("\"Ada\"");
    terminal.expect(PROMPT).type_line("continue").expect("hello, Ada");
    terminal.press(keys::CTRL_C).expect(PROMPT).type_line("quit").exits_with(0);
    assert!(!container.exists());
}

#[test]
fn a_crash_of_pid_1_stops_and_continuing_lets_it_die() {
    needs!(docker());
    let (mut command, _container) =
        run(&[TO_THE_END, &["--ex", "bt", "--ex", "continue"]].concat(), &["/app/greeter", "crash"]);
    let outcome = command.run();
    outcome.exits_with(128 + 11).stdout_has("SIGSEGV").stderr_has("SIGSEGV");
    assert_eq!(backtraces(&outcome.stdout), [["greet", "main"]], "{outcome}");
}

#[test]
fn a_batch_whose_breakpoint_never_bound_fails() {
    needs!(docker());
    run(&["-b", "tikc", "--batch"], &["/app/ticker", "1"]).0.run().exits_with(1).stderr_has("tikc");
}

#[test]
fn a_timeout_removes_the_container() {
    needs!(docker());
    let (mut command, container) = run(&[TO_THE_END, &["--timeout", "2s"]].concat(), &["/app/ticker"]);
    command.run().exits_with(124);
    // If the time runs out during the start, the removal comes just after the exit.
    container.assert_removed();
}

#[test]
fn an_entrypoint_script_is_followed_to_what_it_executes() {
    needs!(docker());
    let (mut command, _container) = run_in(&behind_script("exec /app/greeter"), TO_THE_END, &[]);
    command.run().succeeds().stdout_has_in_order(&["main (argc=1", "pid 1, user 0, in /, mood prepared"]);
}

#[test]
fn an_entrypoint_script_is_followed_to_the_child_that_the_command_or_process_names() {
    needs!(docker());
    let image = behind_script("/app/ticker 1\n\"$@\"\nexit $?");
    let stops = |options: &[&str]| run_in(&image, options, &["/app/greeter"]).0.run();
    stops(TO_THE_END).succeeds().stdout_has_in_order(&["greeter.c", "mood prepared"]).never_says("ticker.c");
    stops(&["--process", "ticker", "--batch"]).succeeds().stdout_has("ticker.c").never_says("greeter.c");
}

#[test]
fn an_init_and_a_change_of_user_are_followed() {
    needs!(docker(), program("setpriv"), program("tini"));
    let entrypoint = r#"ENTRYPOINT ["tini", "--", "setpriv", "--reuid=1000", "--regid=1000", "--clear-groups"]"#;
    let image = assorted().host_program("tini").host_program("setpriv").change(entrypoint).build();
    let (mut command, container) = run_in(&image, TO_THE_END, &["/app/greeter"]);
    command.run().succeeds().stdout_has_in_order(&["main (argc=1", "user 1000"]);
    assert!(!container.exists());
}

#[test]
fn an_entrypoint_script_can_ask_at_the_terminal_and_be_interrupted() {
    needs!(docker());
    let image = behind_script("printf 'Name? '; read name; exec /app/greeter \"$name\"");
    let (mut command, _container) = run_in(&image, &["-b", "greet"], &[]);
    let mut terminal = command.terminal(24, 100);
    terminal.expect("Name? ").type_line("Ada").expect("Breakpoint 1, greet").expect("\"Ada\"");
    terminal.expect(PROMPT).type_line("run").expect("Name? ").type_line("Bo").expect("\"Bo\"");
    terminal.expect(PROMPT).type_line("quit").exits_with(0);

    let (mut command, container) = run_in(&behind_script("read line; echo \"got $line\"; read line"), &[], &[]);
    command.terminal(24, 100).type_line("one").expect("got one").press(keys::CTRL_C).exits_with(128 + 2);
    assert!(!container.exists());
}

#[test]
fn a_script_that_fails_before_the_program_shows_its_output_and_status() {
    needs!(docker());
    let (mut command, container) =
        run_in(&behind_script("echo no licence >&2; exit 9"), &["--batch"], &["/app/greeter"]);
    command.run().exits_with(9).stderr_has("no licence");
    assert!(!container.exists());
}

#[test]
fn a_missing_command_or_image_is_named() {
    needs!(docker());
    let (mut command, container) = run(&["--batch"], &["/app/absent"]);
    command.run().exits_with(127).stderr_has("the image lacks `/app/absent`");
    assert!(!container.exists());
    let image = unique_name();
    gdbside(&["run", "--pull", "never", &image]).run().refuses(&image, "");
}

#[test]
fn a_restart_does_not_double_the_breakpoints_of_the_gdbinit() {
    needs!(docker());
    let (command, _container) = run(&["--batch", "--ex", "start", "--ex", "info breakpoints"], &["/app/ticker"]);
    let outcome = command.home_file(".gdbinit", "break never_called\n").run();
    assert_eq!(outcome.succeeds().stdout.matches("<PENDING>").count(), 1, "{outcome}");
}

#[test]
fn gdbs_run_starts_afresh_with_the_same_breakpoints_and_history() {
    needs!(docker());
    let (mut command, container) = run(&[], &["/app/ticker"]);
    let mut terminal = command.terminal(24, 100);
    terminal.expect("main (argc=1").expect(PROMPT).type_line("break tick if round == 2");
    terminal.expect(PROMPT).type_line("continue").expect("tick (round=2)");
    let first = container.inspect("{{.Id}}");

    terminal.expect(PROMPT).type_line("run").expect("tick (round=2)");

    assert_ne!(container.inspect("{{.Id}}"), first);
    terminal.expect(PROMPT).type_line("show commands").expect("break tick if round == 2");
    terminal.expect(PROMPT).type_line("quit").exits_with(0);
    assert!(!container.exists());
}

#[test]
fn an_exit_at_a_terminal_offers_a_fresh_start() {
    needs!(docker());
    let (mut command, container) = run(&["-b", "tick"], &["/app/ticker", "1", "5"]);
    let mut terminal = command.terminal(24, 100);
    for answer in ["y", "n"] {
        terminal.expect("tick (round=1)").expect(PROMPT).type_line("continue");
        terminal.expect("status 5").expect("again").type_line(answer);
    }
    terminal.exits_with(5);
    assert!(!container.exists());
}

#[test]
fn keep_leaves_the_program_running() {
    needs!(docker());
    let (mut command, container) = run(&["--keep", "-b", "tick", "--batch"], &["/app/ticker"]);
    command.run().succeeds().stderr_has(container.name());
    container.assert_runs_on();
}

#[test]
fn a_killed_client_leaves_no_container() {
    needs!(docker());
    let (mut command, container) = run(&["-b", "tick"], &["/app/ticker"]);
    let mut session = command.spawn();
    session.expect(TICK_SOURCE);
    assert_eq!(container.sidecars().len(), 1);
    session.signal(Signal::SIGKILL);
    container.assert_removed();
}

#[test]
fn a_parent_that_continues_a_stopped_child_does_not_release_the_program() {
    needs!(docker(), file("/usr/sbin/runuser"));
    // PAM loads its modules by name, so the container borrows the host's.
    let host = ["--volume=/usr:/usr:ro", "--volume=/lib:/lib:ro", "--volume=/lib64:/lib64:ro", "--volume=/etc:/etc:ro"];
    let (mut command, _container) = run(
        &[&host[..], &["-b", "tick", "--batch", "--ex", "delete", "--ex", "continue"]].concat(),
        &["/usr/sbin/runuser", "-u", "nobody", "--", "/app/ticker", "2", "7"],
    );
    command.run().exits_with(7).stdout_has("tick (round=1)");
}
