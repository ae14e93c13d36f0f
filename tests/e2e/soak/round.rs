//! One round: a command, a fault, and a look at what they have done.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use gdbside_tests::{Relay, Running, process, unique_name, wait_for};
use nix::sys::signal::Signal;

use super::command::{BUNDLE, Command, Kind};
use super::fault::Fault;
use super::processes;
use super::subject::{Subject, ticks};

const TRAPPED: i64 = 128 + Signal::SIGTRAP as i64;

#[derive(Debug)]
pub struct Round {
    pub command: &'static Command,
    pub fault: Fault,
    /// It counts from when there is something to break.
    pub delay: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Unharmed,
    /// The command had ended before the fault was due.
    OverBeforeTheFault,
    /// A thread hit a breakpoint as its debugger was killed, which `docs/limits.md` explains.
    KernelsWindow,
    /// The engine killed the rest of the sidecar before the agent had taken the breakpoints out. It is explained there too.
    EnginesWindow,
    TargetKilled,
    TargetLeftStopped,
    TargetChanged,
    SomethingLeftBehind,
}

impl Round {
    /// Also returns all that was seen, for whoever has to find the cause.
    pub fn play(&self, subject: &mut Subject) -> (Verdict, String) {
        let Self { command, fault, delay } = *self;
        let (pid, code) = (subject.pid, process::code(subject.pid));
        let (link, folder, mark) = (Relay::start(), tempfile::tempdir().unwrap(), unique_name() + "-round");
        let words = shlex::split(command.line).unwrap();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let is_launch = matches!(command.kind, Kind::Starts { .. });
        let client = match is_launch {
            true => subject.site.launch(&words, &mark, &link).args(["/app/ticker", "0", &mark]),
            false => subject.site.attach(&words, &link),
        };
        let mut client = client.current_dir(&folder).env("TMPDIR", folder.path()).env("SOAK_ROUND", &mark).spawn();
        let visitor = (command.kind == Kind::Serves).then(|| connect(&mut client, command.input));
        if visitor.is_none() {
            client.send(command.input);
        }

        let debugged = || if is_launch { processes::ticker(&mark) } else { Some(pid) };
        let is_over = || !process::is_alive(client.pid());
        let has_victim = eventually(|| fault.victim(&client, debugged()).is_some() || is_over());
        assert!(has_victim, "nothing to strike in {self:?}\n{}", client.stderr());
        std::thread::sleep(delay);
        let has_struck = fault.strike(&client, &link, debugged());
        if fault.is_survived_by(command) || !has_struck {
            // It goes on as if nothing had happened, so it is ended in the usual way.
            std::thread::sleep(Duration::from_millis(200));
            client.signal(Signal::SIGTERM);
        }

        let is_held = |pid| process::tracer(pid).is_some() || process::is_stopped(pid);
        let agents = || debugged().map_or(0, |pid| processes::agents(pid).len());
        let is_free = || !is_held(pid) && agents() == 0;
        // An agent that is alone has no guardian yet, and waits for the rest of an upload while its container lasts.
        let is_released = eventually(|| !is_held(pid) && agents() < 2);
        // Only now can a client that was stopped, or whose link was silent, clear up what it had begun to create.
        client.signal(Signal::SIGCONT);
        link.mend();
        // One that had not reached the target yet carries on, and is ended in the usual way.
        let has_ended = eventually(|| is_over() || !is_free());
        client.signal(Signal::SIGTERM);
        let leftovers = || {
            let files = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
            let files = files.chain(visitor.iter().map(|(_, folder)| folder.clone()));
            let files = files.filter(|file| file.exists() && !file.ends_with(BUNDLE));
            let mut found: Vec<_> = files.map(|file| file.display().to_string()).collect();
            found.extend(processes::ticker(&mark).map(|pid| format!("the program, pid {pid}")));
            [found, subject.site.leftovers()].concat()
        };
        let is_tidy = eventually(|| !processes::has_heirs(&mark) && is_free() && leftovers().is_empty());
        let left = if is_tidy { Vec::new() } else { leftovers() };
        client.signal(Signal::SIGKILL);
        let mut outcome = client.wait();
        outcome.stdout = outcome.stdout.split_inclusive('\n').filter(|line| !line.starts_with("tick ")).collect();

        let before = ticks(pid);
        let runs_on = eventually(|| ticks(pid) >= before + 3 || !process::is_alive(pid));
        let status = (!process::is_alive(pid)).then(|| wait_for("the target's status", || subject.site.exit_status()));
        let is_exposed = fault.kills_debugger() && command.hits_breakpoints() && !subject.is_pid_1;
        let is_raced =
            fault == Fault::Sidecar(Signal::SIGKILL) && subject.site.kills_orphans() && command.has_debugger();
        let verdict = match status {
            Some(TRAPPED) if is_raced => Verdict::EnginesWindow,
            Some(TRAPPED) if is_exposed => Verdict::KernelsWindow,
            Some(_) => Verdict::TargetKilled,
            None if !is_released || !runs_on => Verdict::TargetLeftStopped,
            None if process::code(pid) != code && is_raced => Verdict::EnginesWindow,
            None if process::code(pid) != code => Verdict::TargetChanged,
            None if !has_ended || !is_tidy => Verdict::SomethingLeftBehind,
            None if has_struck => Verdict::Unharmed,
            None => {
                outcome.check(outcome.status.code() != Some(125), "a command that works until it is struck");
                Verdict::OverBeforeTheFault
            }
        };
        (
            verdict,
            format!("PID 1: {}, status: {status:?}, ended: {has_ended}, left: {left:?}\n{outcome}", subject.is_pid_1),
        )
    }
}

/// Runs the gdb that `serve` asks for. Also returns the folder of the socket.
fn connect(server: &mut Running, input: &str) -> (Running, PathBuf) {
    let words = shlex::split(&server.expect("\n").stdout()).unwrap();
    let mut gdb = Running::spawn(std::process::Command::new(&words[0]).args(&words[1..]).arg("-nx").current_dir("/"));
    gdb.send(input);
    let socket = PathBuf::from(words.last().unwrap().trim_start_matches("target remote "));
    (gdb, socket.parent().unwrap().into())
}

fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < gdbside_tests::DEADLINE {
        if condition() {
            return true;
        }
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(200)));
    }
    false
}
