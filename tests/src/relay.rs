//! A link to the engine that can go silent, as a network does: nothing is closed, and nothing arrives.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use tempfile::TempDir;

use crate::Engine;

pub struct Relay {
    folder: TempDir,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    silent: AtomicBool,
    dropped: AtomicBool,
    connections: Mutex<Vec<UnixStream>>,
    ports: Mutex<Vec<SocketAddr>>,
}

impl Relay {
    /// Relays to the default engine, which must be on a Unix socket.
    pub fn start() -> Self {
        let relay = Self { folder: tempfile::tempdir().expect("create a folder"), state: Arc::default() };
        let (listener, state) = (UnixListener::bind(relay.socket()).expect("listen"), Arc::clone(&relay.state));
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.dropped.load(Ordering::Relaxed)) {
                let engine = UnixStream::connect(Engine::default_socket()).expect("reach the engine");
                forward(&client, &engine, &state);
                forward(&engine, &client, &state);
                state.connections.lock().unwrap().extend([client, engine]);
            }
        });
        relay
    }

    pub fn engine(&self) -> Engine {
        Engine::at(format!("unix://{}", self.socket().display()))
    }

    /// Also relays a port of loopback, which it returns, to a server that does its own authentication.
    pub fn port_to(&self, server: SocketAddr) -> SocketAddr {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").expect("listen"), Arc::clone(&self.state));
        let address = listener.local_addr().expect("an address");
        self.state.ports.lock().unwrap().push(address);
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.dropped.load(Ordering::Relaxed)) {
                // Reading, writing and shutting are the same for every kind of socket.
                let [client, server] = [client, TcpStream::connect(server).expect("reach the server")].map(|end| {
                    end.set_nodelay(true).expect("set an option");
                    UnixStream::from(OwnedFd::from(end))
                });
                forward(&client, &server, &state);
                forward(&server, &client, &state);
                state.connections.lock().unwrap().extend([client, server]);
            }
        });
        address
    }

    pub fn go_silent(&self) {
        self.state.silent.store(true, Ordering::Relaxed);
    }

    /// Lets all that was held up arrive.
    pub fn mend(&self) {
        self.state.silent.store(false, Ordering::Relaxed);
    }

    /// Closes the connections that are open. New ones can be made.
    pub fn cut(&self) {
        for connection in self.state.connections.lock().unwrap().drain(..) {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }

    fn socket(&self) -> PathBuf {
        self.folder.path().join("engine.sock")
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.state.dropped.store(true, Ordering::Relaxed);
        self.cut();
        // Wakes the listener, so that it ends.
        let _ = UnixStream::connect(self.socket());
        self.state.ports.lock().unwrap().iter().for_each(|port| _ = TcpStream::connect(port));
    }
}

fn forward(from: &UnixStream, to: &UnixStream, state: &Arc<State>) {
    let [mut from, mut to] = [from, to].map(|end| end.try_clone().expect("duplicate a socket"));
    let state = Arc::clone(state);
    thread::spawn(move || {
        let mut buffer = [0; 65536];
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            while state.silent.load(Ordering::Relaxed) && !state.dropped.load(Ordering::Relaxed) {
                thread::sleep(std::time::Duration::from_millis(20));
            }
            if length == 0 || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Write);
    });
}
