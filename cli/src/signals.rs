//! The signals that the client answers itself, so that it can let go of the target and restore the terminal first.

use debug_core::{Context, Result};
use tokio::signal::unix::{self, SignalKind};
use tokio_util::sync::CancellationToken;

pub enum Signal {
    Resized,
    Ending(i32),
}

pub struct Signals {
    listeners: Vec<(i32, unix::Signal)>,
    /// Stands for a SIGHUP, once.
    hang_up: Option<CancellationToken>,
}

impl Signals {
    /// From now on none of them ends the process by itself.
    pub fn new() -> Result<Self> {
        Self::listen(&[libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGWINCH], None)
    }

    /// For a session that a tool drives. SIGINT is left to that, since to gdb it means "stop the program".
    pub fn for_tool(hang_up: CancellationToken) -> Result<Self> {
        Self::listen(&[libc::SIGHUP, libc::SIGQUIT, libc::SIGTERM], Some(hang_up))
    }

    fn listen(numbers: &[i32], hang_up: Option<CancellationToken>) -> Result<Self> {
        let listen = |&number| unix::signal(SignalKind::from_raw(number)).map(|signal| (number, signal));
        let listeners = numbers.iter().map(listen).collect::<Result<_, _>>().context("cannot handle signals")?;
        Ok(Self { listeners, hang_up })
    }

    pub async fn next(&mut self) -> Signal {
        let number = std::future::poll_fn(|context| {
            let mut listeners = self.listeners.iter_mut();
            let arrived =
                listeners.find_map(|(number, signal)| signal.poll_recv(context).is_ready().then_some(*number));
            arrived.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        });
        match self.hang_up.clone().unwrap_or_default().run_until_cancelled(number).await {
            Some(libc::SIGWINCH) => Signal::Resized,
            Some(number) => Signal::Ending(number),
            None => {
                self.hang_up = None;
                Signal::Ending(libc::SIGHUP)
            }
        }
    }

    /// The number of the next signal that asks for the end.
    pub async fn ending(&mut self) -> i32 {
        loop {
            if let Signal::Ending(number) = self.next().await {
                return number;
            }
        }
    }
}
