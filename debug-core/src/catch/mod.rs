//! `catch`: waits for a crash or a hang, and sends the client all that goes into a bundle.
//!
//! The agent writes the core itself, so neither the host's `core_pattern` nor the target's limits matter. It stores
//! nothing: each block is read, compressed and sent.

mod cause;
mod contents;
mod core;
mod crash;
mod fault;
mod held;
mod idle;
mod link_map;
mod live;
mod outbox;
mod pace;
mod progress;
mod tracer;
mod watch;

use self::tracer::Tracer;
use self::watch::{Verdict, Watch};
use crate::agent::Client;
use crate::protocol::{CatchEvent, CatchRequest, Site, ToClient, Trigger};
use crate::stacks::{self, StacksRequest};
use crate::target::{self, Process};
use crate::{Context, Result, hold};

struct Catch<'a> {
    client: &'a Client,
    site: &'a Site,
    request: &'a CatchRequest,
}

pub fn run(client: &Client, site: &Site, request: &CatchRequest) -> Result<()> {
    stacks::prepare_to_read(client);
    let catch = Catch { client, site, request };
    let first = catch.first_process()?;
    target::become_user_of(&first.status().context("the target has ended")?).context("cannot change user")?;
    let hang = match &request.trigger {
        Trigger::Failure { hang } => *hang,
        Trigger::Now => return live::capture(&catch),
        Trigger::Held(process) => return held::capture(&catch, process),
    };
    let has_hung = Tracer::run(|tracer| match Watch::start(&catch, tracer, &first, hang)?.wait(tracer) {
        Verdict::Crashed(dying, since) => crash::capture(&catch, tracer, *dying, since).map(|()| false),
        Verdict::Hung => Ok(true),
        Verdict::Over => Ok(false),
    })?;
    if has_hung {
        return live::capture(&catch);
    }
    // A program that was started for us runs on after a child's crash, and the client stays with it.
    while request.keeps_held.is_some() && Process::read(first.pid).is_ok() && !client.is_finishing() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    Ok(())
}

impl Catch<'_> {
    fn first_process(&self) -> Result<Process> {
        let Some(keep) = self.request.keeps_held else {
            let all = target::processes(self.site);
            // This is what explains a target without processes, or without the one that was named.
            if !all.iter().any(|process| self.wants(process)) {
                target::choose(self.site, &all, self.request.process.as_deref(), |_| None)?;
            }
            return Ok(all.into_iter().next().expect("`choose` refuses an empty list"));
        };
        let holder = hold::find_holder(self.site)?;
        if !keep {
            let pid = holder.pid;
            self.client.once_gone(move || hold::end_process(pid));
        }
        Ok(holder)
    }

    fn wants(&self, process: &Process) -> bool {
        self.request.process.as_deref().is_none_or(|it| process.answers_to(it))
    }

    fn tell(&self, event: CatchEvent) {
        self.client.send(ToClient::Catch(event));
    }

    fn stacks_request(&self, samples: u32) -> StacksRequest {
        let CatchRequest { process, client_has_debug_files, .. } = self.request.clone();
        let with_debug_files = client_has_debug_files;
        StacksRequest { process, samples, with_sources: true, with_debug_files, ..StacksRequest::default() }
    }

    /// Says what was being done to which process.
    fn failed(&self, process: &Process) -> String {
        format!("cannot capture {process} in {}", self.site.description)
    }
}
