//! Carries one connection between the client and a server, and sees the program safely out of it.

use std::io::{Read, Write};
use std::process::{Child, ChildStdin};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use bytes::Bytes;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::guard::Guard;
use super::packets::{Item, Splitter};
use crate::agent::Client;
use crate::protocol::{Channel, Input, ToClient};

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
    input: ChildStdin,
    /// `None` for gdbserver-ze, which sends no signal and leaves breakpoints to gdb.
    guard: Option<Guard>,
    program: Pid,
    from_gdb: Splitter,
    from_server: Splitter,
}

impl<'a> Relay<'a> {
    /// Returns when `server`, whose three streams are piped, has ended. `first` is what gdb has sent so far.
    pub fn run(client: &'a Arc<Client>, mut server: Child, guard: Option<Guard>, program: i32, first: Bytes) {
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
        let (stdout, stderr) = server.stdout.take().zip(server.stderr.take()).expect("both are piped");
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
        let input = server.stdin.take().expect("it is piped");
        let relay = Self { client, events, input, guard, program: Pid::from_raw(program), from_gdb, from_server };
        if relay.carry().is_some() {
            let _ = server.kill();
        }
        let _ = (server.wait(), complaints.join());
    }

    /// `None` once the server has gone by itself.
    fn carry(mut self) -> Option<()> {
        while self.step(Duration::MAX)? {}
        if self.guard.is_some() {
            if !self.settles_within(REPLY_PATIENCE)? {
                let _ = kill(self.program, Signal::SIGSTOP);
                self.settles_within(STOP_PATIENCE)?;
            }
            let farewell: Vec<u8> =
                self.guard.iter().flat_map(Guard::farewell).flat_map(|item| item.encode()).collect();
            let _ = self.input.write_all(&farewell);
        }
        // At the end of its input, a server detaches and exits.
        drop(self.input);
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
            (Ok(Event::FromGdb(bytes)), None) => _ = self.input.write_all(&bytes),
            (Ok(Event::FromServer(bytes)), None) => self.tell_gdb(bytes),
            (Ok(Event::FromGdb(bytes)), Some(guard)) => {
                for item in self.from_gdb.feed(&bytes) {
                    if guard.passes_to_server(&item) {
                        let _ = self.input.write_all(&item.encode());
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
