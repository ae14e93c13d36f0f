//! `gdbside doctor [TARGET]`

use std::io::Write;
use std::sync::Arc;

use clap::{ArgGroup, Args};
use debug_core::protocol::{Check, DoctorRequest, Status};
use debug_core::toolkit::AgentPayload;
use debug_core::{Context, Result};
use orchestrator::{Instance, Supplies, Target};

use crate::doctor::{Dialect, Report, diagnose};
use crate::options::TargetOptions;
use crate::{report, status};

#[derive(Args)]
#[command(group = ArgGroup::new("subject").args(["target", "selector"]))]
pub struct Doctor {
    /// What to examine [default: the engine, and the GPUs of its machine]
    target: Option<Target>,
    /// The process to examine, if not the one that `attach` would take
    #[arg(long, value_name = "NAME|PID", requires = "subject")]
    process: Option<String>,
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
    /// Do not run the target's sycl-ls, which starts its GPU driver and can take seconds
    #[arg(long)]
    no_sycl_ls: bool,
    /// Examine from a privileged sidecar, as a session with this option would
    #[arg(long)]
    privileged: bool,
    #[command(flatten)]
    options: TargetOptions,
}

impl Doctor {
    pub async fn run(mut self) -> Result<u8> {
        self.target = self.target.or(self.options.selected());
        if let Some(target) = &self.target {
            self.process = self.process.or(self.options.defaults(target).await?.process);
        }
        let supplies = Supplies { agent: Arc::new(AgentPayload::new()?), toolkit: None, privileged: self.privileged };
        let request =
            DoctorRequest { process: self.process.clone(), idle: self.target.is_none(), sycl_ls: !self.no_sycl_ls };
        let report = match &self.target {
            Some(target) => self.of_target(target, &supplies, request).await?,
            None => of_engine(&self.options, &supplies, request).await,
        };
        let dialect = self.target.as_ref().map_or(Dialect::Docker, Dialect::of);
        let text = if self.json { report.json(dialect) } else { report.text(dialect) };
        anstream::stdout().write_all(text.as_bytes()).context("cannot write the checks")?;
        Ok(if report.is_ready() { status::SUCCESS } else { status::FAILED })
    }

    async fn of_target(&self, target: &Target, supplies: &Supplies, request: DoctorRequest) -> Result<Report> {
        let instances = self.options.resolve(target).await?;
        let instance = &*instances[0];
        if instances.len() > 1 {
            report::note(&format!("examining `{}`, the first of {}", instance.name(), instances.len()));
        }
        let reached = match (instance.engine(), Dialect::of(target)) {
            (Some(engine), _) => Check::ok("engine", format!("`{}` runs on {engine}", instance.name())),
            (None, Dialect::Shell) => Check::skip("engine", "a process of this host needs none"),
            (None, _) => Check::ok("engine", format!("`{}` runs", instance.name())),
        };
        Ok(Report::new(vec![reached], diagnose(instance, supplies, request).await, instance.engine()).await)
    }
}

async fn of_engine(options: &TargetOptions, supplies: &Supplies, request: DoctorRequest) -> Report {
    let reached = async {
        let engine = options.engine().await?;
        Ok((engine.describe().await?, engine))
    };
    let (description, engine) = match reached.await {
        Ok(reached) => reached,
        Err(problem) => return Report { checks: vec![Check::failure("engine", problem)], reaches_gpu: false },
    };
    let examine = async |idle: &dyn Instance| diagnose(idle, supplies, request).await;
    let diagnosis = engine.with_idle_container(supplies, examine).await;
    let mut report = Report::new(vec![Check::ok("engine", description)], diagnosis, Some(&engine)).await;
    // No one has asked for this machine's GPU, so the engine is ready without it.
    for check in report.checks.iter_mut().filter(|check| check.failed() && check.id.starts_with("gpu-")) {
        check.status = Status::Warn;
    }
    report
}
