//! The agent's part of `doctor`: every check that needs the process's own point of view. It stops nothing.

mod sycl_ls;

use crate::agent::Client;
use crate::gpu::{Survey, Viewpoint};
use crate::protocol::{Check, Diagnosis, DoctorRequest, Fix, Site, ToClient, Vendor};
use crate::root::Root;
use crate::target::{self, Process, Refusal};
use crate::toolkit::Installation;
use crate::{Context, Result};

pub fn run(client: &Client, site: &Site, request: &DoctorRequest) -> Result<()> {
    let processes = target::processes(site);
    // The ranks of a job are alike, and a shell that waits for its user has what their program will have.
    let process = match target::choose(site, &processes, request.process.as_deref(), |all| Some(all[0].pid)) {
        Err(_) if request.process.is_none() && !processes.is_empty() => processes[0].clone(),
        chosen => chosen?,
    };
    let status = process.status().with_context(|| format!("cannot read the status of {process}"))?;
    target::become_user_of(&status).with_context(|| format!("cannot become the user of {process}"))?;

    let mut diagnosis = Diagnosis { checks: vec![ptrace(site, &process, request)], ..Diagnosis::default() };
    match Viewpoint::of(&process) {
        Ok(view) if request.idle => {
            let survey = Survey::of_machine(&view);
            diagnosis.vendor = survey.vendor;
            diagnosis.checks.extend(survey.checks);
        }
        Ok(view) => {
            let survey = Survey::new(&view);
            let installation = survey.vendor.and_then(|vendor| Installation::find(vendor, &view));
            diagnosis.own_debugger = installation.map(|found| found.debugger.to_string_lossy().into());
            diagnosis.vendor = survey.vendor;
            diagnosis.checks.extend(survey.checks);
            diagnosis.checks.push(match request.sycl_ls {
                true => sycl_ls::check(&process, &view, survey.vendor),
                false => Check::skip(sycl_ls::ID, "left out, as asked"),
            });
            diagnosis.checks.push(debug_information(&process, &view.root, survey.vendor));
        }
        Err(error) => diagnosis.checks.push(Check::skip("gpu-device", format!("cannot look into {process}: {error}"))),
    }
    client.send(ToClient::Diagnosis(diagnosis));
    Ok(())
}

fn ptrace(site: &Site, process: &Process, request: &DoctorRequest) -> Check {
    let traced = || target::try_tracing(process.pid).map_err(|_| Refusal::of(process).problem(site, process));
    match process.require_native().and_then(|()| traced()) {
        Ok(()) if request.idle => Check::ok("ptrace", "a sidecar may trace a container's processes"),
        Ok(()) => Check::ok("ptrace", format!("{process} may be traced")),
        Err(problem) => Check::failure("ptrace", problem),
    }
}

fn debug_information(process: &Process, root: &Root, vendor: Option<Vendor>) -> Check {
    let (id, path) = ("debug-info", process.executable.display());
    let modules = target::modules(process.pid, root).unwrap_or_default();
    let Some(program) = modules.iter().find(|module| module.path == process.executable) else {
        return Check::skip(id, format!("cannot read the program of {process}"));
    };
    if program.has_debug_info(root) {
        return Check::ok(id, format!("{path} has debug information"));
    }
    let flags = if vendor == Some(Vendor::Nvidia) { "-g -G" } else { "-g -O0" };
    let build = program.build_id.as_ref().map(|id| format!(" (build id {id})")).unwrap_or_default();
    let fix = Fix::advice(format!("compile it with {flags}, or give a session its debug file with --symbols"));
    Check::warn(id, format!("{path}{build} has no debug information"), fix)
}
