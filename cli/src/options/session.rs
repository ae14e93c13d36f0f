//! The options of every command that runs a debugger.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use debug_core::Result;
use debug_core::toolkit::AgentPayload;
use orchestrator::{Defaults, Engine, Supplies, Toolkit};

use super::FileOptions;
use crate::debuggers;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Session options")]
pub struct SessionOptions {
    /// Set a breakpoint, and run to the first that is hit
    #[arg(short, long = "break", value_name = "LOCATION [if CONDITION]", value_parser = one_line)]
    pub breakpoints: Vec<String>,

    /// Run a gdb command at the first stop
    #[arg(long = "ex", value_name = "COMMAND", value_parser = whole_command)]
    pub commands: Vec<String>,

    /// End after the commands, with no prompt
    #[arg(long)]
    pub batch: bool,

    /// End the session after this long, with status 124
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,

    /// Debug this process of the target
    #[arg(long, value_name = "NAME|PID")]
    pub process: Option<String>,

    #[command(flatten)]
    pub files: FileOptions,

    /// Use this debugger: gdb, oneapi, cuda, or an image that has one [default: by the program's GPU]
    #[arg(long, value_name = "NAME|IMAGE")]
    pub toolkit: Option<String>,

    /// Stop kernels without asking on a GPU that also drives a display
    #[arg(long)]
    pub freeze_display: bool,

    /// Run the sidecar privileged, and with `run` the program too
    #[arg(long)]
    pub privileged: bool,

    /// Resume the program when it has been paused for this long [default: what a liveness probe allows]
    #[arg(long, value_name = "DURATION|none")]
    pub max_pause: Option<MaxPause>,
}

#[derive(Clone, Copy)]
pub struct MaxPause(pub Option<Duration>);

impl FromStr for MaxPause {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self(if text == "none" { None } else { Some(duration(text)?) }))
    }
}

impl SessionOptions {
    /// Fills in what the command line leaves open. An editor has breakpoints of its own.
    pub fn or(&self, mut defaults: Defaults, has_editor: bool) -> Self {
        let mut options = self.clone();
        if options.breakpoints.is_empty() && !has_editor {
            options.breakpoints = std::mem::take(&mut defaults.breakpoints);
        }
        options.process = options.process.or(defaults.process.take());
        options.files = options.files.or(defaults);
        options
    }

    /// What a session starts with. A missing image is built on `engine`.
    pub async fn supplies(&self, engine: Option<&Engine>) -> Result<Supplies> {
        self.supplies_with(debuggers::first(self.toolkit.as_deref(), engine).await?)
    }

    pub fn supplies_with(&self, toolkit: Toolkit) -> Result<Supplies> {
        Ok(Supplies { agent: Arc::new(AgentPayload::new()?), toolkit: Some(toolkit), privileged: self.privileged })
    }
}

/// `90s`, `1m 30s`, or a bare number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(text).ok()).filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| "a duration is more than zero, and written like `500ms`, `30s` or `5m`".into())
}

fn one_line(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("it is empty"),
        line if line.contains(['\n', '\r']) || line.ends_with('\\') => {
            Err("it must be one whole line; repeat the option for each, or use `--ex 'source FILE'`")
        }
        line => Ok(line.into()),
    }
}

/// Part of a block would swallow the commands around it.
fn whole_command(text: &str) -> Result<String, &'static str> {
    let line = one_line(text)?;
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["commands" | "define" | "document" | "else" | "end" | "if" | "while", ..] | ["python" | "py"] => {
            Err("it is part of a block of lines; put the block in a file, and use `--ex 'source FILE'`")
        }
        _ => Ok(line),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn durations_take_a_unit_or_mean_seconds() {
        assert_eq!(duration("1.5"), Ok(Duration::from_millis(1500)));
        assert_eq!(duration("1m 30s"), Ok(Duration::from_secs(90)));
        for refused in ["", "0", "0s", "-1", "soon", "inf"] {
            assert!(duration(refused).is_err(), "{refused}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_duration_is_never_zero(text in "([-0-9. e]|999999999|ms|s|h|years|inf){0,8}") {
            prop_assert!(duration(&text).ok().is_none_or(|duration| !duration.is_zero()));
        }

        #[test]
        fn a_command_is_one_whole_line(text in r"(if|end|py|p|[ \\\r\né]){0,8}") {
            let is_whole = |line: String| !line.is_empty() && !line.contains(['\r', '\n']) && !line.ends_with('\\');
            prop_assert!(whole_command(&text).ok().is_none_or(is_whole));
        }
    }
}
