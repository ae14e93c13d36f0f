//! `gdbside completions SHELL`

use std::io::Write;

use clap::{Args, Command, CommandFactory};
use debug_core::{Context, Result};

use crate::status;

#[derive(Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<u8> {
        let mut script = Vec::new();
        // clap's generators would offer hidden subcommands too.
        let all = crate::Arguments::command();
        let mut public = Command::new("gdbside")
            .version(env!("CARGO_PKG_VERSION"))
            .args(all.get_arguments())
            .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()));
        clap_complete::generate(self.shell, &mut public, "gdbside", &mut script);
        std::io::stdout().write_all(&script).context("cannot write the completions")?;
        Ok(status::SUCCESS)
    }
}
