//! A socket's peer: its address, and the process behind it where that is on this machine.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};
use procfs::net::{TcpNetEntry, TcpState, UnixNetEntry};

use super::descriptors::{Descriptors, Direction};
use crate::stacks::{Wait, WaitKind};
use crate::target::{tcp_table, unix_table};

/// The tables of each network namespace.
#[derive(Default)]
pub struct Sockets {
    unix: HashMap<PathBuf, Vec<UnixNetEntry>>,
    tcp: HashMap<PathBuf, Vec<TcpNetEntry>>,
}

impl Sockets {
    pub fn wait(&mut self, tid: i32, inode: u64, direction: Direction, descriptors: &mut Descriptors) -> Wait {
        let namespace = std::fs::read_link(format!("/proc/{tid}/ns/net")).unwrap_or_default();
        let is_input = direction == Direction::In;
        let action = if is_input { "data from" } else { "room to send to" };
        let mut holders = |inode| descriptors.holders(&format!("socket:[{inode}]"), None);

        let table = self.unix.entry(namespace.clone()).or_insert_with(|| unix_table(tid));
        let entry = |inode| table.iter().find(|entry| entry.inode == inode);
        let path = |inode| entry(inode).map(|entry| entry.path.as_deref().filter(|path| !is_automatic(path)));
        if let Some(own_path) = path(inode) {
            let peer = unix_peer(inode);
            // Only a client's peer has a name. A server waits for requests, and the half of a pair for anything.
            let server = peer.and_then(path).flatten().filter(|_| own_path.is_none());
            let name =
                server.or(own_path).map_or("a Unix socket".into(), |path| format!("socket `{}`", path.display()));
            let (others, is_idle) = (peer.map(holders).unwrap_or_default(), is_input && server.is_none());
            return Wait { others, is_idle, ..Wait::new(WaitKind::Socket, format!("{action} {name}")) };
        }

        let table = self.tcp.entry(namespace).or_insert_with(|| tcp_table(tid));
        let Some(own) = table.iter().find(|entry| entry.inode == inode) else {
            return Wait::idle(WaitKind::Socket, format!("{action} a socket"));
        };
        let (local, remote) = (plain(own.local_address), plain(own.remote_address));
        let peer = table.iter().find(|it| (plain(it.local_address), plain(it.remote_address)) == (remote, local));
        let others = peer.map(|peer| holders(peer.inode)).unwrap_or_default();
        let is_server = table.iter().any(|it| it.state == TcpState::Listen && it.local_address.port() == local.port());
        let object = match own.state {
            TcpState::Listen => format!("a connection on {local}"),
            TcpState::SynSent => format!("a connection to {remote}"),
            _ => format!("{action} {remote}"),
        };
        Wait { others, is_idle: is_input && is_server, ..Wait::new(WaitKind::Socket, object) }
    }
}

/// The kernel gives five hexadecimal digits to a nameless socket that passes credentials, even to the half of a pair.
fn is_automatic(name: &Path) -> bool {
    matches!(name.as_os_str().as_encoded_bytes(), [b'@', digits @ ..] if digits.len() == 5 && digits.iter().all(u8::is_ascii_hexdigit))
}

/// An IPv6 socket sees an IPv4 peer under a mapped address.
fn plain(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// Asks sock_diag(7), which knows only the agent's own network namespace.
fn unix_peer(inode: u64) -> Option<u64> {
    const SOCK_DIAG_BY_FAMILY: u32 = 20;
    const SHOW_PEER: u32 = 4;
    const PEER_ATTRIBUTE: u32 = 2 << 16 | 8;
    let header = [40, (libc::NLM_F_REQUEST as u32) << 16 | SOCK_DIAG_BY_FAMILY, 0, 0];
    let query = [libc::AF_UNIX as u32, u32::MAX, u32::try_from(inode).ok()?, SHOW_PEER, u32::MAX, u32::MAX];
    let request: Vec<u8> = header.into_iter().chain(query).flat_map(u32::to_ne_bytes).collect();

    let link =
        socket(AddressFamily::Netlink, SockType::Datagram, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkSockDiag)
            .ok()?;
    send(link.as_raw_fd(), &request, MsgFlags::empty()).ok()?;
    let mut reply = [0; 256];
    recv(link.as_raw_fd(), &mut reply, MsgFlags::MSG_DONTWAIT).ok()?;
    let word = |index: usize| u32::from_ne_bytes(reply.as_chunks().0[index]);
    (word(1) & 0xffff == SOCK_DIAG_BY_FAMILY && word(8) == PEER_ATTRIBUTE).then(|| word(9).into())
}
