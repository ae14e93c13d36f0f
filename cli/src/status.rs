//! The exit statuses that gdbside chooses itself. clap exits with 2 on bad usage.

pub const SUCCESS: u8 = 0;
/// A batch in which a command failed, or whose breakpoints were never found.
pub const FAILED: u8 = 1;
pub const TIMED_OUT: u8 = 124;
pub const OWN_FAILURE: u8 = 125;

pub fn killed_by(signal: i32) -> u8 {
    debug_core::protocol::Ending::Signalled(signal as u8).status()
}
