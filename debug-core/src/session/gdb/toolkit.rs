//! Which debugger a session starts, and from where: gdb, gdb-oneapi or cuda-gdb.

use std::path::PathBuf;

use crate::Result;
use crate::session::gpu::Origin;
use crate::session::{Session, View};
use crate::toolkit::Supplied;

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
        let installation = match &supplied {
            Supplied::Installed(debugger) if session.view != View::Chroot => Some(debugger.installation()),
            _ => None,
        };
        let laid_out =
            installation.is_none().then(|| supplied.folder(session.workspace.path("toolkit"))).transpose()?;
        let folder = session.view.agents(laid_out.unwrap_or_default());

        // Also where gdb-oneapi is to debug only the CPU, Intel's script would quit it for want of a shell.
        let mut variables = vec![("INTELGT_AUTO_ATTACH_DISABLE", "1".into())];
        let origin = in_target.or(installation).map_or(Origin::Toolkit(&folder), Origin::Installed);
        variables.extend(gpu.iter().flat_map(|gpu| gpu.environment(session, &origin)));
        let Origin::Installed(installation) = origin else {
            return Ok(Self { debugger: folder.join("bin/gdb"), folder: Some(folder), variables });
        };
        variables.extend(installation.environment().into_iter().map(|(name, path)| (name, path.display().to_string())));
        if in_target.is_some() {
            variables.push(("SHELL", folder.join("bin/sh").display().to_string()));
            let path = session.process.environment().unwrap_or_default().remove("PATH");
            variables.extend(path.map(|path| ("PATH", path)));
        }
        Ok(Self { debugger: installation.debugger.clone(), folder: None, variables })
    }
}
