//! `gdbside completions SHELL`

use std::io::Write;

use clap::{Args, CommandFactory};
use debug_core::{Context, Result};

use crate::status;

#[derive(Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<u8> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Arguments::command(), "gdbside", &mut script);
        std::io::stdout().write_all(&script).context("cannot write the completions")?;
        Ok(status::SUCCESS)
    }
}
