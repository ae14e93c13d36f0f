//! The engine as if it were far away: a proxy on loopback that delays every byte, and each new connection.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use crate::Engine;

/// A round trip takes `round_trip`, and bandwidth has no limit. The proxy lasts as long as this process.
pub fn distant_engine(round_trip: Duration) -> Engine {
    let listener = TcpListener::bind("127.0.0.1:0").expect("listen");
    let engine = Engine::at(format!("tcp://{}", listener.local_addr().expect("an address")));
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            thread::spawn(move || carry(&client, round_trip));
        }
    });
    engine
}

fn carry(client: &TcpStream, round_trip: Duration) -> std::io::Result<()> {
    let connected = Instant::now() + round_trip;
    if !is_own(client.peer_addr()?) {
        return Ok(());
    }
    client.set_nodelay(true)?;
    let engine = UnixStream::connect(Engine::default_socket())?;
    thread::sleep(connected.saturating_duration_since(Instant::now()));
    thread::scope(|scope| {
        scope.spawn(|| {
            delay(client, &engine, round_trip / 2);
            engine.shutdown(Shutdown::Write)
        });
        delay(&engine, client, round_trip / 2);
        client.shutdown(Shutdown::Write)
    })
}

/// Whoever reaches the engine is root, and a port has no permissions.
fn is_own(peer: SocketAddr) -> bool {
    let sockets = procfs::net::tcp().unwrap_or_default();
    sockets.iter().any(|socket| socket.local_address == peer && socket.uid == nix::unistd::geteuid().as_raw())
}

fn delay(mut from: impl Read + Send, mut to: impl Write, time: Duration) {
    let (send, in_flight) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut buffer = vec![0; 256 << 10];
            loop {
                let length = from.read(&mut buffer).unwrap_or(0);
                if send.send((Instant::now() + time, buffer[..length].to_vec())).is_err() || length == 0 {
                    break;
                }
            }
        });
        for (arrival, bytes) in in_flight {
            thread::sleep(arrival.saturating_duration_since(Instant::now()));
            if to.write_all(&bytes).is_err() {
                break;
            }
        }
    });
}
