//! Tells `intel.py` how to start gdbserver-ze on the target's own GPU driver.

use std::path::PathBuf;

use serde_json::json;

use crate::gpu::server_environment;
use crate::session::{Session, View};

pub fn environment(session: &Session, servers: &[Vec<PathBuf>]) -> Vec<(&'static str, String)> {
    // Outside the target's root its paths mean nothing, and the server takes this machine's driver.
    let is_inside = matches!(session.view, View::Chroot | View::Shared);
    let targets = session.process.environment().ok().filter(|_| is_inside).unwrap_or_default();
    let servers: Vec<Vec<String>> =
        servers.iter().map(|words| words.iter().map(|word| super::text(word)).collect()).collect();
    vec![("GDBSIDE_INTEL", json!({"servers": servers, "environment": server_environment(&targets)}).to_string())]
}
