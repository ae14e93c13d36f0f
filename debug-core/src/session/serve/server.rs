//! The server's process. Whether it dies or the agent does, its breakpoints are taken out of the program.

use std::fs::File;
use std::io::{self, PipeReader, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::sync::{Arc, mpsc};

use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::guard::Guard;
use crate::agent::Client;
use crate::session::rescue::{self, BREAKPOINT, Continued, Journal};

pub struct Server {
    pub pid: Pid,
    /// A socket, which can be shut although the guardian has it too.
    pub input: UnixStream,
    pub outputs: Option<[PipeReader; 2]>,
    pub end: mpsc::Receiver<ExitStatus>,
    program: i32,
    journal: Arc<Journal>,
    farewell: File,
}

impl Server {
    pub fn start(client: &Arc<Client>, mut command: Command, program: i32, needs_farewell: bool) -> io::Result<Self> {
        let ((input, stdin), (output, stdout), (complaints, stderr)) = (UnixStream::pair()?, io::pipe()?, io::pipe()?);
        let (farewell, journal) = (tempfile::tempfile()?, Arc::new(Journal::new()?));
        farewell.write_all_at(&Guard::default().encoded_farewell(), 0)?;
        if needs_farewell {
            client.guardian().entrust_server(program, input.as_fd(), &farewell, &[output.as_fd(), complaints.as_fd()]);
            // SAFETY: it makes one system call. A SIGTERM would end gdbserver with its breakpoints in.
            unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(None)?)) };
        }
        let child = command.stdin(OwnedFd::from(stdin)).stdout(stdout).stderr(stderr).spawn()?;
        let (pid, (ended, end)) = (Pid::from_raw(child.id() as i32), mpsc::channel());
        rescue::oversee(client, pid, program, journal.clone(), move |status| _ = ended.send(status));
        Ok(Self { pid, input, outputs: Some([output, complaints]), end, program, journal, farewell })
    }

    /// Call it before the server gets `packet`, which `guard` has seen.
    pub fn record(&self, packet: &[u8], guard: &Guard) {
        if packet.starts_with(b"Z") {
            // What remains of a longer text removes points that are gone, which does no harm.
            let _ = self.farewell.write_all_at(&guard.encoded_farewell(), 0);
        }
        let address = str::from_utf8(packet).ok().and_then(|packet| packet.strip_prefix("Z0,")?.split(',').next());
        if let Some(address) = address.and_then(|address| u64::from_str_radix(address, 16).ok()) {
            self.journal.record_write(self.program, address, BREAKPOINT);
        }
    }
}

/// For the guardian, once the agent has died. Keep the result until the server has gone.
pub fn dismiss_orphan(program: i32, mut input: UnixStream, mut farewell: File) -> impl Sized {
    // While the program runs, gdbserver takes a byte for each arrival, and reads the rest at the next stop.
    let _ = kill(Pid::from_raw(program), Signal::SIGSTOP);
    std::thread::spawn(move || {
        let _ = input.write_all(&[b'+'; 64]).and_then(|()| io::copy(&mut farewell, &mut input));
        input.shutdown(Shutdown::Write)
    });
    Continued::in_any_case(program)
}
