//! A child process on pipes, with a deadline. It is killed on drop.

use std::io::{Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::wait::poll;
use crate::{DEADLINE, Outcome};

/// Runs any command to its end, with no input.
#[track_caller]
pub fn run(command: &mut Command) -> Outcome {
    Running::spawn(command).finish()
}

pub struct Running {
    command: String,
    child: Child,
    started: Instant,
    stdout: Collector,
    stderr: Collector,
    /// Kept until the child is gone.
    pub(crate) home: Option<Arc<TempDir>>,
}

impl Running {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let (line, started) = (command_line(command), Instant::now());
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start `{line}`: {error}"));
        let stdout = Collector::start(child.stdout.take().expect("piped"));
        let stderr = Collector::start(child.stderr.take().expect("piped"));
        Self { command: line, child, started, stdout, stderr, home: None }
    }

    pub fn pid(&self) -> i32 {
        self.child.id().cast_signed()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid()), signal).expect("signal the child");
    }

    #[track_caller]
    pub fn send(&mut self, input: impl AsRef<[u8]>) -> &mut Self {
        if let Err(error) = self.child.stdin.as_ref().expect("an open stdin").write_all(input.as_ref()) {
            panic!("cannot write to stdin: {error}\n{}", self.abandon());
        }
        self
    }

    /// All of stdout so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    /// All of stderr so far.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Waits for `text` on stdout, after what the last call found.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        assert!(self.stdout.skip_past(text), "expected {text:?} on stdout\n{}", self.abandon());
        self
    }

    /// Waits for `text` on stderr, after what the last call found.
    #[track_caller]
    pub fn expect_stderr(&mut self, text: &str) -> &mut Self {
        assert!(self.stderr.skip_past(text), "expected {text:?} on stderr\n{}", self.abandon());
        self
    }

    /// Closes stdin, and waits for the end.
    #[track_caller]
    pub fn finish(&mut self) -> Outcome {
        self.finish_within(DEADLINE)
    }

    /// As [`Self::finish`], for the rare command that rightly takes minutes.
    #[track_caller]
    pub fn finish_within(&mut self, deadline: Duration) -> Outcome {
        drop(self.child.stdin.take());
        self.wait_within(deadline)
    }

    /// Waits for the end with stdin still open, so that its closing cannot be the cause.
    #[track_caller]
    pub fn wait(&mut self) -> Outcome {
        self.wait_within(DEADLINE)
    }

    #[track_caller]
    fn wait_within(&mut self, deadline: Duration) -> Outcome {
        // A blocking wait rather than polling, since the benchmark reads the time. It leaves the reaping to `Child`.
        let (pid, (exited, exit)) = (Pid::from_raw(self.pid()), mpsc::channel());
        thread::spawn(move || exited.send(waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT)));
        assert!(exit.recv_timeout(deadline).is_ok(), "expected an end within {deadline:?}\n{}", self.abandon());
        let (elapsed, status) = (self.started.elapsed(), self.child.wait().expect("reap the child"));
        let closed = poll(|| (self.stdout.is_closed() && self.stderr.is_closed()).then_some(()));
        let outcome = self.outcome(status, elapsed);
        outcome.check(closed.is_some(), "no process left that holds the outputs open");
        outcome
    }

    /// Kills the child, to report on it.
    fn abandon(&mut self) -> Outcome {
        let _ = self.child.kill();
        let status = self.child.wait().expect("reap the child");
        self.outcome(status, self.started.elapsed())
    }

    fn outcome(&self, status: ExitStatus, elapsed: Duration) -> Outcome {
        Outcome { command: self.command.clone(), status, stdout: self.stdout(), stderr: self.stderr(), elapsed }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The command as a person would type it.
pub(crate) fn command_line(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
    shlex::try_join(words.iter().map(AsRef::as_ref)).expect("arguments hold no NUL")
}

/// Reads a pipe on its own thread, so that the child never blocks on it.
struct Collector {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
    matched: usize,
}

impl Collector {
    fn start(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&bytes);
        let reader = thread::spawn(move || {
            let mut buffer = [0; 65536];
            while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                sink.lock().unwrap().extend_from_slice(&buffer[..length]);
            }
        });
        Self { bytes, reader, matched: 0 }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    fn is_closed(&self) -> bool {
        self.reader.is_finished()
    }

    fn skip_past(&mut self, text: &str) -> bool {
        let found = poll(|| {
            let closed = self.is_closed();
            let end = end_of(text, &self.bytes.lock().unwrap()[self.matched..]);
            (closed || end.is_some()).then_some(end)
        });
        found.flatten().inspect(|end| self.matched += end).is_some()
    }
}

/// The offset just past the first `text` in `bytes`.
pub(crate) fn end_of(text: &str, bytes: &[u8]) -> Option<usize> {
    bytes.windows(text.len()).position(|window| window == text.as_bytes()).map(|start| start + text.len())
}
