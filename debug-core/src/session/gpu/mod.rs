//! Chooses the session's debugger by the GPU that the program uses, and says what can be debugged.
//!
//! A sidecar starts with plain gdb, so a CPU session pays nothing. Where that will not do, the agent makes a wish
//! before it has touched the program, and a client that can grant it starts over.

mod cuda;
mod intel;

use std::path::{Path, PathBuf};

use super::{Session, View};
use crate::agent::Client;
use crate::elf;
use crate::gpu::{SetUp, Survey, Viewpoint};
use crate::protocol::{Placement, Question, SessionRequest, Site, Start, Vendor, Wish};
use crate::target::{self, Process};
use crate::toolkit::{Installation, Supplied};
use crate::{Problem, Result};

pub use self::cuda::Traces;
pub use self::intel::{IntelServer, Origin};

/// What `help gdbside` prints, for every gdb.
pub const HELP: &str = include_str!("help.gdb");

/// A vendor's debugger, which the session uses on the GPU.
pub struct Gpu {
    pub vendor: Vendor,
    /// `None` where it is the toolkit's.
    pub in_target: Option<Installation>,
}

pub enum Choice {
    /// With the lines that tell the user what can be debugged, and why.
    Debug(Option<Gpu>, Vec<String>),
    /// The client has granted a wish.
    StartOver,
}

/// Asks for what a held program lacks. True if the client then starts it over.
pub fn set_up(client: &Client, site: &Site, request: &SessionRequest, holder: &Process) -> bool {
    let (Ok(mut view), Start::Held { command, .. }) = (Viewpoint::of(holder), &request.start) else { return false };
    if view.has_gpu_nodes() {
        let programs = holder.arguments.get(1).into_iter().chain(command).filter_map(|word| view.find_program(word));
        let linked = programs.filter_map(|program| view.root.open(program).ok()).flat_map(elf::linked_libraries);
        let linked: Vec<PathBuf> = linked.map(PathBuf::from).collect();
        view.libraries.extend(linked);
    }
    let SetUp { fixes, vendor } = SetUp::new(&view, request.gpu.offload, request.gpu.may_add_devices);
    let is_at_hand = |&vendor: &Vendor| {
        Supplied::holds(&request.toolkit, vendor) || own_debugger(site, request, vendor, &view).is_some()
    };
    let wish = Wish { pid: holder.pid, fixes, debugger: vendor.filter(|vendor| !is_at_hand(vendor)) };
    (!wish.fixes.is_empty() || wish.debugger.is_some()) && client.agrees(Question::Gpu(wish))
}

fn own_debugger(site: &Site, request: &SessionRequest, vendor: Vendor, view: &Viewpoint) -> Option<Installation> {
    // On the user's own machine, a process does not get to say which program gdbside runs.
    let may_use = !request.gpu.toolkit_is_chosen && site.placement != Placement::Host;
    Installation::find(vendor, view).filter(|_| may_use)
}

pub fn choose(session: &Session) -> Result<Choice> {
    let view = match Viewpoint::of(&session.process) {
        Ok(view) => view,
        Err(error) => return Ok(only_cpu(format!("cannot see what GPU the program has: {error}"))),
    };
    let survey = Survey::new(&view);
    match survey.verdict().and_then(|vendor| reachable(session, vendor)) {
        Ok(vendor) => Ok(find_debugger(session, vendor, &view, &survey)),
        // cuda-gdb cannot be kept off the GPU, and an attach that fails can leave the program hanging.
        Err(reason)
            if view.loaded("libcud").is_some() && Supplied::has_only(&session.request.toolkit, Vendor::Nvidia) =>
        {
            Err(Problem::new(format!("cannot debug {} with cuda-gdb: {reason}", session.process))
                .hint("mend that, or debug its CPU code with plain gdb: install it, or pass `--toolkit IMAGE`"))
        }
        Err(reason) => Ok(only_cpu(reason)),
    }
}

fn only_cpu(reason: String) -> Choice {
    Choice::Debug(None, vec![format!("only CPU code can be debugged: {reason}")])
}

/// Whether the debugger can run where the GPU's driver needs it to.
fn reachable(session: &Session, vendor: Vendor) -> Result<Vendor, String> {
    let name = vendor.debugger();
    if matches!(session.view, View::Mirror { .. }) && session.site.placement != Placement::Host {
        Err(format!("{name} has to run among the target's files, which this sidecar cannot safely do"))
    } else if vendor == Vendor::Nvidia && !target::is_in_our_namespace(session.process.pid, "pid") {
        Err(format!("{name} has to run in the program's pid namespace; name its container, not its pid"))
    } else {
        Ok(vendor)
    }
}

fn find_debugger(session: &Session, vendor: Vendor, view: &Viewpoint, survey: &Survey) -> Choice {
    let Session { client, site, request, process, .. } = session;
    let name = vendor.debugger();
    let in_target = own_debugger(site, request, vendor, view);
    if in_target.is_none() && !Supplied::holds(&request.toolkit, vendor) {
        let wish = Wish { pid: process.pid, fixes: Vec::new(), debugger: Some(vendor) };
        if matches!(request.start, Start::Attach) && client.agrees(Question::Gpu(wish)) {
            return Choice::StartOver;
        }
        let places = match request.gpu.toolkit_is_chosen {
            true => "the toolkit",
            false => "the target, a built image or this machine",
        };
        let next = "`gdbside doctor` says how to get it";
        return only_cpu(format!("the GPU is ready, but {name} is not in {places}; {next}"));
    }
    if let Some(display) = survey.checks.iter().find(|check| check.id == "gpu-display")
        && !request.gpu.may_freeze_display
        && !client.agrees(Question::Confirm(format!("{}. Stop its kernels anyway?", display.detail)))
    {
        return only_cpu(format!("{}; `--freeze-display` allows that", display.detail));
    }
    let warnings = survey.warnings().filter(|check| check.id != "gpu-display");
    let line = format!("GPU and CPU code can be debugged, with {name}: {}", survey.grounds());
    let lines = [line].into_iter().chain(warnings.map(|check| check.detail.clone())).collect();
    Choice::Debug(Some(Gpu { vendor, in_target }), lines)
}

impl Gpu {
    /// What the debugger needs in its environment.
    pub fn environment(&self, session: &Session, origin: &Origin) -> Vec<(&'static str, String)> {
        match self.vendor {
            Vendor::Intel => {
                let server = IntelServer::new(origin, &session.process, session.entrance());
                vec![("GDBSIDE_SERVER", serde_json::to_string(&server).expect("it holds only text"))]
            }
            Vendor::Nvidia => cuda::environment(session),
        }
    }

    /// The scripts to load before attaching, with their file names.
    pub fn scripts(&self) -> &'static [(&'static str, &'static str)] {
        match self.vendor {
            Vendor::Intel => &[("intel.py", include_str!("intel.py"))],
            Vendor::Nvidia => &[("cuda.py", include_str!("cuda.py")), ("cuda.gdb", include_str!("cuda.gdb"))],
        }
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
