//! `catch --gpu`. Only a vendor's debugger sees a fault in a kernel, so here a session of that debugger does the
//! watching. At a fault it is asked for the kernel's state, and holds the process while an agent captures the rest.

mod debugger;
mod scene;

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use debug_core::Result;
use debug_core::protocol::{HeldProcess, Trigger};
use orchestrator::{Instance, Launch, Runtime};
use tokio_util::sync::CancellationToken;

use self::debugger::Debugger;
pub use self::scene::KernelFault;
use super::Catcher;
use super::follow::Follower;
use crate::commands::CatchOptions;
use crate::options::SessionOptions;
use crate::session::wire::{self, SessionEnd};
use crate::session::{Session, describe};
use crate::signals::Signals;
use crate::{report, status};

/// How long a program that we did not start is given to end, so that its status can be ours.
const LAST_MOMENTS: Duration = Duration::from_secs(3);
/// gdb keeps SIGINT for itself unless it is told otherwise.
const SETTINGS: [&str; 3] = ["set confirm off", "set pagination off", "handle SIGINT SIGPIPE nostop noprint pass"];

type Place = RefCell<Option<Arc<dyn Instance>>>;

impl Catcher<'_> {
    pub async fn watch_gpu(self, instance: Arc<dyn Instance>) -> Result<u8> {
        let (options, place) = (session_options(self.options), Place::new(Some(instance.clone())));
        let session = async |tool| Session::new(&options).driven_by(Some(tool)).attach(&*instance).await;
        self.beside(session, &place, Some(LAST_MOMENTS)).await
    }

    pub async fn run_gpu(self, runtime: &dyn Runtime, launch: Launch) -> Result<u8> {
        let (options, place) = (session_options(self.options), Place::default());
        let note = |instance: &Arc<dyn Instance>| drop(place.replace(Some(instance.clone())));
        let session = async |tool| {
            let mut session = Session::new(&options).driven_by(Some(tool));
            session.on_start = Some(&note);
            session.run(runtime, launch).await
        };
        self.beside(session, &place, None).await
    }

    async fn beside(
        mut self,
        session: impl AsyncFnOnce(SessionEnd) -> Result<u8>,
        place: &Place,
        patience: Option<Duration>,
    ) -> Result<u8> {
        let hang_up = CancellationToken::new();
        let (wire, tool) = wire::open(3, hang_up.clone());
        let mut debugger = Debugger::new(wire, self.options.json);
        let watch = async {
            let watched = self.wait_for_fault(&mut debugger, place).await;
            if watched.is_ok() {
                let _ = tokio::time::timeout(patience.unwrap_or(Duration::MAX), debugger.hear_out()).await;
            }
            let was_cut_short = !debugger.is_over;
            hang_up.cancel();
            debugger.hear_out().await;
            (watched, was_cut_short)
        };
        let (own_status, (watched, was_cut_short)) = tokio::join!(session(tool), watch);
        let (own_status, is_written) = (own_status?, self.destination.is_none());
        if was_cut_short {
            watched?;
        }
        Ok(match debugger.ending {
            Some(ending) if is_written => ending.status(),
            Some(ending) => {
                report::note(&format!("{}; no bundle was written", describe(ending)));
                ending.status()
            }
            None if was_cut_short => status::FAILED,
            None => own_status,
        })
    }

    /// Returns once the program has ended, or has been captured and sent on its way.
    async fn wait_for_fault(&mut self, debugger: &mut Debugger, place: &Place) -> Result<()> {
        for setting in SETTINGS {
            debugger.console(setting).await?;
        }
        let instance = place.borrow().clone().expect("the debugger has attached to it");
        report::note(&format!("watching `{}` for a fault in a kernel, or a crash", instance.name()));
        loop {
            let event = debugger.run_to_stop().await?;
            if event["reason"].as_str().is_some_and(|reason| reason.starts_with("exited")) {
                debugger.quit_soon();
                return Ok(());
            }
            if let Some((held, kernel)) = scene::read(debugger, &event).await? {
                let is_on_gpu = kernel.is_some();
                self.kernel_fault = kernel;
                self.capture_held(&*instance, held).await?;
                if is_on_gpu {
                    // The program is left to deal with it, as far as the debugger lets it: cuda-gdb does only after
                    // a failed assertion, and otherwise kills it.
                    return debugger.call("-target-detach").await.map(drop);
                }
            }
        }
    }

    async fn capture_held(&mut self, instance: &dyn Instance, held: HeldProcess) -> Result<()> {
        if self.destination.is_none() {
            return Ok(());
        }
        let (mut agent, mut signals) = (instance.start_agent(&self.supplies).await?, Signals::new()?);
        self.request(&agent, Trigger::Held(held.into()), None);
        let outcome = Follower::new(self, &mut agent, instance.name(), None).run(&mut signals).await;
        drop(agent);
        outcome.problem.map_or(Ok(()), Err)
    }
}

fn session_options(options: &CatchOptions) -> SessionOptions {
    SessionOptions {
        timeout: options.timeout,
        process: options.process.clone(),
        files: options.files.clone(),
        toolkit: options.toolkit.clone(),
        freeze_display: options.freeze_display,
        privileged: options.privileged,
        max_pause: options.max_pause,
        ..SessionOptions::default()
    }
}
