//! A debugger session: the agent starts gdb in the target's view, relays its console, and answers for the target
//! however gdb or the client end.
//!
//! gdb does the debugging. The agent follows it in two ways: through a second interpreter, which reports breakpoints
//! and stops (`gdb::observer`), and by holding a few of its system calls (`watch`).

mod captured;
mod files;
mod gdb;
mod gpu;
mod pause;
mod powers;
mod rescue;
pub mod serve;
mod supervisor;
mod thread_db;
mod view;
mod watch;
mod workspace;

use std::sync::Arc;
use std::time::Instant;

use self::powers::Powers;
pub use self::rescue::take_over;
use self::thread_db::ThreadDb;
use self::view::{Entrance, View};
use self::workspace::Workspace;
pub use self::workspace::remove_workspaces_of;
use crate::agent::Client;
use crate::hold::{self, WantedProgram};
use crate::protocol::{SessionEvent, SessionRequest, Site, Start};
use crate::root::Root;
use crate::target::{self, Module, Process};
use crate::{Context, Result};

/// What is settled before the debugger starts.
struct Session {
    client: Arc<Client>,
    site: Site,
    request: SessionRequest,
    deadline: Option<Instant>,
    process: Process,
    root: Root,
    /// Those mapped at the start.
    modules: Vec<Module>,
    powers: Powers,
    view: View,
    workspace: Workspace,
    /// `None` where only CPU code is debugged.
    gpu: Option<gpu::Gpu>,
    /// Set where the process is in a bundle.
    captured: Option<captured::Captured>,
}

impl Session {
    /// cuda-gdb attaches and detaches by calling functions in the program, which dies if that is cut short.
    fn debugs_cuda(&self) -> bool {
        self.gpu.as_ref().is_some_and(|gpu| gpu.vendor == crate::protocol::Vendor::Nvidia)
    }

    fn entrance(&self) -> Entrance {
        Entrance { view: self.view, pid: self.process.pid, capabilities: self.powers.capabilities }
    }

    /// Whether the program was started for this session, and ends with it.
    fn owns_program(&self) -> bool {
        matches!(self.request.start, Start::Held { keep: false, .. })
    }

    /// Where the agent sees the target's root.
    fn root_path(&self) -> std::path::PathBuf {
        self.captured
            .as_ref()
            .map_or_else(|| format!("/proc/{}/root", self.process.pid).into(), |it| it.sysroot.clone())
    }
}

pub fn run(client: &Arc<Client>, site: Site, request: SessionRequest) -> Result<()> {
    let deadline = request.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    if let Start::Captured { bundle, trusted } = request.start.clone() {
        return match captured::prepare(client, site, request, deadline, (&bundle, trusted)) {
            Ok(session) => supervisor::supervise(&Arc::new(session), rescue::Continued::default()),
            Err(problem) => client.is_finishing().then_some(()).ok_or(problem),
        };
    }
    let Some(process) = find_process(client, &site, &request)? else { return Ok(()) };
    let continued = rescue::Continued::on_drop(&process, &request.start);
    let session = prepare(client, site, request, deadline, process)?;
    let gpu::Choice::Debug(gpu, lines) = gpu::choose(&session)? else { return Ok(()) };
    if gpu.is_none() && session.request.gpu.is_required {
        return Err(crate::Problem::new(lines.join("; ")));
    }
    lines.into_iter().for_each(|line| client.note(line));
    let session = Arc::new(Session { gpu, ..session });
    let _traces = gpu::Traces::of(&session);
    if let Some(note) = limits_of_view(&session) {
        client.note(note);
    }
    supervisor::supervise(&session, continued)
}

fn find_process(client: &Arc<Client>, site: &Site, request: &SessionRequest) -> Result<Option<Process>> {
    let name = request.process.as_deref();
    match &request.start {
        Start::Attach => {
            target::choose(site, &target::processes(site), name, |several| client.choose_process(several)).map(Some)
        }
        Start::Captured { .. } => Ok(None),
        Start::Held { command, keep, .. } => {
            let holder = hold::find_holder(site)?;
            if gpu::set_up(client, site, request, &holder) {
                return Ok(None);
            }
            client.event(SessionEvent::Released);
            if !keep {
                let first = holder.pid;
                client.once_gone(move || hold::end_process(first));
            }
            hold::start(client, site, &holder, &WantedProgram { name, command: command.as_deref() })
        }
    }
}

fn prepare(
    client: &Arc<Client>,
    site: Site,
    request: SessionRequest,
    deadline: Option<Instant>,
    process: Process,
) -> Result<Session> {
    let cannot = format!("cannot debug {process} in {}", site.description);
    process.require_native().map_err(|problem| problem.during(&cannot))?;
    let status = process.status().context(&cannot)?;
    target::become_user_of(&status).context("cannot take on the target's user")?;
    let powers = Powers::least(&site, &process, &status).map_err(|refusal| {
        if refusal == target::Refusal::TracedFromOutside {
            client.event(SessionEvent::HiddenTracer { pid: process.pid, started: target::started(process.pid) });
        }
        refusal.problem(&site, &process)
    })?;
    let root = Root::of_process(process.pid).context(&cannot)?;
    let modules = target::modules(process.pid, &root).context(&cannot)?;
    let view = View::choose(&site, &process, &root, &powers);
    let workspace = Workspace::new(&request)?;
    Ok(Session {
        client: client.clone(),
        site,
        request,
        deadline,
        process,
        root,
        modules,
        powers,
        view,
        workspace,
        gpu: None,
        captured: None,
    })
}

/// What the session lacks because the target's own helpers for a debugger cannot be used.
fn limits_of_view(session: &Session) -> Option<String> {
    let lost = "thread-local variables of libraries that were loaded later may be unavailable";
    if !session.view.runs_targets_code() {
        return Some(format!(
            "gdb has more power here than the target, so it runs none of the target's code: \
             its pretty printers are not loaded, and {lost}"
        ));
    }
    matches!(ThreadDb::choose(session), ThreadDb::Substitute)
        .then(|| format!("the target has no libthread_db: all threads are listed, but {lost}"))
}
