//! `--gpu`: asks the vendor's debugger, in a batch session, which kernels run and where their threads are.

mod cuda;
mod intel;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use debug_core::protocol::{Channel, Console, Vendor};
use debug_core::stacks::ProcessStacks;
use debug_core::{Problem, Result};
use orchestrator::Instance;

use crate::options::SessionOptions;
use crate::session::{FrontEnd, Session, Source};
use crate::{report, status};

const MAX_OUTPUT_BYTES: usize = 64 << 20;

/// Fills in the process's kernels. Returns an exit status if a signal asks for the end.
pub async fn read(
    process: &mut ProcessStacks,
    vendor: Vendor,
    instance: &dyn Instance,
    options: &SessionOptions,
) -> Result<Option<u8>> {
    let (commands, parse): (&[&str], fn(&str) -> _) = match vendor {
        Vendor::Nvidia => (cuda::COMMANDS, cuda::parse),
        Vendor::Intel => (intel::COMMANDS, intel::parse),
    };
    let (debugger, name, pid) = (vendor.debugger(), &process.name, process.pid);
    report::note(&format!(
        "attaching {debugger} to `{name}` (pid {pid}) in `{}`, which pauses it for longer: seconds",
        process.target
    ));
    let commands = commands.iter().map(|&command| command.into()).collect();
    let options = SessionOptions { commands, batch: true, process: Some(pid.to_string()), ..options.clone() };
    let transcript = Transcript::default();
    let ending = Session::new(&options).only_on_the_gpu(Box::new(transcript.clone())).attach(instance).await?;

    let Heard { output, errors, began } = transcript.0.take();
    process.pause = process.pause.max(began.map(|began| began.elapsed()).unwrap_or_default());
    match ending {
        status::SUCCESS if !errors.contains("the GPU is not attached") => {
            process.kernels = Some(parse(&String::from_utf8_lossy(&output)));
            Ok(None)
        }
        signalled if signalled > status::killed_by(0) => Ok(Some(signalled)),
        status::TIMED_OUT => {
            Err(Problem::new(format!("{debugger} gave no answer in time")).hint("give it longer with `--timeout`"))
        }
        _ => {
            let problem = Problem::new(format!(
                "{debugger} failed: {}",
                errors.trim().lines().last().unwrap_or("it did not say why")
            ));
            Err(problem.hint(format!("see all that it says with `gdbside attach {} --process {pid}`", process.target)))
        }
    }
}

#[derive(Default)]
struct Heard {
    output: Vec<u8>,
    errors: String,
    began: Option<Instant>,
}

#[derive(Clone, Default)]
struct Transcript(Rc<RefCell<Heard>>);

#[async_trait(?Send)]
impl FrontEnd for Transcript {
    fn console(&self) -> Console {
        Console::Batch
    }

    async fn keys(&mut self) -> Option<Bytes> {
        None
    }

    fn show(&mut self, _: Source, channel: Channel, bytes: &[u8]) -> io::Result<()> {
        let mut heard = self.0.borrow_mut();
        match channel {
            _ if heard.output.len() + heard.errors.len() > MAX_OUTPUT_BYTES => {
                return Err(io::ErrorKind::OutOfMemory.into());
            }
            Channel::Stdout => heard.output.extend(bytes),
            Channel::Stderr => heard.errors += &String::from_utf8_lossy(bytes),
        }
        Ok(())
    }

    /// The first comes just before the attach. None is shown: they speak of debugging, and a refusal is an error.
    fn note(&mut self, _: &str) {
        self.0.borrow_mut().began.get_or_insert_with(Instant::now);
    }
}
