//! The signals that the client answers itself, so that it can let go of the target and restore the terminal first.

use debug_core::{Context, Result};
use tokio::signal::unix::{self, SignalKind};

pub enum Signal {
    Resized,
    Ending(i32),
}

pub struct Signals(Vec<(i32, unix::Signal)>);

impl Signals {
    /// From now on none of them ends the process by itself.
    pub fn new() -> Result<Self> {
        let listen = |number| unix::signal(SignalKind::from_raw(number)).map(|signal| (number, signal));
        let numbers = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGWINCH];
        numbers.into_iter().map(listen).collect::<Result<_, _>>().map(Self).context("cannot handle signals")
    }

    pub async fn next(&mut self) -> Signal {
        let number = std::future::poll_fn(|context| {
            let arrived =
                self.0.iter_mut().find_map(|(number, signal)| signal.poll_recv(context).is_ready().then_some(*number));
            arrived.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        });
        match number.await {
            libc::SIGWINCH => Signal::Resized,
            number => Signal::Ending(number),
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
