//! The one stream: length-prefixed messages in both directions, and a heartbeat that exposes a silent link.
//!
//! Sending never waits, so that nothing which guards the target can be held up by a slow peer. Whoever sends bulk data
//! awaits [`Sender::flush`] between chunks, which is what bounds memory.

use std::marker::PhantomData;
use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

pub type Reader = Pin<Box<dyn AsyncRead + Send>>;
pub type Writer = Pin<Box<dyn AsyncWrite + Send>>;

/// The size in which files and other bulk data travel.
pub const CHUNK_BYTES: usize = 128 << 10;
const MAX_FRAME_BYTES: usize = 16 << 20;
const HEARTBEAT: Duration = Duration::from_secs(1);

/// Why nothing more will cross the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lost {
    Closed,
    Silent,
    Garbled,
}

/// Opens a link that counts as lost once the peer has said nothing for `patience`. Needs a tokio runtime.
pub fn open<Out, In>(reader: Reader, writer: Writer, patience: Duration) -> (Sender<Out>, Receiver<In>) {
    let (queue, queued) = mpsc::unbounded_channel();
    tokio::spawn(write_frames(FramedWrite::new(writer, codec()), queued));
    let frames = FramedRead::with_capacity(reader, codec(), CHUNK_BYTES);
    let receiver = Receiver { frames, patience, last_heard: None, message: PhantomData };
    (Sender { queue, message: PhantomData }, receiver)
}

fn codec() -> LengthDelimitedCodec {
    LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_codec()
}

enum Queued {
    Frame(Bytes),
    Flush(oneshot::Sender<()>),
}

async fn write_frames(mut sink: FramedWrite<Writer, LengthDelimitedCodec>, mut queue: mpsc::UnboundedReceiver<Queued>) {
    loop {
        let written = match timeout(HEARTBEAT, queue.recv()).await {
            // Each write wakes every process on the way, so frames that are waiting leave together.
            Ok(Some(Queued::Frame(frame))) if !queue.is_empty() => sink.feed(frame).await,
            Ok(Some(Queued::Frame(frame))) => sink.send(frame).await,
            Ok(Some(Queued::Flush(done))) => SinkExt::<Bytes>::flush(&mut sink).await.map(|()| _ = done.send(())),
            Ok(None) => break,
            Err(_idle) => sink.send(Bytes::new()).await,
        };
        if written.is_err() {
            return;
        }
    }
    // Dropping the write half would not reach the peer as an end of file.
    let _ = SinkExt::<Bytes>::close(&mut sink).await;
}

/// The sending half. The peer sees the end of the stream when the last clone is dropped.
pub struct Sender<T> {
    queue: mpsc::UnboundedSender<Queued>,
    message: PhantomData<fn(T)>,
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self { queue: self.queue.clone(), message: PhantomData }
    }
}

impl<T: Serialize> Sender<T> {
    /// Queues a message. A lost link shows on the receiving half, and in `flush`.
    pub fn send(&self, message: &T) {
        let frame = postcard::to_stdvec(message).expect("messages hold only what postcard encodes");
        let _ = self.queue.send(Queued::Frame(frame.into()));
    }

    /// Waits until all that was queued has left this process.
    pub async fn flush(&self) -> Result<(), Lost> {
        let (done, flushed) = oneshot::channel();
        let _ = self.queue.send(Queued::Flush(done));
        flushed.await.map_err(|_| Lost::Closed)
    }
}

pub struct Receiver<T> {
    frames: FramedRead<Reader, LengthDelimitedCodec>,
    patience: Duration,
    /// Silence counts from the first wait.
    last_heard: Option<Instant>,
    message: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Receiver<T> {
    /// The next message. Safe to cancel.
    pub async fn receive(&mut self) -> Result<T, Lost> {
        loop {
            let deadline = *self.last_heard.get_or_insert_with(Instant::now) + self.patience;
            let frame = match timeout_at(deadline, self.frames.next()).await {
                Ok(Some(Ok(frame))) => frame,
                Ok(Some(Err(error))) if error.kind() == std::io::ErrorKind::InvalidData => return Err(Lost::Garbled),
                Ok(Some(Err(_)) | None) => return Err(Lost::Closed),
                Err(_) => return Err(Lost::Silent),
            };
            self.last_heard = Some(Instant::now());
            if !frame.is_empty() {
                return postcard::from_bytes(&frame).map_err(|_| Lost::Garbled);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncWriteExt, DuplexStream, duplex, split};

    use super::*;

    fn end(stream: DuplexStream) -> (Sender<String>, Receiver<String>) {
        let (reader, writer) = split(stream);
        open(Box::pin(reader), Box::pin(writer), Duration::from_secs(5))
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_peer_is_kept_alive_by_its_heartbeat() {
        let (near, far) = duplex(4096);
        let ((_near, mut receiver), (sender, _far)) = (end(near), end(far));
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(60)).await;
            sender.send(&"late".to_owned());
        });
        assert_eq!(receiver.receive().await.as_deref(), Ok("late"));
        assert_eq!(receiver.receive().await, Err(Lost::Closed));
    }

    #[tokio::test(start_paused = true)]
    async fn a_peer_that_says_nothing_is_lost() {
        let (near, _far) = duplex(4096);
        assert_eq!(end(near).1.receive().await, Err(Lost::Silent));
    }

    #[tokio::test]
    async fn text_in_place_of_frames_is_refused() {
        let (near, mut far) = duplex(4096);
        far.write_all(b"exec format error").await.unwrap();
        assert_eq!(end(near).1.receive().await, Err(Lost::Garbled));
    }
}
