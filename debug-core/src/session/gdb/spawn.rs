//! Starts gdb in its view, with its powers, and under the agent's watch.

use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc;

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::console::DebuggerStreams;
use super::script::Script;
use super::toolkit::Toolkit;
use crate::protocol::Console;
use crate::seccomp::Listener;
use crate::session::watch::{self, Watch};
use crate::session::workspace::{HOME, WRITTEN};
use crate::session::{Session, View};
use crate::{Context, Problem, Result, toolkit};

/// Where gdb has the terminal of its second interpreter open.
pub const OBSERVER: RawFd = 101;

pub struct Child {
    pub pid: Pid,
    /// The thread that started gdb ends when this is dropped, which to gdb is the death of its parent.
    _parent: mpsc::Sender<()>,
}

pub fn spawn(
    session: &Session,
    toolkit: &Toolkit,
    script: &Script,
    streams: DebuggerStreams,
    mut watch: Watch,
) -> Result<Child> {
    let mut command = command(session, toolkit, streams).context("cannot prepare the debugger")?;
    command.args(&script.arguments);
    let gate = script.gate.clone();
    let rules = watch::rules(session.view);

    // A filter binds the thread that installs it and all that this starts, so the watch needs a thread made before.
    let (hand_over, listener) = mpsc::channel::<Listener>();
    std::thread::spawn(move || {
        let listener = listener.recv().ok()?;
        let _ = watch.session.client.guardian().entrust(
            listener.as_fd(),
            [&watch.journal.copy, &gate],
            &watch.relay.streams(),
        );
        listener.serve(|call| watch.answer(call));
        Some(())
    });
    let (report, outcome) = mpsc::channel();
    let (parent, dismissed) = mpsc::channel();
    std::thread::spawn(move || {
        let started = Listener::install(&rules).map_err(no_watch).and_then(|listener| {
            let _ = hand_over.send(listener);
            command.spawn().context("cannot start gdb")
        });
        // gdb's ends of its streams must close with it.
        drop(command);
        let _ = report.send(started.map(|child| Pid::from_raw(child.id() as i32)));
        let _ = dismissed.recv();
    });
    Ok(Child { pid: outcome.recv().expect("the thread reports")?, _parent: parent })
}

fn no_watch(error: Errno) -> Problem {
    Problem::caused("cannot watch over the debugger with seccomp", &error)
        .hint("debugger sessions need Linux 5.9 or newer, and a runtime that allows seccomp notifications")
}

fn command(session: &Session, toolkit: &Toolkit, streams: DebuggerStreams) -> std::io::Result<Command> {
    let DebuggerStreams { stdin, stdout, stderr, observer } = streams;
    let mut command = session.entrance().command(&toolkit.debugger)?;
    if toolkit.folder.is_some() || session.view == View::Chroot {
        command.env_clear();
    }
    command
        .envs(environment(session, toolkit))
        .env_remove("DEBUGINFOD_URLS")
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr);

    let has_terminal = matches!(session.request.console, Console::Terminal { .. });
    let take_streams = move || {
        if has_terminal {
            // SAFETY: takes no pointer.
            Errno::result(unsafe { libc::ioctl(0, libc::TIOCSCTTY, 0) })?;
        }
        // The guardian ends a gdb whose agent has died. This restarts a held call that the agent had taken up.
        prctl::set_pdeathsig(Signal::SIGCHLD)?;
        // SAFETY: takes no pointer, and nothing else in this process uses that number.
        Ok(Errno::result(unsafe { libc::dup2(observer.as_raw_fd(), OBSERVER) }).map(drop)?)
    };
    // SAFETY: it makes nothing but system calls.
    unsafe { command.pre_exec(take_streams) };
    Ok(command)
}

fn environment(session: &Session, toolkit: &Toolkit) -> HashMap<&'static str, String> {
    let home = session.view.agents(session.workspace.path(HOME)).display().to_string();
    let term = match &session.request.console {
        Console::Terminal { term, .. } => term,
        _ => "dumb",
    };
    let mut variables = HashMap::from([
        ("TERM", term.into()),
        ("TERMINFO", format!("{home}/.terminfo")),
        ("XDG_CACHE_HOME", format!("{home}/.cache")),
        ("HOME", home),
        // A shell cannot work out the name of a folder outside its root, and would complain.
        ("PWD", session.view.agents(session.workspace.path(WRITTEN)).display().to_string()),
        // Python would leave these in the target, beside its pretty printers.
        ("PYTHONDONTWRITEBYTECODE", "1".into()),
    ]);
    if let Some(folder) = toolkit.folder.as_ref().map(|folder| folder.display().to_string()) {
        let targets = session.process.environment().unwrap_or_default().remove("PATH");
        let path = targets.filter(|_| session.view == View::Chroot).unwrap_or("/usr/bin:/bin".into());
        variables.extend([("PATH", format!("{folder}/bin:{path}")), ("LANG", "C.UTF-8".into())]);
        variables.extend(toolkit::environment(&folder));
    }
    variables.extend(toolkit.variables.iter().cloned());
    variables
}
