//! Sends back the files that gdb writes in its working directory: cores, logs, dumps and saved breakpoints.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::SystemTime;

use crate::protocol::SessionEvent;
use crate::protocol::link::CHUNK_BYTES;
use crate::session::Session;
use crate::session::workspace::WRITTEN;

/// The length and the time of each file as it was last sent.
#[derive(Default)]
pub struct WrittenFiles(HashMap<OsString, (u64, SystemTime)>);

impl WrittenFiles {
    /// `flush` waits for the client to take a chunk, and is false if it never will.
    pub fn send_changes(&mut self, session: &Session, flush: impl Fn() -> bool) {
        for name in session.workspace.root.list(WRITTEN).unwrap_or_default() {
            let Ok(file) = session.workspace.root.open(Path::new(WRITTEN).join(&name)) else { continue };
            let Ok(state) = file.metadata().and_then(|file| Ok((file.len(), file.modified()?))) else { continue };
            if self.0.get(&name) == Some(&state) {
                continue;
            }
            for offset in (0..state.0.max(1)).step_by(CHUNK_BYTES) {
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
            self.0.insert(name, state);
        }
    }
}
