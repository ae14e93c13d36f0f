//! The steps of a session: attach, set the breakpoints, run to the first stop, and then the user's commands.

use super::Marker;
use crate::protocol::{Console, RunTo, Start};
use crate::session::Session;

#[derive(Clone)]
pub enum Step {
    /// One of gdbside's.
    Own,
    /// With the command that creates it.
    Breakpoint(String),
    /// An `--ex`.
    Command,
}

pub struct Planned {
    pub step: Step,
    pub commands: Vec<String>,
    pub only_reads: bool,
}

fn own(commands: &str) -> Planned {
    Planned { step: Step::Own, commands: vec![commands.into()], only_reads: false }
}

pub fn plan(session: &Session) -> Vec<Planned> {
    let request = &session.request;
    let only_stacks = matches!(request.start, Start::Attach)
        && request.console == Console::Batch
        && request.breakpoints.is_empty()
        // A GPU debugger finds the driver by its symbols.
        && session.gpu.is_none()
        && !request.commands.is_empty()
        && request.commands.iter().all(|command| only_shows_stacks(command))
        // Such scripts run as their library is read, and `prelude.py` cannot see them before.
        && !libraries_embed_scripts(session);

    let mut plan = attach(session, only_stacks);
    plan.extend(request.breakpoints.iter().map(|commands| Planned {
        step: Step::Breakpoint(commands.first().cloned().unwrap_or_default()),
        commands: commands.clone(),
        only_reads: false,
    }));
    plan.extend(first_stop(session));
    plan.extend(request.commands.iter().map(|command| {
        let lazily = format!("if $_isvoid($_gdbside_python)\n{command}\nelse\n_gdbside_lazily {command}\nend");
        let commands = vec![if only_stacks { lazily } else { command.clone() }];
        Planned { step: Step::Command, commands, only_reads: only_shows_stacks(command) }
    }));
    plan
}

fn libraries_embed_scripts(session: &Session) -> bool {
    let mut libraries = session.modules.iter().filter(|module| module.path != session.process.executable);
    libraries.any(|module| module.file.as_ref().is_some_and(|file| file.has_scripts))
}

fn attach(session: &Session, only_stacks: bool) -> Vec<Planned> {
    let process = &session.process;
    let mut commands = Vec::new();
    if only_stacks {
        commands.push("if $_isvoid($_gdbside_python)\nelse\nset auto-solib-add off\nend".into());
    }
    if session.modules.iter().any(|module| module.path == process.executable && module.file.is_none()) {
        commands.push(format!("file /proc/{}/exe", process.pid));
    }
    if matches!(session.request.start, Start::Held { .. }) {
        commands.push("handle SIGCONT nostop noprint pass".into());
    }
    commands.push(match &session.captured {
        Some(captured) => captured.load.clone(),
        None => format!("with suppress-cli-notifications on -- attach {}", process.pid),
    });
    commands.push(Marker::Attached.command());
    let attach = Planned { step: Step::Own, commands, only_reads: true };
    vec![attach, Planned { only_reads: true, ..own("if $_thread\nelse\nquit\nend") }]
}

fn first_stop(session: &Session) -> Vec<Planned> {
    let request = &session.request;
    // If every breakpoint was refused, nothing would ever stop the program.
    // gdb reads expressions in the language of the frame, and Fortran has no `!`.
    let to_breakpoint = own("if $_isvoid($bpnum)\nelse\ncontinue\nend");
    match request.start {
        Start::Captured { .. } => session
            .captured
            .iter()
            .flat_map(|captured| captured.select_frame())
            .map(|commands| own(&commands))
            .collect(),
        Start::Attach if !request.breakpoints.is_empty() => vec![to_breakpoint],
        Start::Attach if request.console == Console::Batch && !request.commands.is_empty() => vec![],
        // A tool has the frame from the stop's record, and gdb 18 would print it as plain text.
        Start::Attach | Start::Held { run_to: RunTo::FirstInstruction, .. } => {
            Vec::from_iter((!matches!(request.console, Console::Mi(_))).then(|| own("frame")))
        }
        Start::Held { run_to: RunTo::FirstStop, .. } if request.breakpoints.is_empty() => vec![own("continue")],
        Start::Held { run_to: RunTo::FirstStop, .. } => vec![to_breakpoint],
        Start::Held { run_to: RunTo::Main, .. } => {
            let by_name = "with breakpoint pending off -- tbreak -qualified main\nwith language c -- set $_gdbside_main = 1\ncontinue";
            // A stripped program has no name for `main`, but hands its address to the C library.
            let is_dynamic =
                session.modules.iter().filter_map(|module| module.file.as_ref()).any(|file| file.interpreter.is_some());
            let by_address = "tbreak __libc_start_main\ncontinue\ntbreak *$rdi\ncontinue";
            let otherwise = if is_dynamic { by_address } else { "frame" };
            vec![own(by_name), own(&format!("if $_isvoid($_gdbside_main)\n{otherwise}\nend"))]
        }
    }
}

/// Whether all that `command` needs of a library shows as an address in what it prints.
fn only_shows_stacks(command: &str) -> bool {
    let words: Vec<&str> = command.split_whitespace().collect();
    match words[..] {
        ["info", "threads"] => true,
        ["thread" | "t", "apply" | "a", "all" | "a", ref rest @ ..] => only_shows_stacks(&rest.join(" ")),
        ["bt" | "backtrace" | "where", ref count @ ..] => count.iter().all(|count| count.parse::<i32>().is_ok()),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_backtraces_may_be_answered_lazily() {
        for command in ["bt", " where  -3", "thread apply all bt 5", "t a a bt", "info threads"] {
            assert!(only_shows_stacks(command), "{command}");
        }
        for command in ["", "bt full", "thread apply all p x", "thread apply all", "bt n", "p bt"] {
            assert!(!only_shows_stacks(command), "{command}");
        }
    }
}
