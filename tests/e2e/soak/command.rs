//! The commands that the soak interrupts. Each is in another state for most of its life.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The agent alone works on a running target.
    Reads,
    /// gdb does.
    Debugs,
    /// gdbserver does, for a gdb of this machine.
    Serves,
    /// It starts a program of its own, which has to go with it.
    Starts { has_gdb: bool },
}

#[derive(Debug)]
pub struct Command {
    pub kind: Kind,
    /// All but the target.
    pub line: &'static str,
    /// Typed into gdbside, or for `serve` into the gdb that connects.
    pub input: &'static str,
}

const fn command(kind: Kind, line: &'static str, input: &'static str) -> Command {
    Command { kind, line, input }
}

pub const BUNDLE: &str = "bundle";

pub const COMMANDS: &[Command] = &[
    command(Kind::Debugs, "attach -b tick", ""),
    command(Kind::Debugs, "attach --batch -b 'tick if round < 0'", ""),
    command(Kind::Debugs, "attach --batch -b never_loaded", ""),
    command(Kind::Debugs, "attach --batch -b tick --ex delete --ex up --ex 'watch -l rounds' --ex continue", ""),
    command(Kind::Debugs, "attach --batch --ex 'thread apply all bt'", ""),
    command(Kind::Debugs, "attach --mi", "-break-insert tick\n-exec-continue\n-exec-next\n-exec-continue\n"),
    command(Kind::Reads, "stacks --samples 5", ""),
    command(Kind::Reads, "catch -o bundle --hang 5s", ""),
    command(Kind::Reads, "catch -o bundle --now", ""),
    command(Kind::Serves, "serve --once", "break tick if round < 0\ncontinue\n"),
    command(Kind::Starts { has_gdb: true }, "run --batch -b 'tick if round < 0'", ""),
    command(Kind::Starts { has_gdb: false }, "catch -o bundle --run", ""),
];

impl Command {
    pub fn has_debugger(&self) -> bool {
        !matches!(self.kind, Kind::Reads | Kind::Starts { has_gdb: false })
    }

    /// How long it takes to pass through its states on a loaded machine.
    pub fn span(&self) -> Duration {
        let ends_by_itself = ["apply all bt", "--samples", "--now"].iter().any(|word| self.line.contains(word));
        Duration::from_millis(if ends_by_itself { 500 } else { 2000 })
    }

    /// Whether the target runs into breakpoints by itself.
    pub fn hits_breakpoints(&self) -> bool {
        matches!(self.kind, Kind::Debugs | Kind::Serves) && [self.line, self.input].concat().contains(" tick")
    }
}
