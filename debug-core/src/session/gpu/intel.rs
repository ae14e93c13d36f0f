//! Works out how to start gdbserver-ze on the target's own GPU driver.

use std::collections::HashMap;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde::Serialize;

use super::text;
use crate::gpu::server_environment;
use crate::session::view::{Entrance, View};
use crate::target::Process;
use crate::toolkit::{INTEL_SERVER, Installation};

const TRIAL_SECONDS: u32 = 10;

/// Where a debugger and its server are, as they name it.
pub enum Origin<'a> {
    Toolkit(&'a Path),
    Installed(&'a Installation),
}

#[derive(Serialize)]
pub struct IntelServer {
    pub command: Vec<String>,
    pub environment: HashMap<String, String>,
}

impl IntelServer {
    pub fn new(origin: &Origin, process: &Process, entrance: Entrance) -> Self {
        // Outside the target's root its paths mean nothing, and the server takes this machine's driver.
        let is_inside = matches!(entrance.view, View::Chroot | View::Shared);
        let programs = process.environment().ok().filter(|_| is_inside).unwrap_or_default();
        let mut environment = server_environment(&programs);
        let targets = environment.get("LD_LIBRARY_PATH").cloned();
        let path = |folders: [Option<String>; 2]| folders.into_iter().flatten().collect::<Vec<_>>().join(":");
        let command = match origin {
            Origin::Installed(installation) => {
                let private = installation.private_prefix.as_ref().map(|prefix| text(&prefix.join("lib")));
                environment.insert("LD_LIBRARY_PATH".into(), path([targets, private]));
                installation.server.iter().map(PathBuf::as_path).map(text).collect()
            }
            Origin::Toolkit(folder) => {
                let [server, loader, libraries] =
                    [&format!("libexec/{INTEL_SERVER}"), "lib/ld.so", "lib"].map(|part| text(&folder.join(part)));
                // The driver was built for the target's C and C++ libraries. Only where those are too old for the
                // server does it get the toolkit's.
                let trial = entrance.command(&server).and_then(|mut command| {
                    // SAFETY: it makes one system call. The target's libraries must not keep the agent waiting.
                    unsafe { command.pre_exec(|| Ok(_ = nix::unistd::alarm::set(TRIAL_SECONDS))) };
                    command.arg("--version").env_clear().envs(&environment);
                    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status()
                });
                match trial {
                    Ok(status) if status.success() => vec![server],
                    _ => vec![loader, "--library-path".into(), path([Some(libraries), targets]), server],
                }
            }
        };
        Self { command: command.into_iter().chain(["--multi", "--once", "-"].map(String::from)).collect(), environment }
    }
}
