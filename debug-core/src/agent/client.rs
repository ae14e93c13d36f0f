//! The client, as the agent's threads see it: blocking calls, all of which give up once the agent must finish.

use std::io::Write;
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::time::Duration;

use tokio::net::unix::pipe;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::guardian::{ENDINGS, Guardian};
use crate::protocol::link::{self, Receiver, Sender};
use crate::protocol::{
    Answer, Candidate, Input, Question, Request, SessionEvent, ToAgent, ToClient, VERSION, Wanted, WindowSize,
};
use crate::{Context, Problem, Result};

/// Leaves three of the promised ten seconds for letting go of the target.
const PATIENCE: Duration = Duration::from_secs(7);

enum Reply {
    Chunk(bytes::Bytes),
    Answer(Answer),
}

pub struct Client {
    runtime: Handle,
    guardian: Guardian,
    sender: Sender<ToClient>,
    replies: Mutex<mpsc::Receiver<Reply>>,
    /// Input and sizes have a queue each: a console that takes no input can still be resized.
    input: Mutex<mpsc::UnboundedReceiver<Input>>,
    sizes: Mutex<mpsc::UnboundedReceiver<WindowSize>>,
    /// The client has asked for the end or is gone, or the sidecar is being stopped.
    finishing: CancellationToken,
    gone: CancellationToken,
    signalled: CancellationToken,
    last_action: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

impl Client {
    /// Greets the client on stdin and stdout, and waits for its request.
    pub(super) fn accept(runtime: &Handle, guardian: Guardian) -> Result<(Self, Request)> {
        let _entered = runtime.enter();
        let (reader, writer) = standard_streams();
        let (sender, mut receiver) = link::open(reader, writer, PATIENCE);
        sender.send(&ToClient::Hello { version: VERSION.into() });
        let Ok(ToAgent::Request(request)) = runtime.block_on(receiver.receive()) else {
            return Err(Problem::new("the client sent no request"));
        };

        let gone = CancellationToken::new();
        let finishing = gone.child_token();
        let signalled = CancellationToken::new();
        for kind in ENDINGS.map(|signal| SignalKind::from_raw(signal as i32)) {
            let mut signal = signal(kind).context("cannot handle signals")?;
            let (signalled, finishing) = (signalled.clone(), finishing.clone());
            runtime.spawn(async move {
                signal.recv().await;
                signalled.cancel();
                finishing.cancel();
            });
        }
        let (reply, replies) = mpsc::channel(8);
        let (input_queue, input) = mpsc::unbounded_channel();
        let (size_queue, sizes) = mpsc::unbounded_channel();
        let inbox = Inbox { reply, input: input_queue, size: size_queue, finishing: finishing.clone() };
        let when_gone = gone.clone().drop_guard();
        runtime.spawn(async move {
            inbox.sort(receiver).await;
            drop(when_gone);
        });
        let client = Self {
            runtime: runtime.clone(),
            guardian,
            sender,
            replies: replies.into(),
            input: input.into(),
            sizes: sizes.into(),
            finishing,
            gone,
            signalled,
            last_action: Mutex::default(),
        };
        Ok((client, *request))
    }

    pub fn guardian(&self) -> &Guardian {
        &self.guardian
    }

    /// Never waits.
    pub fn send(&self, message: ToClient) {
        self.sender.send(&message);
    }

    pub fn note(&self, text: impl Into<String>) {
        self.send(ToClient::Note(text.into()));
    }

    pub fn event(&self, event: SessionEvent) {
        self.send(ToClient::Session(event));
    }

    /// Waits until all that was sent has left the agent. False if the agent must finish instead.
    pub fn flush(&self) -> bool {
        self.unless(&self.finishing, self.sender.flush()) == Some(Ok(()))
    }

    /// Like `flush`, for when the target is waiting.
    pub fn flush_within(&self, patience: Duration) {
        self.unless(&self.finishing, async { tokio::time::timeout(patience, self.sender.flush()).await });
    }

    /// Like `flush`, for when the target is already safe: it waits for as long as the client is there.
    pub fn flush_patiently(&self) -> bool {
        self.unless(&self.gone, self.sender.flush()) == Some(Ok(()))
    }

    pub fn choose_process(&self, candidates: Vec<Candidate>) -> Option<i32> {
        match self.ask(Question::Process(candidates), &mut std::io::sink()) {
            Ok(Answer::Process(pid)) => Some(pid),
            _ => None,
        }
    }

    pub fn agrees(&self, question: Question) -> bool {
        matches!(self.ask(question, &mut std::io::sink()), Ok(Answer::Yes))
    }

    /// Copies one of the user's files into `destination`. False if the client has none to give.
    pub fn fetch(&self, wanted: Wanted, destination: &mut dyn Write) -> std::io::Result<bool> {
        Ok(matches!(self.ask(Question::File(wanted), destination)?, Answer::File))
    }

    fn ask(&self, question: Question, destination: &mut dyn Write) -> std::io::Result<Answer> {
        let mut replies = self.replies.lock().expect("no holder panics");
        self.send(ToClient::Ask(question));
        let mut written = Ok(());
        loop {
            match self.unless(&self.finishing, replies.recv()).flatten() {
                // After a failed write the rest is still read, or it would pass for the next answer.
                Some(Reply::Chunk(chunk)) => written = written.and_then(|()| destination.write_all(&chunk)),
                Some(Reply::Answer(answer)) => return written.map(|()| answer),
                None => return Ok(Answer::Nothing),
            }
        }
    }

    /// Waits for what the user types. `None` once the agent must finish.
    pub fn next_input(&self) -> Option<Input> {
        let input = self.unless(&self.finishing, self.input.lock().expect("no holder panics").recv())??;
        self.send(ToClient::InputTaken);
        Some(input)
    }

    pub fn next_window_size(&self) -> Option<WindowSize> {
        self.unless(&self.finishing, self.sizes.lock().expect("no holder panics").recv())?
    }

    /// Makes every call that waits for the client give up.
    pub fn finish(&self) {
        self.finishing.cancel();
    }

    pub fn is_finishing(&self) -> bool {
        self.finishing.is_cancelled()
    }

    /// Calls `action`, on another thread, once the agent must finish.
    pub fn when_finishing(&self, action: impl FnOnce() + Send + 'static) {
        let finishing = self.finishing.clone();
        self.runtime.spawn(async move {
            finishing.cancelled().await;
            action();
        });
    }

    /// Makes `action` the last thing that the agent does, after the client has hung up.
    pub fn once_gone(&self, action: impl FnOnce() + Send + 'static) {
        *self.last_action.lock().expect("no holder panics") = Some(Box::new(action));
    }

    /// Sends the outcome, and waits until the client has read it and hung up.
    pub(super) fn close(&self, outcome: Result<()>) {
        // Work that was cut short ends without a complaint of its own, and must not pass for finished.
        let stopped =
            Problem::new("the agent beside the target was stopped from outside, and has let go of the target")
                .hint("run the command again");
        self.send(ToClient::Done(if self.signalled.is_cancelled() { Err(stopped) } else { outcome }));
        self.runtime.block_on(self.gone.cancelled());
        if let Some(action) = self.last_action.lock().expect("no holder panics").take() {
            action();
        }
    }

    fn unless<T>(&self, cancelled: &CancellationToken, work: impl Future<Output = T>) -> Option<T> {
        self.runtime.block_on(cancelled.run_until_cancelled(work))
    }
}

/// tokio hands each call on stdin or stdout to another thread. A pipe, which most runtimes give, can do without.
fn standard_streams() -> (link::Reader, link::Writer) {
    let input = std::io::stdin().as_fd().try_clone_to_owned().and_then(pipe::Receiver::from_owned_fd);
    let output = std::io::stdout().as_fd().try_clone_to_owned().and_then(pipe::Sender::from_owned_fd);
    (
        input.map_or_else(|_| Box::pin(tokio::io::stdin()) as link::Reader, |pipe| Box::pin(pipe)),
        output.map_or_else(|_| Box::pin(tokio::io::stdout()) as link::Writer, |pipe| Box::pin(pipe)),
    )
}

struct Inbox {
    reply: mpsc::Sender<Reply>,
    input: mpsc::UnboundedSender<Input>,
    size: mpsc::UnboundedSender<WindowSize>,
    finishing: CancellationToken,
}

impl Inbox {
    async fn sort(self, mut receiver: Receiver<ToAgent>) {
        while let Ok(message) = receiver.receive().await {
            match message {
                ToAgent::Input(input) => drop(self.input.send(input)),
                ToAgent::Resize(size) => drop(self.size.send(size)),
                ToAgent::Chunk(chunk) => self.deliver(Reply::Chunk(chunk)).await,
                ToAgent::Answer(answer) => self.deliver(Reply::Answer(answer)).await,
                ToAgent::End | ToAgent::Request(_) => self.finishing.cancel(),
            }
        }
    }

    async fn deliver(&self, reply: Reply) {
        self.finishing.run_until_cancelled(self.reply.send(reply)).await;
    }
}
