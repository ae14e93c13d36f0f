//! Which of the user's files an agent may have.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use orchestrator::Defaults;

#[derive(Args, Clone, Default)]
pub struct FileOptions {
    /// Take sources from this folder [default: the files that git tracks here]
    #[arg(long = "source", value_name = "DIR", value_parser = folder, value_hint = ValueHint::DirPath)]
    pub sources: Vec<PathBuf>,

    /// Take debug information from this file or folder, matched by build id
    #[arg(long, value_name = "PATH", value_parser = existing, value_hint = ValueHint::AnyPath)]
    pub symbols: Vec<PathBuf>,
}

impl FileOptions {
    /// Fills in what the command line leaves open.
    pub fn or(self, defaults: Defaults) -> Self {
        let either = |given: Vec<PathBuf>, default| if given.is_empty() { default } else { given };
        Self { sources: either(self.sources, defaults.sources), symbols: either(self.symbols, defaults.symbols) }
    }
}

fn existing(path: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(path)
}

fn folder(path: &str) -> std::io::Result<PathBuf> {
    existing(path).and_then(|path| path.read_dir().map(|_| path))
}
