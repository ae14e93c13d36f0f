//! Sends back the files that gdb writes in its working directory: cores, logs, dumps and saved breakpoints.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::SystemTime;

use crate::protocol::SessionEvent;
use crate::protocol::link::CHUNK_BYTES;
use crate::session::Session;
use crate::session::workspace::WRITTEN;

#[derive(Default)]
pub struct WrittenFiles {
    /// The length and the time of each file as it was last sent.
    sent: HashMap<OsString, (u64, SystemTime)>,
    /// The files that have been sent since anything was last opened for writing.
    only_appended_to: HashSet<OsString>,
}

impl WrittenFiles {
    pub fn expect_rewrite(&mut self) {
        self.only_appended_to.clear();
    }

    /// `flush` waits for the client to take a chunk, and is false if it never will.
    pub fn send_changes(&mut self, session: &Session, flush: impl Fn() -> bool) {
        for name in session.workspace.root.list(WRITTEN).unwrap_or_default() {
            let Ok(file) = session.workspace.root.open(Path::new(WRITTEN).join(&name)) else { continue };
            let Ok(state) = file.metadata().and_then(|file| Ok((file.len(), file.modified()?))) else { continue };
            let start = match self.sent.get(&name) {
                Some(&sent) if sent == state => continue,
                // A log grows at every stop.
                Some(&(length, _)) if length < state.0 && self.only_appended_to.contains(&name) => length,
                _ => 0,
            };
            for offset in (start..state.0.max(1)).step_by(CHUNK_BYTES) {
                let mut data = vec![0; CHUNK_BYTES];
                let length = file.read_at(&mut data, offset).unwrap_or_default();
                data.truncate(length);
                // A hole stays one. The first chunk starts the file, and the last gives it its length.
                if offset != 0 && offset + (length as u64) < state.0 && data.iter().all(|&byte| byte == 0) {
                    continue;
                }
                session.client.event(SessionEvent::File {
                    name: name.to_string_lossy().into(),
                    offset,
                    data: data.into(),
                });
                if !flush() {
                    return;
                }
            }
            self.only_appended_to.insert(name.clone());
            self.sent.insert(name, state);
        }
    }
}
