//! Lets a held container start, and stops its real program at the first instruction.
//!
//! The agent follows the entrypoint's forks and execs itself: gdb would stop for each helper, and read its symbols.

mod kill;
mod parent;
mod script;
mod wanted;

use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub use self::kill::end_process;
pub use self::wanted::WantedProgram;
use crate::agent::Client;
use crate::protocol::Site;
use crate::target::{self, Process, Refusal, Role, Tracee};
use crate::toolkit::HOLDER;
use crate::{Context, Problem, Result};

/// The runtime may still be on its way to executing the holder.
const HOLDER_PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_micros(300);

pub fn find_holder(site: &Site) -> Result<Process> {
    let deadline = Instant::now() + HOLDER_PATIENCE;
    while Instant::now() < deadline {
        if let Some(holder) = target::processes(site).into_iter().find(|process| process.name == HOLDER) {
            return Ok(holder);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Err(Problem::new(format!("{} did not start behind gdbside's holder", site.description))
        .hint("an image for another CPU cannot be debugged; otherwise, try again"))
}

/// Returns the wanted program, stopped by a SIGSTOP and not traced. `None` if the agent must finish first.
pub fn start(client: &Arc<Client>, site: &Site, holder: &Process, wanted: &WantedProgram) -> Result<Option<Process>> {
    target::become_user_of(&holder.status().context("the holder has ended")?).context("cannot change user")?;
    // When this thread ends, the kernel lets go of everything else that it traces.
    std::thread::scope(|scope| scope.spawn(|| follow(client, site, holder, wanted)).join().expect("it does not panic"))
}

fn follow(client: &Arc<Client>, site: &Site, holder: &Process, wanted: &WantedProgram) -> Result<Option<Process>> {
    let births = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
    ptrace::seize(Pid::from_raw(holder.pid), births | Options::PTRACE_O_TRACEEXEC)
        .map_err(|_| Refusal::of(holder).problem(site, holder))?;
    let mut passed_over = std::collections::HashSet::new();
    while !client.is_finishing() {
        let Some(tracee) = Tracee::poll_any() else {
            std::thread::sleep(POLL);
            continue;
        };
        if tracee.has_ended() && tracee.tid == holder.pid {
            return Ok(None);
        }
        if tracee.event() == Some(libc::PTRACE_EVENT_EXEC)
            && let Ok(process) = Process::read(tracee.tid)
        {
            if wanted.is(&process, holder.pid) {
                parent::keep_from_meddling(client, &process);
                // PID 1 takes a SIGSTOP from its own namespace only while it is traced.
                let pid = Pid::from_raw(process.pid);
                kill(pid, Signal::SIGSTOP)
                    .and_then(|()| ptrace::detach(pid, None))
                    .context("cannot hold the program")?;
                return Ok(Some(process));
            }
            let name = process.program();
            if process.role() == Role::Program && passed_over.insert(name.to_owned()) {
                client.note(format!("letting `{name}` run; `--process {name}` would debug it"));
            }
        }
        tracee.resume();
    }
    Ok(None)
}
