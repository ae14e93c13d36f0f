//! How a command ended. Its assertions chain, and a failed one shows the command, its status and both outputs.

use std::fmt;
use std::process::ExitStatus;
use std::time::Duration;

pub struct Outcome {
    pub command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

impl Outcome {
    /// For a check that has no method here. `expected` completes "expected".
    #[track_caller]
    pub fn check(&self, holds: bool, expected: impl fmt::Display) -> &Self {
        assert!(holds, "expected {expected}\n{self}");
        self
    }

    #[track_caller]
    pub fn succeeds(&self) -> &Self {
        self.exits_with(0)
    }

    #[track_caller]
    pub fn exits_with(&self, status: i32) -> &Self {
        self.check(self.status.code() == Some(status), format_args!("exit status {status}"))
    }

    /// Checks for gdbside's own failure: status 125, an error that mentions `cause`, and a hint with `next_step`.
    #[track_caller]
    pub fn refuses(&self, cause: &str, next_step: &str) -> &Self {
        self.exits_with(125);
        let error = self.stderr.split_once("error:").map_or("", |(_, error)| error);
        let (message, hint) = error.split_once("hint:").unwrap_or((error, ""));
        self.check(message.contains(cause), format_args!("an error with {cause:?}"))
            .check(!hint.is_empty() && hint.contains(next_step), format_args!("a hint with {next_step:?}"))
    }

    #[track_caller]
    pub fn stdout_has(&self, text: &str) -> &Self {
        self.check(self.stdout.contains(text), format_args!("{text:?} on stdout"))
    }

    #[track_caller]
    pub fn stderr_has(&self, text: &str) -> &Self {
        self.check(self.stderr.contains(text), format_args!("{text:?} on stderr"))
    }

    #[track_caller]
    pub fn stdout_has_in_order(&self, texts: &[&str]) -> &Self {
        let rest = texts.iter().try_fold(self.stdout.as_str(), |rest, text| Some(rest.split_once(text)?.1));
        self.check(rest.is_some(), format_args!("{texts:?} on stdout, in that order"))
    }

    /// Checks both outputs.
    #[track_caller]
    pub fn never_says(&self, text: &str) -> &Self {
        self.check(!self.stdout.contains(text) && !self.stderr.contains(text), format_args!("no {text:?}"))
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("expected JSON on stdout: {error}\n{self}"),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, status, stdout, stderr, elapsed } = self;
        write!(formatter, "$ {command}\n{status}, after {elapsed:.2?}\n--- stdout\n{stdout}--- stderr\n{stderr}---")
    }
}
