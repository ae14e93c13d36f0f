//! `gdbside demo`

use std::sync::Arc;

use clap::Args;
use debug_core::Result;
use orchestrator::{Launch, Subject, Target};

use crate::example::Example;
use crate::options::{SessionOptions, TargetOptions};
use crate::report;
use crate::session::Session;

#[derive(Args)]
pub struct Demo {
    #[command(flatten)]
    session: SessionOptions,
}

impl Demo {
    pub async fn run(mut self) -> Result<u8> {
        let runtime = TargetOptions::default().runtime(&Target::Container("demo".into())).await?;
        let example = Arc::new(Example::build()?);
        self.session.files.sources.push(example.folder().into());
        if self.session.breakpoints.is_empty() {
            self.session.breakpoints.push("GetDim".into());
        }
        if !self.session.batch {
            report::note("at the prompt, try `print wi`, `backtrace`, `next`, `continue` and `quit`");
        }
        let (command, options) = (vec![Example::program()], example.options.clone());
        let launch = Launch { subject: Subject::Files(example), command, options, terminal: None, keep: false };
        Session::new(&self.session).run(&*runtime, launch).await
    }
}
