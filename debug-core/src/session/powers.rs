//! The capabilities that the debugger gets. It runs code that the target supplies, which must gain nothing by that.

use std::os::unix::fs::MetadataExt;

use procfs::process::Status;

use crate::protocol::{Placement, Site};
use crate::target::{self, Capabilities, Process, Refusal};

pub struct Powers {
    pub capabilities: Capabilities,
    /// Whether they reach processes that the target itself could not touch.
    pub exceed_targets: bool,
}

impl Powers {
    /// The least with which tracing the process really works.
    pub fn least(site: &Site, process: &Process, status: &Status) -> Result<Self, Refusal> {
        let own = Capabilities::own();
        // What a process may do inside a user namespace of its own, it may not do in ours.
        let is_peer = target::is_in_our_namespace(process.pid, "user");
        let targets = if is_peer { Capabilities::of(status) } else { Capabilities::NONE };
        // Root owns the memory of a process that has changed its user.
        let memory = std::fs::metadata(format!("/proc/{}/mem", process.pid));
        let is_dumpable = memory.is_ok_and(|memory| memory.uid() == status.euid);
        let tracing =
            Capabilities::SYS_PTRACE | if is_dumpable { Capabilities::NONE } else { Capabilities::DAC_OVERRIDE };

        let is_alone = site.placement == (Placement::Sidecar { shared_pids: false });
        let choices = if is_alone { [tracing, targets] } else { [targets, tracing] };
        let works = |capabilities: &Capabilities| {
            // SAFETY: `keep_only` makes nothing but system calls.
            unsafe { target::try_tracing_with(process.pid, || capabilities.keep_only()) }.is_ok()
        };
        let capabilities = choices.into_iter().map(|choice| choice & own).find(works);
        let capabilities = capabilities.ok_or_else(|| Refusal::of(process))?;
        let exceed_targets = !is_alone && !targets.contains(capabilities);
        // Here the target shares `/tmp`, and its user must not own the scripts of a debugger that has more power.
        if exceed_targets && site.placement == Placement::Host {
            let guardian = Process::read(nix::unistd::getppid().as_raw()).and_then(|guardian| guardian.status());
            guardian.ok().and_then(|own| target::become_user_of(&own).ok()).ok_or(Refusal::Unknown)?;
            let across_users = Capabilities::DAC_OVERRIDE | Capabilities::KILL;
            return Ok(Self { capabilities: (capabilities | across_users) & own, exceed_targets });
        }
        Ok(Self { capabilities, exceed_targets })
    }
}
