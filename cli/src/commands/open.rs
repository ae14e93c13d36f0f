//! `gdbside open BUNDLE`

use std::io::Write;
use std::path::PathBuf;

use clap::{Args, ValueHint};
use debug_core::{Problem, Result, bundle};

use crate::editor::mi::MiOptions;
use crate::options::SessionOptions;
use crate::session::Session;
use crate::session::wire::SessionEnd;
use crate::{report, status};

#[derive(Args)]
pub struct Open {
    /// A file that `gdbside catch` wrote
    #[arg(value_hint = ValueHint::FilePath)]
    bundle: PathBuf,
    /// Print the report that `catch` printed, and start no debugger
    #[arg(long, conflicts_with_all = ["mi", "commands"])]
    report: bool,
    /// Print that report as JSON
    #[arg(long, requires = "report")]
    json: bool,
    /// Run the bundle's pretty printers and libthread_db on this machine
    #[arg(long)]
    trust: bool,
    #[command(flatten)]
    pub session: SessionOptions,
    #[command(flatten)]
    mi: MiOptions,
}

impl Open {
    pub async fn run(self) -> Result<u8> {
        if self.report {
            return self.print_report().map(|()| status::SUCCESS);
        }
        self.mi.serve(&self.bundle.to_string_lossy(), &self.session, |tool| self.debug(tool)).await
    }

    pub async fn debug(&self, tool: Option<SessionEnd>) -> Result<u8> {
        Session::new(&self.session).driven_by(tool).open(self.bundle.clone(), self.trust).await
    }

    fn print_report(&self) -> Result<()> {
        let summary = bundle::unpack(&self.bundle, None, &|| false)?;
        let text = if self.json {
            let value: serde_json::Value = serde_json::from_slice(&summary.report_json).map_err(|error| {
                Problem::caused(format!("the report in {} is damaged", self.bundle.display()), &error)
                    .hint("leave `--json` out")
            })?;
            report::printable_json(format!("{value:#}\n"))
        } else {
            report::note(&format!("captured from `{}` at {}", summary.manifest.target, summary.manifest.created));
            report::printable(&String::from_utf8_lossy(&summary.report_text))
        };
        // A reader that has left is no failure.
        let _ = std::io::stdout().write_all(text.as_bytes());
        Ok(())
    }
}
