//! `gdbside manual DIR`, for whoever packages it.

use std::path::PathBuf;

use clap::{Args, CommandFactory};
use debug_core::{Context, Result};

use crate::status;

#[derive(Args)]
pub struct Manual {
    folder: PathBuf,
}

impl Manual {
    pub fn run(self) -> Result<u8> {
        clap_mangen::generate_to(crate::Arguments::command(), &self.folder)
            .with_context(|| format!("cannot write the man pages into {}", self.folder.display()))?;
        Ok(status::SUCCESS)
    }
}
