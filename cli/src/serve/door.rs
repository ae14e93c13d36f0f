//! Where the user's gdb connects. gdbserver asks for no password, so only this user's connections are let in.

use std::fs::Permissions;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use debug_core::protocol::link::{Reader, Writer};
use debug_core::{Context, Result};
use nix::unistd::geteuid;
use orchestrator::janitor::Temporary;
use procfs::net::TcpState;
use tempfile::TempDir;
use tokio::net::{TcpListener, UnixListener};

use crate::report;

pub enum Door {
    /// In a folder that only this user can enter, and that goes with it.
    Socket {
        listener: UnixListener,
        path: PathBuf,
        _folder: (TempDir, Temporary),
    },
    Port(TcpListener),
}

impl Door {
    pub async fn open(port: Option<u16>) -> Result<Self> {
        if let Some(port) = port {
            let listening = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
            return listening
                .map(Self::Port)
                .with_context(|| format!("cannot listen on port {port}"))
                .map_err(|problem| problem.hint("choose another, or let the system choose with `--port 0`"));
        }
        let open = || {
            let private = Permissions::from_mode(0o700);
            // Not TMPDIR, which may be longer than a socket's name can be.
            let folder = tempfile::Builder::new().prefix("gdbside-serve-").permissions(private).tempdir_in("/tmp")?;
            let (path, temporary) = (folder.path().join("socket"), Temporary::at(folder.path()));
            let listener = UnixListener::bind(&path)?;
            std::fs::set_permissions(&path, Permissions::from_mode(0o600))?;
            io::Result::Ok(Self::Socket { listener, path, _folder: (folder, temporary) })
        };
        open().context("cannot make a socket in /tmp")
    }

    /// As gdb's `target` command takes it.
    pub fn address(&self) -> Result<String> {
        match self {
            Self::Socket { path, .. } => Ok(path.display().to_string()),
            Self::Port(listener) => listener.local_addr().map(|address| address.to_string()).context("cannot listen"),
        }
    }

    /// The next connection of this user. Safe to cancel.
    pub async fn accept(&self) -> Result<(Reader, Writer)> {
        loop {
            let (user, streams) = self.accept_any().await.context("cannot accept a connection")?;
            if user == Some(geteuid().as_raw()) {
                return Ok(streams);
            }
            let who = user.map_or("someone who has gone again".into(), |user| format!("user {user}"));
            report::note(&format!("refused a connection from {who}"));
        }
    }

    async fn accept_any(&self) -> io::Result<(Option<u32>, (Reader, Writer))> {
        match self {
            Self::Socket { listener, .. } => {
                let (stream, _) = listener.accept().await?;
                let user = stream.peer_cred().ok().map(|peer| peer.uid());
                let (reader, writer) = stream.into_split();
                Ok((user, (Box::pin(reader), Box::pin(writer))))
            }
            Self::Port(listener) => {
                let (stream, peer) = listener.accept().await?;
                let _ = stream.set_nodelay(true);
                let user = owner(peer, listener.local_addr()?);
                let (reader, writer) = stream.into_split();
                Ok((user, (Box::pin(reader), Box::pin(writer))))
            }
        }
    }
}

/// The user whose socket is the other end of a loopback connection.
fn owner(peer: SocketAddr, own: SocketAddr) -> Option<u32> {
    let is = |listed: SocketAddr, address: SocketAddr| {
        (listed.ip().to_canonical(), listed.port()) == (address.ip(), address.port())
    };
    let mut sockets = [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten();
    // A socket that was closed again is listed as root's.
    let socket = sockets.find(|socket| {
        socket.state == TcpState::Established && is(socket.local_address, peer) && is(socket.remote_address, own)
    });
    Some(socket?.uid)
}
