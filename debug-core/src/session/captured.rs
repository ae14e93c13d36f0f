//! A session on a process that `catch` captured. The bundle is unpacked, and its sysroot stands for the target's root.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use super::{Powers, Session, View, Workspace, workspace};
use crate::agent::Client;
use crate::bundle::{self, ProcessRecord, SYSROOT};
use crate::elf::Summary;
use crate::protocol::{SessionRequest, Site};
use crate::root::Root;
use crate::target::{self, Capabilities, Module, Process};
use crate::{Context, Problem, Result};

/// No process can have it, so all that a session would do to a live one fails harmlessly.
const NO_PID: i32 = i32::MAX;
const MAX_FRAMES_PASSED: usize = 1000;

pub struct Captured {
    pub sysroot: PathBuf,
    /// The process's working folder.
    pub folder: PathBuf,
    /// gdb's commands that read the program and the core.
    pub load: String,
    frame: Option<u64>,
}

impl Captured {
    /// gdb's commands that select the frame in which the program went wrong, if gdb sees it too.
    /// gdb has shown the innermost one already.
    pub fn select_frame(&self) -> Vec<String> {
        let commands = |wanted| {
            // gdb reads expressions in the language of the frame, so these have no cast and no comparison.
            let is_another = format!("$sp - {wanted}");
            let count = format!(
                "set $_gdbside_up = $_gdbside_up + 1\nif $_gdbside_up - {MAX_FRAMES_PASSED}\nelse\nloop_break\nend"
            );
            [
                format!("set $_gdbside_up = 0\nwhile {is_another}\nup-silently\n{count}\nend"),
                format!("if {is_another}\nselect-frame 0\nelse\nif $_gdbside_up\nframe\nend\nend"),
            ]
        };
        self.frame.into_iter().flat_map(commands).collect()
    }
}

pub fn prepare(
    client: &Arc<Client>,
    mut site: Site,
    request: SessionRequest,
    deadline: Option<Instant>,
    (bundle, trusted): (&Path, bool),
) -> Result<Session> {
    // The guardian removes it with the workspace. It may be large, so TMPDIR says where it goes.
    let private = Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix(&workspace::own_prefix()).permissions(private).tempdir();
    let folder =
        folder.map_err(|error| Problem::caused("cannot unpack the bundle", &error).hint("check TMPDIR"))?.keep();
    let unpacked = Root::new(&folder).context("cannot unpack the bundle")?;
    let records = bundle::unpack(bundle, Some(&unpacked), &|| client.is_finishing())?.manifest.processes;
    site.description = format!("the bundle {}", bundle.display());
    let record = choose(client, &site, &records, request.process.as_deref())?;
    record.caveat().into_iter().for_each(|caveat| client.note(caveat));

    // The bundle chooses these names, so gdb's commands get links with plain ones.
    let workspace = Workspace::new(&request)?;
    let link = |entry: String, name: &str| {
        let real = unpacked.open(&entry).and_then(|_| unpacked.real_path(&entry)).map_err(|_| {
            Problem::new(format!("{} is damaged: it lacks `{entry}`", site.description)).hint("capture it again")
        })?;
        let name = name.replace(|it: char| !it.is_ascii_alphanumeric() && !"+-.".contains(it), "_");
        let destination = folder.join(real.strip_prefix("/").unwrap_or(&real));
        let place = Path::new(if entry == record.core { "captured" } else { "captured/program" }).join(name);
        workspace.root.link(&place, &destination).context("cannot prepare the debugger")?;
        Ok::<_, Problem>(workspace.path(place).display().to_string())
    };
    let process = Process { pid: NO_PID, ..as_process(record) };
    let name = process.executable.file_name().unwrap_or_default().to_string_lossy();
    let (program, core) =
        (link(format!("{SYSROOT}/{}", record.executable), &name)?, link(record.core.clone(), "core")?);

    // gdb warns of a program that was unpacked a second after its core.
    let _ = unpacked.open(&record.core).and_then(|core| core.set_modified(std::time::SystemTime::now()));

    let sysroot = folder.join(SYSROOT);
    let root = Root::new(&sysroot).context("the bundle has no files")?;
    let module = |path: &str| {
        let file = Summary::read(root.open(path).ok()?)?;
        Some(Module { path: path.into(), build_id: file.build_id.clone(), file: Some(file) })
    };
    let modules: Vec<Module> = record.modules.iter().filter_map(|record| module(&record.path)).collect();
    let has_script = |module: &Module| {
        root.exists(format!("{}-gdb.py", module.path.display()))
            || module.file.as_ref().is_some_and(|it| it.has_scripts)
    };
    if !trusted && modules.iter().any(has_script) {
        client.note("the bundle's pretty printers are code, and are not run; `--trust` would run them");
    }
    let load = format!("with confirm off -- file {program}\nwith suppress-cli-notifications on -- core-file {core}");
    let captured = Some(Captured { sysroot, folder: record.folder.clone().into(), load, frame: record.frame });
    let (powers, view) = (Powers { capabilities: Capabilities::NONE, exceed_targets: false }, View::Mirror { trusted });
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
        captured,
    })
}

fn choose<'a>(
    client: &Client,
    site: &Site,
    records: &'a [ProcessRecord],
    wanted: Option<&str>,
) -> Result<&'a ProcessRecord> {
    let processes: Vec<Process> = records.iter().map(as_process).collect();
    let chosen = target::choose(site, &processes, wanted, |several| client.choose_process(several))?;
    if wanted.is_none() && records.len() > 1 {
        let others: Vec<String> = processes[1..].iter().take(16).map(ToString::to_string).collect();
        client.note(format!("showing {chosen}; `--process` chooses {}", others.join(", ")));
    }
    Ok(records.iter().find(|record| record.pid == chosen.pid).expect("it was chosen among them"))
}

fn as_process(record: &ProcessRecord) -> Process {
    let ProcessRecord { pid, name, arguments, executable, .. } = record.clone();
    Process { pid, parent: 0, name, executable: executable.into(), arguments }
}
