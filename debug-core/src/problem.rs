//! The one error type. It crosses the stream, so it holds text rather than typed causes.

use std::error::Error;
use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// A failure as the user reads it: what went wrong and why, and the next step if they have one.
///
/// Both parts may quote the target, so whoever prints them escapes control characters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub message: String,
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None }
    }

    /// `what` failed, followed by each cause in the chain that adds something.
    pub fn caused(what: impl fmt::Display, cause: &dyn Error) -> Self {
        let mut message = what.to_string();
        for cause in std::iter::successors(Some(cause), |&cause| cause.source()) {
            let text = cause.to_string();
            if !message.contains(&text) {
                message = format!("{message}: {text}");
            }
        }
        Self::new(message)
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Keeps a hint that is there, which knows more of the cause.
    pub fn or_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint.get_or_insert_with(|| hint.into());
        self
    }

    /// Says what was being attempted, and keeps the hint.
    pub fn during(mut self, what: impl fmt::Display) -> Self {
        self.message = format!("{what}: {}", self.message);
        self
    }
}

// Not an `Error` on purpose: `context` would then compile on it, and drop its hint.
impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// Turns a library's error into a [`Problem`].
pub trait Context<T>: Sized {
    fn with_context(self, what: impl FnOnce() -> String) -> Result<T>;

    fn context(self, what: &str) -> Result<T> {
        self.with_context(|| what.to_owned())
    }
}

impl<T, E: Error> Context<T> for Result<T, E> {
    fn with_context(self, what: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|cause| Problem::caused(what(), &cause))
    }
}
