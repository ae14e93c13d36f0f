//! `gdbside serve TARGET`

use std::io::Write;
use std::sync::Arc;

use clap::Args;
use debug_core::protocol::{ServeRequest, Task, Vendor};
use debug_core::toolkit::AgentPayload;
use debug_core::{Context, Result};
use orchestrator::{Instance, Supplies, Target};

use crate::options::{TARGET_HELP, TargetOptions};
use crate::serve::{self, Door, End, Offer};
use crate::signals::Signals;
use crate::{debuggers, report, status};

#[derive(Args)]
pub struct Serve {
    #[arg(help = TARGET_HELP, required_unless_present = "selector", conflicts_with = "selector")]
    target: Option<Target>,
    /// Listen on this loopback port, or with 0 on any [default: a Unix socket]
    #[arg(long)]
    port: Option<u16>,
    /// Offer Intel's gdbserver-ze, for the program's GPU kernels, in place of gdbserver
    #[arg(long)]
    gpu: bool,
    /// End when the first gdb has disconnected
    #[arg(long)]
    once: bool,
    /// Serve this process of the target
    #[arg(long, value_name = "NAME|PID")]
    process: Option<String>,
    /// Take the server from this toolkit: gdb, oneapi, or an image
    #[arg(long, value_name = "NAME|IMAGE")]
    toolkit: Option<String>,
    /// Run the sidecar privileged
    #[arg(long)]
    privileged: bool,
    #[command(flatten)]
    place: TargetOptions,
}

impl Serve {
    pub async fn run(mut self) -> Result<u8> {
        let target = self.place.target(&self.target);
        let (defaults, instance) = tokio::try_join!(self.place.defaults(&target), self.place.resolve_one(&target))?;
        self.process = self.process.or(defaults.process);
        let supplies = self.supplies(&*instance).await?;
        let mut signals = Signals::new()?;
        let door = Door::open(self.port).await?;
        let mut is_first = true;
        loop {
            let mut agent = instance.start_agent(&supplies).await?;
            agent.request(Task::Serve(ServeRequest {
                process: self.process.clone(),
                toolkit: agent.toolkit().clone(),
                toolkit_is_chosen: self.toolkit.is_some(),
                gpu: self.gpu,
            }));
            let served = async {
                let offer = serve::offer(&mut agent).await?;
                // The command that was printed is for this very process.
                self.process = Some(offer.pid.to_string());
                if std::mem::take(&mut is_first) {
                    self.announce(&offer, &door.address()?, instance.name())?;
                }
                serve::carry(&mut agent, &door, &mut signals).await
            };
            let end = served.await;
            drop(agent);
            match end? {
                End::Disconnected if self.once => return Ok(status::SUCCESS),
                End::Disconnected => report::note("gdb has disconnected; the next may connect"),
                End::Signalled(signal) => return Ok(status::killed_by(signal)),
                End::Lost(problem) => {
                    // A sidecar dies with the target's PID 1.
                    instance.ending().await.ok_or(problem)?;
                    report::note("the program has ended");
                    return Ok(status::SUCCESS);
                }
            }
        }
    }

    async fn supplies(&self, instance: &dyn Instance) -> Result<Supplies> {
        let engine = instance.engine();
        let intel =
            if self.gpu && self.toolkit.is_none() { debuggers::find(Vendor::Intel, engine).await } else { None };
        let toolkit = match intel {
            Some(found) => found.toolkit,
            None => debuggers::first(self.toolkit.as_deref(), engine).await?,
        };
        Ok(Supplies { agent: Arc::new(AgentPayload::new()?), toolkit: Some(toolkit), privileged: self.privileged })
    }

    fn announce(&self, offer: &Offer, address: &str, target: &str) -> Result<()> {
        let pid = offer.pid;
        let (server, command) = if self.gpu {
            // Kernels and their symbols come from the driver, through the server.
            let connect = format!("-ex 'target extended-remote {address}' -ex 'attach {pid}'");
            (
                "gdbserver-ze",
                format!("INTELGT_AUTO_ATTACH_DISABLE=1 gdb-oneapi -ex 'set breakpoint pending on' {connect}"),
            )
        } else {
            // gdb reads the program and its libraries through the server, which is in the target's root already.
            let files = "-ex 'set sysroot target:' -ex 'set remote hostio-setfs-packet off'";
            ("gdbserver", format!("gdb {files} -ex 'target remote {address}'"))
        };
        if offer.has_intel_gpu && !self.gpu {
            report::note("this serves the CPU code; `serve --gpu` offers the program's GPU kernels");
        }
        report::note(&format!("{server} for pid {pid} of `{target}` waits, until Ctrl-C, for you to run:"));
        writeln!(std::io::stdout(), "{command}").context("cannot write the command")
    }
}
