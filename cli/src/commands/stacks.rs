//! `gdbside stacks TARGET...`

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::time::Duration;

use anstream::AutoStream;
use clap::{Args, ValueHint};
use debug_core::stacks::{StacksRequest, findings};
use debug_core::{Context, Result};
use orchestrator::Target;

use crate::files::Files;
use crate::options::{FileOptions, SessionOptions, TargetOptions};
use crate::stacks::{Detail, Gathered, Gathering, html, json, text};
use crate::{report, status};

#[derive(Args)]
pub struct Stacks {
    /// Containers, services, pods, or `pid/N` for a process of this host and its descendants
    #[arg(value_name = "TARGET", required_unless_present = "selector")]
    targets: Vec<Target>,

    /// Show only the processes with this name or pid
    #[arg(long, value_name = "NAME|PID")]
    process: Option<String>,

    /// Look N times, 100 ms apart, to find the threads that spin
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100))]
    samples: u32,

    /// Show every frame, and shells and launchers too
    #[arg(long)]
    full: bool,

    /// Print every thread and finding as JSON
    #[arg(long)]
    json: bool,

    /// Also write one self-contained page, with the merged stack tree, search and source lines
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    html: Option<PathBuf>,

    /// Add the running kernels and where their threads are. This attaches the GPU's debugger, which pauses for seconds
    #[arg(long)]
    gpu: bool,

    /// With --gpu, use this debugger: oneapi, cuda, or an image that has one
    #[arg(long, value_name = "NAME|IMAGE", requires = "gpu")]
    toolkit: Option<String>,

    /// With --gpu, also stop a GPU that drives a display
    #[arg(long, requires = "gpu")]
    freeze_display: bool,

    /// Give up on a target after this long
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = crate::options::duration)]
    timeout: Duration,

    /// Run the sidecar privileged, for hosts that allow no less
    #[arg(long)]
    privileged: bool,

    #[command(flatten)]
    files: FileOptions,

    #[command(flatten)]
    place: TargetOptions,
}

impl Stacks {
    pub async fn run(mut self) -> Result<u8> {
        self.targets.extend(self.place.selected());
        if let [target] = &self.targets[..] {
            let mut defaults = self.place.defaults(target).await?;
            self.process = self.process.or(defaults.process.take());
            self.files = self.files.or(defaults);
        }
        let files = Files::new(&self.files);
        let request = StacksRequest {
            process: self.process,
            samples: self.samples,
            with_all_lines: self.full || self.json,
            with_gpu: self.gpu,
            with_sources: self.html.is_some(),
            with_debug_files: files.has_debug_files(),
        };
        let gathering = Gathering { request, files, timeout: self.timeout, privileged: self.privileged };
        let mut gathered = gathering.run(&self.targets, &self.place).await?;
        if self.gpu && !gathered.report.processes.is_empty() {
            let (toolkit, freeze_display, privileged) = (self.toolkit, self.freeze_display, self.privileged);
            let (files, timeout) = (self.files, Some(self.timeout));
            let options = SessionOptions { files, timeout, toolkit, freeze_display, privileged, ..Default::default() };
            if let Some(status) = gathered.add_kernels(&options).await {
                return Ok(status);
            }
        }
        let Gathered { report: stacks, failures, .. } = gathered;
        let findings = findings(&stacks);
        let detail = if self.full { Detail::Full } else { Detail::Brief };

        let mut output = Vec::new();
        if self.json {
            json::write(&mut output, &stacks, &findings, &failures);
        } else if !stacks.processes.is_empty() {
            // Straight to stdout, each stretch between two colour codes would be a write of its own.
            let mut stream = AutoStream::new(&mut output, AutoStream::choice(&std::io::stdout()));
            stream
                .write_all(text::render(&stacks, &findings, detail).as_bytes())
                .context("cannot render the stacks")?;
        }
        match std::io::stdout().write_all(&output) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            written => written.context("cannot write the stacks")?,
        }
        failures.iter().for_each(|failure| report::error(&failure.problem));
        if stacks.processes.is_empty() {
            return Ok(if failures.iter().all(|failure| failure.timed_out) {
                status::TIMED_OUT
            } else {
                status::OWN_FAILURE
            });
        }
        if let Some(path) = &self.html {
            let written = std::fs::write(path, html::render(&stacks, &findings, &failures, detail));
            let written = written.with_context(|| format!("cannot write {}", path.display()));
            written.map_err(|problem| problem.hint("give `--html` a file in a folder that you may write"))?;
            report::note(&format!("wrote {}", path.display()));
        }
        Ok(status::SUCCESS)
    }
}
