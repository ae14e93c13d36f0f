//! How a second gdbside asks the one that is attached to pause: it connects to a socket named after the process.
//!
//! The socket is abstract, so nothing is left behind. It has no permissions either, so the caller's user is checked.

use std::hash::{DefaultHasher, Hash, Hasher};

use debug_core::{Problem, Result};
use nix::unistd::geteuid;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

fn address(target: &str, pid: u32) -> String {
    let mut hasher = DefaultHasher::new();
    target.hash(&mut hasher);
    format!("\0gdbside-pause-{}-{:x}-{pid}", geteuid(), hasher.finish())
}

pub async fn ask(target: &str, pid: u32) -> Result<()> {
    let asked = async { UnixStream::connect(address(target, pid)).await?.read_u8().await };
    asked.await.map(drop).map_err(|_| {
        Problem::new(format!("no `gdbside attach --mi` of yours is debugging pid {pid} in `{target}`"))
            .hint("`kill` only pauses such a session; it sends no signal")
    })
}

#[derive(Default)]
pub struct Requests(Option<UnixListener>);

impl Requests {
    /// If the name is taken, `ask` fails or reaches another, and cppdbg still has `-exec-interrupt`.
    pub fn listen(target: &str, pid: u32) -> Self {
        Self(UnixListener::bind(address(target, pid)).ok())
    }

    pub async fn next(&self) {
        while let Some(listener) = &self.0
            && let Ok((mut caller, _)) = listener.accept().await
        {
            if caller.peer_cred().is_ok_and(|caller| caller.uid() == geteuid().as_raw()) {
                tokio::spawn(async move { caller.write_u8(0).await });
                return;
            }
        }
        std::future::pending().await
    }
}
