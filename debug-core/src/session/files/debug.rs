//! Fetches debug files from the client into a folder that gdb searches by build id.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;

use crate::elf::BuildId;
use crate::protocol::Wanted;
use crate::session::Session;
use crate::session::workspace::DEBUG_FILES;

#[derive(Default)]
pub struct DebugFiles {
    asked: HashSet<BuildId>,
}

impl DebugFiles {
    pub fn prefetch(&mut self, session: &Session) {
        for module in session.modules.iter().filter(|module| !module.has_debug_info(&session.root)) {
            if let Some(build_id) = &module.build_id {
                self.fetch(session, build_id, Some(module.name()));
            }
        }
    }

    /// `name` is below the folder.
    pub fn fetch_by_name(&mut self, session: &Session, name: &Path) {
        if let Some(build_id) = name.to_str().and_then(BuildId::from_debug_path) {
            self.fetch(session, &build_id, None);
        }
    }

    fn fetch(&mut self, session: &Session, build_id: &BuildId, module: Option<&str>) {
        if !session.request.client_has_debug_files || !self.asked.insert(build_id.clone()) {
            return;
        }
        let wanted = Wanted::DebugFile { build_id: build_id.clone(), module: module.map(Into::into) };
        let place = Path::new(DEBUG_FILES).join(build_id.debug_path());
        let fetched = session.workspace.root.create(&place, 0o644).and_then(|mut file| {
            let found = session.client.fetch(wanted, &mut file)?;
            file.flush().map(|()| found)
        });
        if let Err(error) = &fetched {
            session.client.note(format!("cannot store the debug file {build_id} beside the target: {error}"));
        }
        if !fetched.unwrap_or(false) {
            let _ = session.workspace.root.remove(place);
        }
    }
}
