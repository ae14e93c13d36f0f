//! A thousand pods, behind a simulated API server. It is a double: no test machine can run that many.
//!
//! Each pod has a carrier already. The first exec reaches a real agent beside a real container, and the others replay it.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use gdbside_tests::fixtures::{start_ticker, ticker_image};
use gdbside_tests::{Gdbside, gdbside, needs, process};
use serde_json::{Value, json};
use tungstenite::protocol::Role;
use tungstenite::{Message, WebSocket};

const PODS: usize = 1000;
/// What kubectl allows itself, with a little room for requests that arrive together.
const PER_SECOND: f64 = 50.0;
const BURST: f64 = 300.0 + 20.0;

#[derive(Default)]
struct Tally {
    first: Option<Instant>,
    requests: usize,
    too_fast: usize,
    waiting: usize,
    most_waiting: usize,
}

struct Server {
    container_id: String,
    tally: Mutex<Tally>,
    recording: OnceLock<Vec<u8>>,
}

impl Server {
    fn pod(&self, number: usize) -> Value {
        let carrier = json!({
            "name": "gdbside-0",
            "targetContainerName": "app",
            "env": [{"name": "GDBSIDE_CARRIER_TOOLS", "value": "Tar"}],
        });
        // About as large as a real pod.
        let variables: Vec<_> =
            (0..100).map(|index| json!({"name": format!("SETTING_{index}"), "value": "x".repeat(50)})).collect();
        let status = |name| json!([{"name": name, "state": {"running": {}}, "containerID": format!("docker://{}", self.container_id)}]);
        json!({
            "metadata": {"name": format!("rank-{number}")},
            "spec": {"hostPID": true, "containers": [{"name": "app", "env": variables}], "ephemeralContainers": [carrier]},
            "status": {"containerStatuses": status("app"), "ephemeralContainerStatuses": status("gdbside-0")},
        })
    }

    fn serve(&self, mut stream: TcpStream) {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            let mut byte = [0];
            let Ok(()) = stream.read_exact(&mut byte) else { return };
            head.push(byte[0].into());
        }
        let field = |start: &str| head.split_once(start).map(|(_, rest)| rest.split(['&', ' ', '\r']).next().unwrap());
        let mut tally = self.tally.lock().unwrap();
        let allowed = BURST + PER_SECOND * tally.first.get_or_insert_with(Instant::now).elapsed().as_secs_f64();
        tally.requests += 1;
        tally.too_fast += usize::from(tally.requests as f64 > allowed);
        // A real server also turns requests away for the load that others cause.
        if tally.requests.is_multiple_of(400) {
            let _ = write!(
                stream,
                "HTTP/1.1 429 Too Many Requests\r\nRetry-After: 1\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
            );
        } else if let Some(key) = field("sec-websocket-key: ") {
            tally.waiting += 1;
            tally.most_waiting = tally.most_waiting.max(tally.waiting);
            drop(tally);
            let accept = tungstenite::handshake::derive_accept_key(key.as_bytes());
            let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Protocol: v5.channel.k8s.io";
            write!(stream, "HTTP/1.1 101 Switching Protocols\r\n{upgrade}\r\nSec-WebSocket-Accept: {accept}\r\n\r\n")
                .unwrap();
            self.exec(stream);
        } else {
            let first = field("continue=").and_then(|token| token.parse().ok()).unwrap_or(0);
            let end = PODS.min(first + field("limit=").map_or(PODS, |limit| limit.parse().unwrap()));
            let items: Vec<_> = (first..end).map(|number| self.pod(number)).collect();
            let page =
                json!({"items": items, "metadata": {"continue": (end < PODS).then(|| end.to_string())}}).to_string();
            write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{page}", page.len())
                .unwrap();
        }
    }

    fn exec(&self, stream: TcpStream) {
        let [mut reader, mut writer] =
            [stream.try_clone().unwrap(), stream].map(|end| WebSocket::from_raw_socket(end, Role::Server, None));
        let mut say = |bytes: &[u8]| drop(writer.send(Message::binary([&[1], bytes].concat())));
        let mut is_recorded_here = false;
        // The byte by which an agent says that it needs no toolkit.
        say(&[1]);
        let recording = self.recording.get_or_init(|| {
            is_recorded_here = true;
            let mut agent = Command::new(Gdbside::executable())
                .arg("agent")
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            let (mut input, mut output) = agent.stdin.take().zip(agent.stdout.take()).unwrap();
            let (mut recording, mut buffer) = (Vec::new(), [0; 4096]);
            let reader = &mut reader;
            std::thread::scope(|scope| {
                scope.spawn(move || {
                    while let Ok([0, bytes @ ..]) = reader.read().map(Message::into_data).as_deref() {
                        input.write_all(bytes).unwrap();
                    }
                });
                while let Ok(length @ 1..) = output.read(&mut buffer) {
                    recording.extend(&buffer[..length]);
                    say(&buffer[..length]);
                }
            });
            agent.wait().unwrap();
            recording
        });
        self.tally.lock().unwrap().waiting -= 1;
        if !is_recorded_here {
            say(recording);
        }
        while reader.read().is_ok() {}
    }
}

#[test]
fn a_thousand_pods_keep_memory_bounded_and_stay_within_the_servers_rate() {
    needs!(docker(), root());
    let target = start_ticker(&ticker_image(), &[]);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let settings = json!({
        "current-context": "double",
        "contexts": [{"name": "double", "context": {"cluster": "double"}}],
        "clusters": [{"name": "double", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
    });
    let server =
        Arc::new(Server { container_id: target.id().into(), tally: Mutex::default(), recording: OnceLock::new() });
    let serving = server.clone();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let server = serving.clone();
            std::thread::spawn(move || server.serve(stream));
        }
    });

    let mut command = gdbside(&["stacks", "--json", "-l", "job=wide"]).home_file(".kube/config", settings.to_string());
    let mut stacks =
        command.command().env_remove("HTTPS_PROXY").env_remove("https_proxy").stdout(Stdio::piped()).spawn().unwrap();
    // The report is larger than a pipe, so the client is still there when its first byte arrives.
    let (mut output, mut first) = (stacks.stdout.take().unwrap(), [0]);
    output.read_exact(&mut first).unwrap();
    let peak_bytes = process::status(stacks.id().cast_signed()).vmhwm.unwrap() << 10;
    let report: Value = serde_json::from_reader(std::io::BufReader::new(first.chain(output))).unwrap();
    assert!(stacks.wait().unwrap().success());

    let tally = server.tally.lock().unwrap();
    println!("{} MB, {} requests in {:?}", peak_bytes / 1_000_000, tally.requests, tally.first.unwrap().elapsed());
    assert_eq!(report["processes"].as_array().unwrap().len(), PODS);
    assert!(peak_bytes < 100_000_000, "{peak_bytes} bytes");
    assert_eq!(tally.too_fast, 0);
    assert!(
        tally.requests < PODS + 30 && tally.most_waiting <= 32,
        "{} requests, {} at once",
        tally.requests,
        tally.most_waiting
    );
}
