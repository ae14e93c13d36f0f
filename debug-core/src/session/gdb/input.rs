//! Passes on to gdb what the user types or a tool sends.

use std::fs::File;
use std::io::Write;
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, Mutex, Weak};

use crate::protocol::{Console, Input, MI_AT_STOP, MI_INTERRUPT};
use crate::session::Session;
use crate::session::supervisor::Happening;

struct Writer {
    input: File,
    /// gdb would read these at once, while the program runs. The client would send them a round trip after the stop.
    at_stop: String,
}

/// Returns at the end of the input. `stops` tells of each stop of the program.
pub fn forward(session: &Session, input: File, stops: Receiver<()>, happenings: &Sender<Happening>) {
    let writer = Arc::new(Mutex::new(Writer { input, at_stop: String::new() }));
    let weak = Arc::downgrade(&writer);
    // A write may block, which must not keep the observer from reading.
    std::thread::spawn(move || stops.iter().try_for_each(|()| release(&weak)));

    let is_mi = matches!(session.request.console, Console::Mi(_));
    let locked = || writer.lock().expect("no holder panics");
    while let Some(Input::Data(bytes)) = session.client.next_input() {
        let text = str::from_utf8(&bytes).unwrap_or_default();
        if is_mi && bytes == MI_INTERRUPT {
            let _ = happenings.send(Happening::Interrupt);
        } else if let Some((now, at_stop)) = text.split_once(MI_AT_STOP).filter(|_| is_mi) {
            let mut writer = locked();
            writer.at_stop = at_stop.into();
            writer.write(format!("{now}\n"));
        } else if let Some(token) = bare_detach(text).filter(|_| session.debugs_cuda()) {
            // MI's own command would skip the hook that makes cuda-gdb's detach safe.
            locked().write(format!("{token}-interpreter-exec console detach\n"));
        } else {
            locked().write(&bytes);
        }
    }
    // The debugger's `keyboard` keeps the console open, so gdb would not see the end.
    if session.debugs_cuda() && !session.client.is_finishing() {
        locked().write("quit\n");
    }
}

impl Writer {
    fn write(&mut self, bytes: impl AsRef<[u8]>) {
        let _ = self.input.write_all(bytes.as_ref());
    }
}

/// `None` once the input has ended.
fn release(writer: &Weak<Mutex<Writer>>) -> Option<()> {
    let writer = writer.upgrade()?;
    let mut writer = writer.lock().expect("no holder panics");
    let lines = std::mem::take(&mut writer.at_stop);
    writer.write(lines);
    Some(())
}

/// The token of a line that is MI's `-target-detach`.
fn bare_detach(line: &str) -> Option<&str> {
    let (token, rest) = line.split_once("-target-detach")?;
    (token.bytes().all(|byte| byte.is_ascii_digit()) && rest.lines().count() == 1).then_some(token)
}
