//! gdb's settings. The user's gdbinit is read between the defaults, which it may change, and the essentials.

use std::path::Path;

use super::marker::{Marker, RESTARTS};
use crate::protocol::Start;
use crate::session::gdb::spawn::OBSERVER;
use crate::session::gdb::toolkit::Toolkit;
use crate::session::thread_db::ThreadDb;
use crate::session::workspace::{DEBUG_FILES, HOME, MIRROR, SCRIPTS, WRITTEN};
use crate::session::{Session, View};

/// Hides what follows until the defaults: the new interpreter's greeting, and the complaint of a gdb without Python.
pub fn quiet() -> String {
    format!(
        "set logging file /dev/null
set logging redirect on
set logging enabled on
new-ui mi3 /proc/self/fd/{OBSERVER}
"
    )
}

fn own(session: &Session, name: &str) -> String {
    session.view.agents(session.workspace.path(name)).display().to_string()
}

pub fn defaults(session: &Session) -> String {
    format!(
        "set logging enabled off
set logging redirect off
set logging file gdb.txt
cd {}
set breakpoint pending on
set print thread-events off
set print inferior-events off
",
        own(session, WRITTEN)
    )
}

pub fn essentials(session: &Session, toolkit: &Toolkit) -> String {
    let (scripts, debug_files, home) = (own(session, SCRIPTS), own(session, DEBUG_FILES), own(session, HOME));
    let root = if matches!(session.view, View::Mirror { .. }) { own(session, MIRROR) } else { String::new() };
    let safe_path = if session.view.runs_targets_code() { "/" } else { &scripts };
    let thread_db = match ThreadDb::choose(session) {
        ThreadDb::Targets(folder) => plain(&folder).map_or(scripts.clone(), |folder| format!("{root}{folder}")),
        ThreadDb::Substitute | ThreadDb::Own => scripts.clone(),
    };
    let mut text = format!(
        "set sysroot {root}/
set debug-file-directory {root}/usr/lib/debug:{debug_files}
set auto-load scripts-directory $debugdir:{root}/usr/share/gdb/auto-load
set auto-load safe-path {safe_path}
set libthread-db-search-path {thread_db}
set history filename {home}/.gdb_history
set history save off
set exec-file-mismatch off
set auto-solib-add on
# Either would leave the program broken if gdb died at the wrong moment.
set displaced-stepping off
set breakpoint always-inserted off
# The agent interrupts with SIGSTOP, also in a function that the user has called.
handle SIGSTOP stop print nopass
set unwindonsignal on
maint set internal-error quit yes
maint set internal-error corefile no
define hook-quit
set confirm off
{leaving}
{quit}
end
",
        leaving = if session.debugs_cuda() { "_gdbside_leaving" } else { "" },
        quit = Marker::Quit.command()
    );
    if !session.view.runs_targets_code() {
        text +=
            "set auto-load gdb-scripts off\nif !$_isvoid($_gdbside_python)\nset auto-load python-scripts off\nend\n";
    }
    // A library that was loaded by a relative path is looked for here.
    let folder = std::fs::read_link(format!("/proc/{}/cwd", session.process.pid)).unwrap_or_default();
    if let Some(folder) = plain(session.captured.as_ref().map_or(&folder, |captured| &captured.folder)) {
        text += &format!("set solib-search-path {root}{folder}\n");
    }
    if let Some(printers) = toolkit.folder.as_deref().map(|folder| Path::join(folder, "share/printers")) {
        text += &format!("set $_gdbside_printers = \"{}\"\n", printers.display());
    }
    text + &replaced_commands(&session.request.start)
}

/// The target chose this path, so it goes into a command only if it can be nothing but one folder of a list.
fn plain(folder: &Path) -> Option<&str> {
    folder.to_str().filter(|text| folder.is_absolute() && !text.contains(['\n', '\r', '\\', ':']))
}

/// gdb's own `run` would start the program in the sidecar, and its `kill` cannot end a PID 1.
fn replaced_commands(start: &Start) -> String {
    let refuse = |why: &str| format!("echo {why}\\n");
    let mut commands = Vec::new();
    for (name, run_to) in RESTARTS {
        commands.push((
            name,
            match start {
                Start::Attach => refuse("This program was not started by gdbside. Use `gdbside run` for a fresh one."),
                Start::Captured { .. } => refuse("A bundle is looked at, not run. Use `gdbside run` on its image."),
                Start::Held { .. } => {
                    let arguments = refuse("The program's arguments are those that `gdbside run` was given.");
                    format!("if $argc\n{arguments}\nelse\n{}\nquit\nend", Marker::Restart(run_to).command())
                }
            },
        ));
    }
    commands.push(match start {
        Start::Attach => ("kill", refuse("gdbside leaves an attached program running. Use `quit`.")),
        Start::Captured { .. } => ("kill", refuse("Nothing runs in a bundle. Use `quit`.")),
        Start::Held { .. } => ("kill", format!("{}\nquit", Marker::Kill.command())),
    });
    let definitions: String =
        commands.into_iter().map(|(name, body)| format!("define {name}\n{body}\nend\n")).collect();
    let confirm = "set $_gdbside_confirm = $_gdb_setting(\"confirm\")\nset confirm off";
    format!("{confirm}\n{definitions}if $_gdbside_confirm\nset confirm on\nend\n")
}
