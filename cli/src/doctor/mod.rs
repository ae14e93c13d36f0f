//! The client's part of `doctor`: the engine and the debugger, around what the agent finds.

mod fixes;
mod render;

use debug_core::Result;
use debug_core::protocol::link::Lost;
use debug_core::protocol::{Check, Diagnosis, DoctorRequest, Fix, Status, Task, ToClient, Vendor};
use orchestrator::{Engine, Instance, Supplies};

pub use self::fixes::Dialect;
use crate::debuggers;

pub struct Report {
    pub checks: Vec<Check>,
    /// Whether a session would get into the GPU's kernels.
    pub reaches_gpu: bool,
}

impl Report {
    /// `first` are the checks of how the target was reached.
    pub async fn new(first: Vec<Check>, diagnosis: Result<Diagnosis>, engine: Option<&Engine>) -> Self {
        let Diagnosis { checks, vendor, own_debugger } = diagnosis.unwrap_or_else(|problem| Diagnosis {
            checks: vec![Check::failure("agent", problem)],
            ..Diagnosis::default()
        });
        let debugger = match vendor {
            Some(vendor) => gpu_debugger(vendor, own_debugger, engine).await,
            None => cpu_debugger(engine).await,
        };
        let has_debugger = vendor.is_some() && debugger.status == Status::Ok;
        let mut report = Self { checks: [first, checks, vec![debugger]].concat(), reaches_gpu: false };
        report.reaches_gpu = has_debugger && report.is_ready();
        report
    }

    pub fn is_ready(&self) -> bool {
        !self.checks.iter().any(Check::failed)
    }
}

pub async fn diagnose(instance: &dyn Instance, supplies: &Supplies, request: DoctorRequest) -> Result<Diagnosis> {
    let mut agent = instance.start_agent(supplies).await?;
    agent.request(Task::Doctor(request));
    let outcome = match agent.receive().await {
        Ok(ToClient::Diagnosis(diagnosis)) => Ok(diagnosis),
        Ok(ToClient::Done(Err(problem))) => Err(problem),
        Ok(_) => Err(agent.explain(Lost::Garbled).await),
        Err(lost) => Err(agent.explain(lost).await),
    };
    drop(agent);
    outcome
}

async fn gpu_debugger(vendor: Vendor, own: Option<String>, engine: Option<&Engine>) -> Check {
    let name = vendor.debugger();
    if let Some(path) = own {
        return Check::ok("debugger", format!("{name}, the target's own {path}"));
    }
    match debuggers::find(vendor, engine).await {
        Some(found) => Check::ok("debugger", format!("{name}, {}", found.origin)),
        None => Check::warn(
            "debugger",
            format!("kernels need {name}, which is not in the target, in a built image or on this machine"),
            Fix::advice(debuggers::how_to_get(vendor)),
        ),
    }
}

async fn cpu_debugger(engine: Option<&Engine>) -> Check {
    match debuggers::for_cpu(engine).await {
        Some(found) => Check::ok("debugger", format!("gdb, {}", found.origin)),
        None if engine.is_some() => Check::warn(
            "debugger",
            "this machine has no gdb, so the first session builds an image with one",
            Fix::advice("sudo apt-get install gdb"),
        ),
        None => Check::fail("debugger", "this machine has no gdb", Fix::advice("sudo apt-get install gdb")),
    }
}
