//! `gdbside lodge`, which the Kubernetes runtime starts in place of `gdbside agent`.

use std::sync::LazyLock;

use clap::Args;
use debug_core::Result;
use debug_core::toolkit::lodging;
use tokio::runtime::Runtime;

use crate::status;

#[derive(Args)]
pub struct Lodge {
    folder: String,
    agent: String,
    toolkit: Option<String>,
}

impl Lodge {
    pub fn run(self, runtime: &LazyLock<Runtime>) -> Result<u8> {
        let lease = lodging::lodge(&self.folder, &self.agent, self.toolkit.as_deref())?;
        let start_threads = || {
            lease.renew_until_exit();
            runtime.handle().clone()
        };
        debug_core::agent::serve(start_threads).map(|()| status::SUCCESS)
    }
}
