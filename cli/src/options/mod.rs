//! Groups of options that several commands share.

mod container;
mod files;
mod session;
mod target;

pub use self::container::DockerRunOptions;
pub use self::files::FileOptions;
pub use self::session::{MaxPause, SessionOptions, duration};
pub use self::target::{StartOptions, TARGET_HELP, TargetOptions};
