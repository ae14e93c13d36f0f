//! A signed apt repository on loopback that stands in for Debian's, Intel's and NVIDIA's, and a base image that uses it.
//!
//! Its debuggers are doubles: links to the base image's plain gdb, at the vendors' paths.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use gdbside_tests::cache::{self, Key};
use gdbside_tests::{Engine, Running, docker, repository, run};

pub struct StandIn {
    address: String,
    pub base: String,
}

impl StandIn {
    pub fn start() -> Self {
        let script = repository().join("tests/fixtures/gpu/stand-in-repository.sh");
        let files = cache::entry("repository", Key::default().with_file(&script), |folder| {
            run(Command::new(&script).arg(folder)).succeeds();
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = answer(stream, &files)));
        Self { address, base: base() }
    }

    /// Options for `image build KIND`.
    pub fn options(&self, kind: &str) -> Vec<String> {
        let Self { address, base } = self;
        let mut arguments = vec![format!("BASE={base}"), format!("http_proxy={address}")];
        if kind != "gdb" {
            arguments.extend([format!("REPOSITORY={address}/{kind}"), format!("KEY={address}/key")]);
        }
        if kind == "all-in-one" {
            arguments.extend([format!("GPU_REPOSITORY={address}/gpu noble unified"), format!("GPU_KEY={address}/key")]);
        }
        let arguments = arguments.iter().map(|argument| format!("--build-arg={argument}"));
        arguments.chain(["--network=host".into()]).collect()
    }
}

/// It is also the proxy through which the base image reaches its own, made-up, mirror.
fn answer(mut stream: TcpStream, files: &Path) -> std::io::Result<()> {
    let head: Vec<String> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let address = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let address = address.replace("%2b", "+");
    let parts = address.split('/').skip(if address.starts_with("http:") { 3 } else { 1 });
    let body = std::fs::read(files.join(parts.filter(|&part| part != "..").collect::<PathBuf>()));
    let status = if body.is_ok() { "200 OK" } else { "404 Not Found" };
    let body = body.unwrap_or_default();
    write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())?;
    stream.write_all(&body)
}

/// Debian with a working apt, and gdb.
fn base() -> String {
    let hook =
        r#"--customize-hook=echo "deb [trusted=yes] http://debian.invalid/debian ./" >"$1/etc/apt/sources.list""#;
    let arguments = ["--quiet", "--variant=apt", "--include=gdb", hook, "bookworm"];
    let key = arguments.iter().fold(Key::default(), Key::with);
    let name = format!("gdbside-test:{}", key.clone().finish());
    let archive = cache::entry("debian.tar", key, |archive| {
        Running::spawn(Command::new("mmdebstrap").args(arguments).arg(archive))
            .finish_within(Duration::from_secs(900))
            .succeeds();
    });
    let _lock = cache::lock("stand-in-base");
    if !run(&mut Engine::default().command(&["image", "inspect", &name])).status.success() {
        docker(&["import", archive.to_str().unwrap(), &name]);
    }
    name
}
