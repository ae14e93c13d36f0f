//! All that gdb is told on its command line: its settings, then the steps of the session.
//!
//! gdb runs the steps itself, so a batch prints just what `gdb -batch` would. Each is wrapped in a command of its own,
//! which lets the agent see it fail, and first reads the gate, a file through which the agent can call off the rest.

mod marker;
mod settings;
mod steps;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

pub use self::marker::Marker;
pub use self::steps::Step;
use super::toolkit::Toolkit;
use crate::protocol::Console;
use crate::session::workspace::{HOME, SCRIPTS};
use crate::session::{Session, gpu};
use crate::{Context, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    /// Commands that could change the target are skipped: it is not where the user meant them to run.
    StacksOnly,
    Quit,
}

pub struct Script {
    pub arguments: Vec<String>,
    pub steps: Vec<Step>,
    pub gate: Arc<File>,
}

impl Script {
    pub fn write(session: &Session, toolkit: &Toolkit) -> Result<Self> {
        let (workspace, view) = (&session.workspace, session.view);
        let source = |name: &str, text: &str| -> Result<String> {
            Ok(format!("source {}", view.agents(workspace.write(format!("{SCRIPTS}/{name}"), text)?).display()))
        };
        let gate = workspace.root.create(format!("{SCRIPTS}/gate"), 0o644).context("cannot write gdb's scripts")?;
        let read_gate = format!("source {}", view.agents(workspace.path(format!("{SCRIPTS}/gate"))).display());
        workspace
            .write(format!("{SCRIPTS}/libthread_db.so.1"), include_bytes!(concat!(env!("OUT_DIR"), "/thread_db")))?;

        let mut early = vec![
            source("quiet", &settings::quiet())?,
            source("prelude.py", include_str!("prelude.py"))?,
            source("help", gpu::HELP)?,
            source("calls.py", include_str!("calls.py"))?,
        ];
        for (name, text) in session.gpu.iter().flat_map(gpu::Gpu::scripts) {
            early.push(source(name, text)?);
        }
        early.push(source("defaults", &settings::defaults(session))?);
        if workspace.root.exists(format!("{HOME}/.gdbinit")) {
            early.push("source ~/.gdbinit".into());
        }
        // The user's file may have chosen another language for expressions.
        early.push(format!("with language c -- {}", source("essentials", &settings::essentials(session, toolkit))?));

        let (mut late, mut steps) = (Vec::new(), Vec::new());
        for (index, planned) in steps::plan(session).into_iter().enumerate() {
            let condition = if planned.only_reads { "1" } else { "$_isvoid($_gdbside_late)" };
            let (body, end) = (planned.commands.join("\n"), Marker::End.command());
            let definition = format!("define _gdbside_{index}\n{read_gate}\nif {condition}\n{body}\nend\n{end}\nend\n");
            early.push(source(&index.to_string(), &definition)?);
            late.extend([Marker::Begin(index).command(), format!("_gdbside_{index}")]);
            steps.push(planned.step);
        }
        late.push(Marker::Begin(steps.len()).command());

        let mut arguments = vec!["-q".into(), "-nx".into()];
        if session.request.console == Console::Batch {
            arguments.push("-batch".into());
            late.push(Marker::Quit.command());
        }
        if let Console::Mi(version) = session.request.console {
            arguments.push(format!("--interpreter=mi{version}"));
            early.insert(1, source("log_points.py", include_str!("log_points.py"))?);
            early.insert(1, source("summary.py", include_str!("summary.py"))?);
            early.extend(["set mi-async on".into(), "set non-stop off".into()]);
        }
        arguments
            .extend(toolkit.folder.iter().map(|folder| format!("--data-directory={}/share/gdb", folder.display())));
        arguments.extend(early.into_iter().flat_map(|command| ["-iex".into(), command]));
        arguments.extend(late.into_iter().flat_map(|command| ["-ex".into(), command]));
        Ok(Self { arguments, steps, gate: gate.into() })
    }
}

impl Gate {
    pub fn write_to(self, file: &File) {
        let command = match self {
            Self::StacksOnly => "with language c -- set $_gdbside_late = 1",
            Self::Quit => "quit",
        };
        // One write of a fixed length, so that gdb never reads half of one command and half of another.
        let _ = file.write_all_at(format!("{command:48}\n").as_bytes(), 0);
    }
}
