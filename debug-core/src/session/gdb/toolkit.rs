//! Which debugger a session starts, and from where: gdb, gdb-oneapi or cuda-gdb.

use std::path::PathBuf;

use crate::Result;
use crate::session::{Session, View};
use crate::toolkit::{self, INTEL_SERVER, Installation, Supplied};

/// Paths are as the debugger names them.
pub struct Toolkit {
    pub debugger: PathBuf,
    /// `None` for a debugger that runs as it was installed.
    pub folder: Option<PathBuf>,
    /// What this very debugger needs in its environment.
    pub variables: Vec<(&'static str, String)>,
}

impl Toolkit {
    pub fn find(session: &Session) -> Result<Self> {
        let gpu = session.gpu.as_ref();
        let in_target = gpu.and_then(|gpu| gpu.in_target.as_ref());
        let vendor = gpu.filter(|_| in_target.is_none()).map(|gpu| gpu.vendor);
        let supplied = Supplied::find(&session.request.toolkit, vendor)?;
        let lay_out = || Ok(session.view.agents(supplied.folder(session.workspace.path("toolkit"))?));
        let (mut toolkit, servers) = match (in_target, &supplied) {
            (Some(own), _) => {
                let (mut toolkit, servers) = Self::installed(own);
                toolkit.variables.push(("SHELL", lay_out()?.join("bin/sh").display().to_string()));
                toolkit.variables.extend(
                    session.process.environment().unwrap_or_default().remove("PATH").map(|path| ("PATH", path)),
                );
                (toolkit, servers)
            }
            (None, Supplied::Installed(debugger)) if session.view != View::Chroot => {
                Self::installed(debugger.installation())
            }
            (None, _) => {
                let folder = lay_out()?;
                let servers = toolkit::ways_to_start(&folder, INTEL_SERVER).into();
                (Self { debugger: folder.join("bin/gdb"), folder: Some(folder), variables: Vec::new() }, servers)
            }
        };
        // Also where gdb-oneapi is to debug only the CPU, Intel's script would quit it for want of a shell.
        toolkit.variables.push(("INTELGT_AUTO_ATTACH_DISABLE", "1".into()));
        toolkit.variables.extend(gpu.iter().flat_map(|gpu| gpu.environment(session, &servers)));
        Ok(toolkit)
    }

    fn installed(installation: &Installation) -> (Self, Vec<Vec<PathBuf>>) {
        let variables = installation.environment().into_iter().map(|(name, path)| (name, path.display().to_string()));
        let toolkit = Self { debugger: installation.debugger.clone(), folder: None, variables: variables.collect() };
        (toolkit, installation.server.iter().map(|server| vec![server.clone()]).collect())
    }
}
