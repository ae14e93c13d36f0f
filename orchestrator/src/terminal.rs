//! The input of a program that has a terminal.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use debug_core::protocol::link::Writer;
use tokio::io::AsyncWrite;

const CTRL_D: &[u8] = b"\x04";

/// Makes `shutdown` type Ctrl-D. Closing the stream would cut off the terminal's output, and tell the program nothing.
pub fn end_with_key(input: Writer) -> Writer {
    Box::pin(Keyboard(input))
}

struct Keyboard(Writer);

impl AsyncWrite for Keyboard {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, keys: &[u8]) -> Poll<io::Result<usize>> {
        self.0.as_mut().poll_write(context, keys)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.as_mut().poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_write(context, CTRL_D).map_ok(drop)
    }
}
