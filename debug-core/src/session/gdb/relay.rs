//! Carries what gdb writes to the client, and can make sure that all of it has left.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::console::{self, Streams};
use super::input;
use super::observer::Observer;
use super::script::Step;
use super::written::WrittenFiles;
use crate::protocol::{Channel, Console, Question, SessionEvent, Start, ToClient};
use crate::session::Session;
use crate::session::supervisor::Happening;

/// How long a client that is slow to read may keep the target from running on.
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(1);
/// More than a pipe or a terminal holds, and yet an end for a child of gdb that never stops writing.
const READS_TO_EMPTY: usize = 32;

pub struct Relay {
    session: Arc<Session>,
    outputs: Vec<(Channel, File)>,
    records: File,
    /// Held while reading any stream, so that nothing is ever read but not yet sent.
    observer: Mutex<Observer>,
    written: Mutex<WrittenFiles>,
    may_have_written: AtomicBool,
    has_unflushed: AtomicBool,
    is_muted: AtomicBool,
    may_resume: AtomicBool,
}

impl Relay {
    pub fn start(
        session: &Arc<Session>,
        streams: Streams,
        steps: Vec<Step>,
        happenings: Sender<Happening>,
    ) -> Arc<Self> {
        let Streams { input, outputs, records, .. } = streams;
        let (stopped, stops) = mpsc::channel();
        let relay = Arc::new(Self {
            session: session.clone(),
            outputs,
            records,
            observer: Observer::new(session.clone(), steps, happenings.clone(), stopped).into(),
            written: Mutex::default(),
            may_have_written: false.into(),
            has_unflushed: false.into(),
            is_muted: false.into(),
            may_resume: true.into(),
        });
        let typed_to = session.clone();
        std::thread::spawn(move || input::forward(&typed_to, input, stops, &happenings));
        if matches!(session.request.console, Console::Terminal { .. }) {
            let relay = relay.clone();
            std::thread::spawn(move || console::forward_sizes(&relay.session.client, &relay.outputs[0].1));
        }
        for stream in 0..=relay.outputs.len() {
            let relay = relay.clone();
            std::thread::spawn(move || relay.pump(stream));
        }
        relay
    }

    fn observer(&self) -> MutexGuard<'_, Observer> {
        self.observer.lock().expect("no holder panics")
    }

    /// The console's outputs come first, and the records last.
    fn file(&self, stream: usize) -> &File {
        self.outputs.get(stream).map_or(&self.records, |(_, file)| file)
    }

    pub fn streams(&self) -> Vec<BorrowedFd<'_>> {
        (0..=self.outputs.len()).map(|stream| self.file(stream).as_fd()).collect()
    }

    fn pump(&self, stream: usize) {
        while is_ready(self.file(stream), PollTimeout::NONE) && self.drain(stream) {
            // This is what holds gdb back when the client reads slowly.
            if stream < self.outputs.len() {
                self.session.client.flush();
            }
        }
    }

    /// Passes on what is there to read. False at the end of the stream.
    fn drain(&self, stream: usize) -> bool {
        let (mut file, mut observer) = (self.file(stream), self.observer());
        let mut buffer = [0; 16 << 10];
        for _ in 0..READS_TO_EMPTY {
            if !is_ready(file, PollTimeout::ZERO) {
                break;
            }
            let Ok(length @ 1..) = file.read(&mut buffer) else { return false };
            self.has_unflushed.store(true, SeqCst);
            match self.outputs.get(stream) {
                Some(_) if self.is_muted.load(SeqCst) => {}
                Some(&(channel, _)) => {
                    self.session.client.send(ToClient::Output(channel, Bytes::copy_from_slice(&buffer[..length])));
                }
                None => observer.read(&buffer[..length]),
            }
        }
        true
    }

    fn drain_all(&self) {
        (0..=self.outputs.len()).for_each(|stream| _ = self.drain(stream));
    }

    fn send_written_files(&self, flush: impl Fn() -> bool) {
        if self.may_have_written.load(SeqCst) {
            self.written.lock().expect("no holder panics").send_changes(&self.session, flush);
        }
    }

    /// Sends all that gdb has said so far. If the target `may_die` of what comes next, its files go too.
    pub fn catch_up(&self, may_die: bool) {
        let client = &self.session.client;
        self.drain_all();
        if may_die {
            self.send_written_files(|| client.flush());
        }
        if !self.has_unflushed.swap(false, SeqCst) {
            return;
        }
        // The program's output takes another way to the client, and in a transcript must not overtake gdb's.
        let request = &self.session.request;
        if may_die && request.console == Console::Batch && matches!(request.start, Start::Held { .. }) {
            client.agrees(Question::Receipt);
        } else {
            client.flush_within(CATCH_UP_PATIENCE);
        }
    }

    /// Ends the session, so that a PID 1 can die. gdb meanwhile reports the same fault again, which is not passed on.
    pub fn let_die(&self, event: SessionEvent) {
        if !self.is_muted.swap(true, SeqCst) {
            self.observer().is_releasing = true;
            self.session.client.event(event);
            self.session.client.flush_within(CATCH_UP_PATIENCE);
            self.session.client.finish();
        }
    }

    pub fn finish(&self) {
        self.drain_all();
        self.send_written_files(|| self.session.client.flush_patiently());
    }

    pub fn expect_written_files(&self) {
        self.may_have_written.store(true, SeqCst);
        self.written.lock().expect("no holder panics").expect_rewrite();
    }

    pub fn forbid_resuming(&self) {
        self.may_resume.store(false, SeqCst);
    }

    pub fn may_resume(&self) -> bool {
        self.may_resume.load(SeqCst)
    }

    pub fn set_quitting(&self) {
        self.observer().is_quitting = true;
    }

    /// Whether gdb detaches only because the session ends.
    pub fn is_quitting(&self) -> bool {
        let observer = self.observer();
        observer.is_quitting && !observer.is_releasing
    }
}

/// Whether a read would return at once, with data or with the end.
fn is_ready(file: &File, timeout: PollTimeout) -> bool {
    loop {
        match poll(&mut [PollFd::new(file.as_fd(), PollFlags::POLLIN)], timeout) {
            Err(nix::errno::Errno::EINTR) => {}
            ready => return ready == Ok(1),
        }
    }
}
