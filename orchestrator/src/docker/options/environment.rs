//! `--env` and `--env-file`.

use debug_core::{Context, Problem, Result};

use super::{Parsed, each};
use crate::ContainerOptions;

/// Each variable once. `--env` goes before the files, and a later file before an earlier one.
pub fn variables(options: &ContainerOptions) -> Result<Vec<String>> {
    let mut all = Vec::new();
    for file in &options.env_files {
        let content = std::fs::read(file).with_context(|| format!("cannot read `--env-file {}`", file.display()))?;
        all.extend(lines(&content).map_err(|reason| {
            Problem::new(format!("cannot use `--env-file {}`: {reason}", file.display()))
                .hint("save it as UTF-8, with one NAME=VALUE on each line")
        })?);
    }
    all.extend(each("--env", "NAME=VALUE", &options.env, variable)?);
    Ok(last_of_each(all))
}

pub fn last_of_each(mut all: Vec<String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    all.reverse();
    all.retain(|variable| seen.insert(variable.split('=').next().unwrap_or_default().to_owned()));
    all.reverse();
    all
}

/// A bare name takes its value from here. With none here it stays bare, which unsets the image's.
fn variable(text: &str) -> Parsed<String> {
    match text.split_once('=') {
        _ if text.is_empty() || text.starts_with('=') => Err("it has no name".into()),
        Some(_) => Ok(text.into()),
        None => Ok(std::env::var(text).map_or(text.into(), |value| format!("{text}={value}"))),
    }
}

/// Values are taken as they stand: quotes and trailing spaces are part of them.
pub(super) fn lines(content: &[u8]) -> Parsed<Vec<String>> {
    let text = std::str::from_utf8(content).ok().filter(|text| !text.contains('\0')).ok_or("it is not UTF-8 text")?;
    let mut variables = Vec::new();
    for (line, number) in text.trim_start_matches('\u{feff}').lines().map(str::trim_start).zip(1..) {
        if line.contains('\r') {
            return Err(format!("line {number} ends in a carriage return alone"));
        }
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        if line.split('=').next().is_some_and(|name| name.contains(char::is_whitespace)) {
            return Err(format!("the name on line {number} holds a space"));
        }
        let variable = variable(line).map_err(|_| format!("line {number} has no name"))?;
        variables.extend(variable.contains('=').then_some(variable));
    }
    Ok(variables)
}
