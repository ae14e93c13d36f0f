//! Carries one connection between the client and a server, and sees the program safely out of it.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use bytes::Bytes;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::guard::Guard;
use super::packets::{Item, Splitter};
use super::server::Server;
use crate::agent::Client;
use crate::protocol::{Channel, Input, ToClient};
use crate::{Problem, Result};

/// gdbserver answers within this unless the program runs.
const REPLY_PATIENCE: Duration = Duration::from_millis(100);
const STOP_PATIENCE: Duration = Duration::from_secs(1);
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

enum Event {
    FromGdb(Bytes),
    FromServer(Bytes),
    GdbGone,
    ServerGone,
}

pub struct Relay<'a> {
    client: &'a Client,
    events: Receiver<Event>,
    server: &'a mut Server,
    /// `None` for gdbserver-ze, which sends no signal and leaves breakpoints to gdb.
    guard: Option<Guard>,
    program: Pid,
    from_gdb: Splitter,
    from_server: Splitter,
}

impl<'a> Relay<'a> {
    /// Returns when `server` has ended. `first` is what gdb has sent so far.
    pub fn run(
        client: &'a Arc<Client>,
        mut server: Server,
        guard: Option<Guard>,
        program: i32,
        first: Bytes,
    ) -> Result<()> {
        // Bounded, so that neither side can run ahead of the other.
        let (send, events) = mpsc::sync_channel(8);
        let (gdb, from_gdb) = (client.clone(), send.clone());
        std::thread::spawn(move || {
            let mut next = Some(Input::Data(first));
            while let Some(Input::Data(bytes)) = next
                && from_gdb.send(Event::FromGdb(bytes)).is_ok()
            {
                next = gdb.next_input();
            }
            from_gdb.send(Event::GdbGone)
        });
        let [stdout, stderr] = server.outputs.take().expect("it is relayed once");
        std::thread::spawn(move || {
            pump(stdout, |bytes| send.send(Event::FromServer(bytes)).is_ok());
            send.send(Event::ServerGone)
        });
        let listener = client.clone();
        let complaints = std::thread::spawn(move || {
            pump(stderr, |bytes| {
                listener.send(ToClient::Output(Channel::Stderr, bytes));
                true
            });
        });

        let (from_gdb, from_server) = Default::default();
        let program = Pid::from_raw(program);
        let is_stuck =
            Relay { client, events, server: &mut server, guard, program, from_gdb, from_server }.carry().is_some();
        if is_stuck {
            let _ = kill(server.pid, Signal::SIGKILL);
        }
        match (server.end.recv(), complaints.join()) {
            (Ok(status), _) if status.code().is_none() && !is_stuck => {
                Err(Problem::new(format!("the server died ({status})"))
                    .hint("try again, or use another with `--toolkit`"))
            }
            _ => Ok(()),
        }
    }

    /// `None` once the server has gone by itself.
    fn carry(mut self) -> Option<()> {
        while self.step(Duration::MAX)? {}
        if self.guard.is_some() {
            if !self.settles_within(REPLY_PATIENCE)? {
                let _ = kill(self.program, Signal::SIGSTOP);
                self.settles_within(STOP_PATIENCE)?;
            }
            let farewell: Vec<u8> = self.guard.iter().flat_map(Guard::encoded_farewell).collect();
            let _ = self.server.input.write_all(&farewell);
        }
        // At the end of its input, a server detaches and exits.
        let _ = self.server.input.shutdown(Shutdown::Write);
        let deadline = Instant::now() + EXIT_PATIENCE;
        while let Ok(event) = self.events.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            (!matches!(event, Event::ServerGone)).then_some(())?;
        }
        Some(())
    }

    fn settles_within(&mut self, patience: Duration) -> Option<bool> {
        let owes_reply = |relay: &Self| relay.guard.as_ref().is_some_and(|guard| guard.owes_reply);
        while owes_reply(self) && self.step(patience)? {}
        Some(!owes_reply(self))
    }

    /// False if gdb has gone or nothing came, and `None` if the server has gone.
    fn step(&mut self, patience: Duration) -> Option<bool> {
        match (self.events.recv_timeout(patience), &mut self.guard) {
            (Ok(Event::FromGdb(bytes)), None) => _ = self.server.input.write_all(&bytes),
            (Ok(Event::FromServer(bytes)), None) => self.tell_gdb(bytes),
            (Ok(Event::FromGdb(bytes)), Some(guard)) => {
                for item in self.from_gdb.feed(&bytes) {
                    if guard.passes_to_server(&item) {
                        if let Item::Packet(packet) = &item {
                            self.server.record(packet, guard);
                        }
                        let _ = self.server.input.write_all(&item.encode());
                        continue;
                    }
                    let _ = kill(self.program, Signal::SIGSTOP);
                    if matches!(item, Item::Packet(_)) {
                        self.client.send(ToClient::Output(Channel::Stdout, Item::packet("OK").encode().into()));
                    }
                }
            }
            (Ok(Event::FromServer(bytes)), Some(guard)) => {
                let items = self.from_server.feed(&bytes).into_iter().map(|item| guard.for_gdb(item));
                let bytes: Vec<u8> = items.flat_map(|item| item.encode()).collect();
                self.tell_gdb(bytes.into());
            }
            (Ok(Event::ServerGone), _) => return None,
            (Ok(Event::GdbGone) | Err(_), _) => return Some(false),
        }
        Some(true)
    }

    fn tell_gdb(&self, bytes: Bytes) {
        self.client.send(ToClient::Output(Channel::Stdout, bytes));
        self.client.flush();
    }
}

fn pump(mut source: impl Read, mut deliver: impl FnMut(Bytes) -> bool) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = source.read(&mut buffer)
        && deliver(Bytes::copy_from_slice(&buffer[..length]))
    {}
}
