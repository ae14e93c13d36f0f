//! `gdbside clean [--dry-run]`

use std::io::Write;
use std::sync::Arc;

use clap::Args;
use debug_core::Result;
use orchestrator::Engine;

use crate::{report, status};

#[derive(Args)]
pub struct Clean {
    /// List what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

impl Clean {
    pub async fn run(self) -> Result<u8> {
        // First, since a user of clusters may have no engine.
        if let Some(cache) = orchestrator::cache_folder().filter(|_| !self.dry_run) {
            let _ = std::fs::remove_dir_all(cache);
        }
        let engine = Engine::connect(Arc::new(report::Stderr)).await?;
        let leftovers = engine.leftovers().await?;
        if leftovers.is_empty() {
            report::note("nothing to remove");
        }
        let (verb, mut status) = (if self.dry_run { "would remove" } else { "removed" }, status::SUCCESS);
        for leftover in &leftovers {
            match if self.dry_run { Ok(()) } else { engine.remove(leftover).await } {
                // A reader that has left is no reason to stop halfway.
                Ok(()) => drop(writeln!(std::io::stdout(), "{verb} {}", report::printable(&leftover.to_string()))),
                Err(problem) => {
                    report::error(&problem);
                    status = status::OWN_FAILURE;
                }
            }
        }
        Ok(status)
    }
}
