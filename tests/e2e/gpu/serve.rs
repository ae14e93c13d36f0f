//! `serve`, with this machine's gdb connected by the command that it prints.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use gdbside_tests::fixtures::{start_ticker, ticker, ticker_image, with_ticker};
use gdbside_tests::{Container, Image, Running, needs, process, run, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::gdbside;

struct Server {
    running: Running,
    command: String,
}

impl Server {
    fn start(target: &Container, options: &[&str]) -> Self {
        let mut running = gdbside(&["serve", target.name()]).args(options).spawn();
        Self { command: running.expect("\n").stdout().trim().into(), running }
    }

    fn address(&self) -> &str {
        self.command.rsplit(' ').next().unwrap().trim_end_matches('\'')
    }

    fn gdb(&self, commands: &[&str]) -> Command {
        let mut gdb = Command::new("/bin/sh");
        gdb.args(["-c", &format!("exec {} -nx -batch \"$@\"", self.command), "sh"]).current_dir("/");
        gdb.args(commands.iter().flat_map(|command| ["-ex", command]));
        gdb
    }
}

fn listening_sockets(target: &Container) -> usize {
    let table = |name| std::fs::read_to_string(format!("/proc/{}/net/{name}", target.pid())).unwrap_or_default();
    // TCP's state, and the flag of a Unix socket that accepts connections.
    let listens = |line: &&str| matches!(line.split_whitespace().nth(3), Some("0A" | "00010000"));
    ["tcp", "tcp6", "unix"].map(table).concat().lines().filter(listens).count()
}

#[test]
fn the_printed_command_gets_the_targets_symbols_through_a_private_socket_again_and_again() {
    needs!(docker(), program("gdbserver"), conda("glibc-2.17"));
    let image = with_ticker(Image::old_glibc(), &ticker().for_old_glibc()).build();
    let target = start_ticker(&image, &["--read-only", "-u", "1000"]);
    let mut server = Server::start(&target, &[]);
    let socket = server.address().to_owned();
    assert_eq!(std::fs::metadata(&socket).unwrap().mode() & 0o777, 0o600);
    assert_eq!((listening_sockets(&target), process::tracer(target.pid())), (0, None));

    for _ in 0..2 {
        let session = run(&mut server.gdb(&["b tick", "continue", "info sharedlibrary"]));
        session.succeeds().stdout_has_in_order(&["tick (round=", "target:/lib64/libc.so.6"]);
        server.running.expect_stderr("the next may connect");
    }
    server.running.signal(Signal::SIGINT);
    server.running.wait().exits_with(130);
    assert!(!std::path::Path::new(&socket).exists());
    target.assert_runs_on();
}

#[test]
fn a_port_lets_in_only_this_user() {
    needs!(docker(), root(), program("gdbserver"));
    let target = start_ticker(&ticker_image(), &[]);
    let mut server = Server::start(&target, &["--port", "0", "--once"]);
    assert!(server.address().starts_with("127.0.0.1:"), "{}", server.command);

    run(server.gdb(&["bt"]).uid(65534)).never_says("main");
    server.running.expect_stderr("refused a connection from user 65534");
    run(&mut server.gdb(&["bt"])).succeeds().stdout_has("main");
    server.running.wait().succeeds();
    target.assert_runs_on();
}

#[test]
fn no_breakpoint_stays_whichever_process_is_killed() {
    needs!(docker(), root(), program("gdbserver"));
    let target = start_ticker(&ticker_image(), &[]);
    let code = process::code(target.pid());
    for victim in 0..4 {
        let server = Server::start(&target, &["--once"]);
        // Neither is ever hit, so the program runs with both in it.
        let gdb = Running::spawn(&mut server.gdb(&["b main", "b worker", "continue"]));
        wait_until("the breakpoints", || process::code(target.pid()) != code);
        let gdbserver = process::tracer(target.pid()).unwrap();
        let agent = process::status(gdbserver).ppid;
        kill(Pid::from_raw([gdb.pid(), server.running.pid(), gdbserver, agent][victim]), Signal::SIGKILL).unwrap();
        target.assert_runs_on();
        assert_eq!(process::code(target.pid()), code);
    }
}

#[test]
fn an_interrupt_stops_pid_1_and_signals_no_other_process() {
    needs!(docker(), root(), program("gdbserver"));
    let target =
        Container::start(&ticker_image(), &[], &["sh", "-c", "/app/ticker & exec /app/ticker"]).ready("tick 1");
    let mut server = Server::start(&target, &["--once"]);
    let mut gdb = Running::spawn(&mut server.gdb(&["b main", "continue", "bt"]));
    let code = |index: usize| process::code(target.pids()[index]);
    wait_until("the breakpoint", || code(0) != code(1) && !process::is_stopped(target.pid()));
    gdb.signal(Signal::SIGINT);
    gdb.wait().succeeds().stdout_has("received signal SIGINT");
    server.running.wait().succeeds();
    target.assert_runs_on();
    assert_eq!(target.pids().len(), 2);
}

#[test]
fn the_gpu_of_a_program_that_has_none_is_refused() {
    needs!(docker());
    let target = start_ticker(&ticker_image(), &[]);
    gdbside(&["serve", "--gpu", target.name()]).run().refuses("no GPU", "leave `--gpu` out");
}
