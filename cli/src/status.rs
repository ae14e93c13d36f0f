//! The exit statuses that gdbside chooses itself. clap exits with 2 on bad usage.

pub const SUCCESS: u8 = 0;
pub const OWN_FAILURE: u8 = 125;
