//! Replays what Eclipse CDT does with the configuration that `ide eclipse` writes. CDT itself is not run.
//!
//! The sequence is that of `GDBBackend_7_12`, `FinalLaunchSequence_7_12`, `GDBProcesses_7_2` and `GDBMemory`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::sync::mpsc;

use gdbside_tests::{DEADLINE, Gdbside, gdbside, needs, repository};
use nix::pty::openpty;
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};

use super::{in_tick, running_ticker};

const SETUP: &[&str] = &[
    "-list-features",
    "-list-thread-groups",
    "-gdb-version",
    "-environment-cd /home/user/workspace",
    "-gdb-set breakpoint pending on",
    "-gdb-set detach-on-fork on",
    "-enable-pretty-printing",
    "-gdb-set python print-stack none",
    "-gdb-set print object on",
    "-gdb-set print sevenbit-strings on",
    "-gdb-set host-charset UTF-8",
    "-gdb-set target-charset UTF-8",
    "-gdb-set target-wide-charset UTF-32",
    "-gdb-set dprintf-style call",
    "-gdb-set mi-async on",
    "-gdb-set record full stop-at-limit off",
    "-gdb-set auto-solib-add on",
];
const AFTER_ATTACHING: &[&str] = &[
    "-gdb-show --thread-group i1 language",
    "-gdb-set --thread-group i1 language c",
    "-interpreter-exec --thread-group i1 console \"p/x (char)-1\"",
    "-data-evaluate-expression --thread-group i1 \"sizeof (void*)\"",
    "-gdb-set --thread-group i1 language auto",
    "-interpreter-exec --thread-group i1 console \"show endian\"",
    "-list-thread-groups i1",
];

/// The arguments of the configuration's debugger.
fn configured_command(target: &str) -> Vec<String> {
    let project = tempfile::tempdir().unwrap();
    gdbside(&["ide", "eclipse", target, "--source"]).args([repository()]).current_dir(&project).run().succeeds();
    let document = fs::read_to_string(project.path().join(format!("gdbside-{target}.launch"))).unwrap();
    let command = document.split_once("DEBUG_NAME\" value=\"").unwrap().1.split_once('"').unwrap().0;
    let mut words = shlex::split(&command.replace("&quot;", "\"")).unwrap();
    assert_eq!(fs::canonicalize(words.remove(0)).unwrap(), fs::canonicalize(Gdbside::executable()).unwrap());
    words
}

#[test]
fn cdts_sequence_attaches_stops_suspends_and_terminates() {
    needs!(docker());
    let (target, (path, line)) = (running_ticker(), in_tick());
    let command = configured_command(target.name());
    gdbside(&[])
        .args(&command)
        .args(["--version"])
        .run()
        .succeeds()
        .stdout_has("GNU gdb (gdbside ")
        .stdout_has(") 12.1\n");

    let terminal = openpty(None, None).unwrap();
    let mut modes = tcgetattr(&terminal.slave).unwrap();
    cfmakeraw(&mut modes);
    tcsetattr(&terminal.slave, SetArg::TCSANOW, &modes).unwrap();
    let new_ui = format!("new-ui mi2 {}", nix::unistd::ttyname(&terminal.slave).unwrap().display());
    let options = ["--interpreter", "mi2", "--nx", "-q", "--interpreter", "console", "-ex", &new_ui];
    let options = options.into_iter().chain(["-ex", "set pagination off", "-ex", "show version"]);
    let mut console = gdbside(&[]).args(&command).args(options).current_dir("/").spawn();

    let (mi, (sender, lines)) = (File::from(terminal.master), mpsc::channel());
    let reader = BufReader::new(mi.try_clone().unwrap());
    std::thread::spawn(move || reader.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    let read_to = |end: &str| {
        let mut read = String::new();
        while !read.contains(end) {
            read += &(lines.recv_timeout(DEADLINE).unwrap_or_else(|_| panic!("expected {end} after\n{read}")) + "\n");
        }
        read
    };
    let send = |command: &str, end: &str| {
        writeln!(&mi, "7{command}").unwrap();
        let answer = read_to("7^");
        assert!(!answer.contains("7^error"), "{command}: {answer}");
        if answer.contains(end) { answer } else { answer + &read_to(end) }
    };

    // CDT throws away all that comes before the first prompt.
    read_to("(gdb)");
    console.expect("GNU gdb");
    SETUP.iter().for_each(|command| drop(send(command, "7^done")));
    let attached = send("-target-attach --thread-group i1 1", "7^done");
    assert!(
        ["=thread-group-started", "=thread-created", "*stopped"].iter().all(|news| attached.contains(news)),
        "{attached}"
    );
    AFTER_ATTACHING.iter().for_each(|command| drop(send(command, "7^done")));

    send(&format!("-break-insert --thread-group i1 -f {path}:{line}"), "7^done");
    let stop = send("-exec-continue --thread 1", "*stopped");
    assert!(stop.contains(&format!("fullname=\"{path}\",line=\"{line}\"")), "{stop}");
    assert!(send("-var-create --thread 1 --frame 0 - * per_thread", "7^done").contains("value=\"100\""));
    console.send("p 6 * 7\n").expect("= 42");

    send("-break-delete --thread-group i1 1", "7^done");
    send("-exec-continue --thread 1", "*running");
    assert!(send("-exec-interrupt --thread 1", "*stopped").contains("signal-name=\"SIGINT\""));
    // "Terminate" must not end a program that was only attached to.
    send("-interpreter-exec --thread-group i1 console kill", "7^done");
    send("-gdb-exit", "7^exit");
    console.wait().succeeds();
    target.assert_runs_on();
}
