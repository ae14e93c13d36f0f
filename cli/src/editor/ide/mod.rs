//! Writes what an editor needs to attach to a target with one key.

pub mod eclipse;
pub mod extension;
pub mod launch_json;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use debug_core::{Context, Result};
use orchestrator::Target;
use serde_json::{Map, Value};

use super::dap::configuration;
use crate::options::{SessionOptions, TARGET_HELP, TargetOptions};

/// The target and the options of an `attach`, checked but kept as they were typed.
pub struct AttachLine {
    target: Target,
    /// Not with `-l`, which is among the options.
    is_named: bool,
    /// A flag has no values.
    options: Vec<(Arg, Vec<String>)>,
}

impl Args for AttachLine {
    fn augment_args(command: Command) -> Command {
        let target = Arg::new("target").value_name("TARGET").value_parser(value_parser!(Target)).help(TARGET_HELP);
        let command = command.arg(target.required_unless_present("selector").conflicts_with("selector"));
        SessionOptions::augment_args(TargetOptions::augment_args(command)).mut_arg("batch", |batch| batch.hide(true))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for AttachLine {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |option: &Arg| {
            let id = option.get_id().as_str();
            configuration::key(option).filter(|_| matches.value_source(id) == Some(ValueSource::CommandLine))?;
            let values = matches.get_raw(id)?.filter(|_| option.get_action().takes_values());
            Some((option.clone(), values.map(|value| value.to_string_lossy().into()).collect()))
        };
        let options = Self::augment_args(Command::new("attach")).get_arguments().filter_map(given).collect();
        let named = matches.get_one::<Target>("target").cloned();
        Ok(Self {
            target: TargetOptions::from_arg_matches(matches)?.target(&named),
            is_named: named.is_some(),
            options,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}

impl AttachLine {
    pub fn name(&self) -> String {
        format!("gdbside: {}", self.target)
    }

    fn named(&self) -> Option<String> {
        self.is_named.then(|| self.target.to_string())
    }

    /// As the debug adapter reads it.
    pub fn configuration(&self) -> Map<String, Value> {
        let own = [("name", self.name()), ("type", "gdbside".into()), ("request", "attach".into())].into_iter();
        let own =
            own.chain(self.named().map(|target| ("target", target))).map(|(key, value)| (key.into(), value.into()));
        let options = self.options.iter().filter_map(|(option, values)| {
            let value = match (option.get_action(), &values[..]) {
                (_, []) => true.into(),
                (ArgAction::Set, [value]) => value.clone().into(),
                _ => values.clone().into(),
            };
            Some((configuration::key(option)?, value))
        });
        own.chain(options).collect()
    }

    /// What follows `attach` on a command line.
    fn words(&self) -> Vec<String> {
        let options = self.options.iter().flat_map(|(option, values)| {
            let long = option.get_long().unwrap_or_default();
            let flag = values.is_empty().then(|| format!("--{long}"));
            values.iter().map(move |value| format!("--{long}={value}")).chain(flag)
        });
        self.named().into_iter().chain(options).collect()
    }
}

/// This executable, for an editor whose `PATH` is not the shell's. A link on `PATH` outlasts an upgrade.
fn executable() -> Result<PathBuf> {
    let own = std::env::current_exe().context("cannot find gdbside's own executable")?;
    let is_own = |linked: &PathBuf| linked.canonicalize().is_ok_and(|real| real == own);
    Ok(which::which("gdbside").ok().filter(is_own).unwrap_or(own))
}

fn save(file: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let saved = std::fs::create_dir_all(file.parent().unwrap_or(file)).and_then(|()| replace(file, contents.as_ref()));
    let saved = saved.with_context(|| format!("cannot write {}", file.display()));
    saved.map_err(|problem| problem.hint("run this in your project's folder, as a user who may write there"))
}

/// A full disk must not cost the user the file that was there. A link to it stays one.
fn replace(file: &Path, contents: &[u8]) -> io::Result<()> {
    let Ok(old) = file.canonicalize() else { return std::fs::write(file, contents) };
    let permissions = File::options().write(true).open(&old)?.metadata()?.permissions();
    let mut new = tempfile::NamedTempFile::new_in(old.parent().unwrap_or(&old))?;
    new.write_all(contents)?;
    new.as_file().set_permissions(permissions)?;
    Ok(new.persist(old).map(drop)?)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_file_that_is_replaced_keeps_its_link_and_its_mode() {
        let folder = tempfile::tempdir().unwrap();
        let (shared, link) = (folder.path().join("shared"), folder.path().join("link"));
        save(&shared, "old").unwrap();
        fs::set_permissions(&shared, fs::Permissions::from_mode(0o664)).unwrap();
        symlink(&shared, &link).unwrap();
        save(&link, "new").unwrap();
        assert_eq!(fs::read_to_string(&shared).unwrap(), "new");
        assert_eq!(fs::metadata(&shared).unwrap().permissions().mode() & 0o777, 0o664);
    }
}
