//! Separate debug files, and a stand-in for a debuginfod server.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::cache::{self, Key};
use crate::run;

/// A program as distributions ship it: stripped, with its debug information apart.
pub struct Split {
    pub stripped: PathBuf,
    pub debug_file: PathBuf,
    pub build_id: String,
}

impl Split {
    pub fn of(program: &Path) -> Self {
        let name = program.file_name().expect("a file").to_string_lossy();
        let copy = |name: &str, option: &str| {
            cache::entry(name, Key::default().with(name).with(option).with_file(program), |output| {
                run(Command::new("objcopy").arg(option).arg(program).arg(output)).succeeds();
            })
        };
        let notes = run(Command::new("readelf").arg("--notes").arg(program).env("LC_ALL", "C")).stdout;
        let build_id = notes.lines().find_map(|line| line.trim().strip_prefix("Build ID: ")).expect("a build id");
        Self {
            stripped: copy(&name, "--strip-all"),
            debug_file: copy(&format!("{name}.debug"), "--only-keep-debug"),
            build_id: build_id.into(),
        }
    }

    /// Where a distribution installs the debug file.
    pub fn installed_path(&self) -> String {
        format!("/usr/lib/debug/.build-id/{}/{}.debug", &self.build_id[..2], &self.build_id[2..])
    }
}

/// Serves `file` as the debug file of `build_id`, after `delay`, and returns the URL for `DEBUGINFOD_URLS`.
///
/// It is a double because the real server cannot be kept to loopback, be made slow, or be made to send a wrong file.
pub fn debuginfod_double(build_id: &str, file: &Path, delay: Duration) -> String {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("listen on loopback");
    let url = format!("http://{}", listener.local_addr().expect("a bound address"));
    let (wanted, contents) = (format!("GET /buildid/{build_id}/debuginfo "), std::fs::read(file).expect("read it"));
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = if request.first().is_some_and(|line| line.starts_with(&wanted)) {
                std::thread::sleep(delay);
                ("200 OK", &contents[..])
            } else {
                ("404 Not Found", &[][..])
            };
            let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            let _ = client.write_all(&[head.as_bytes(), body].concat());
        }
    });
    url
}
