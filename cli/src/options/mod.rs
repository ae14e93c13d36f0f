//! Groups of options that several commands share.

mod files;
mod target;

pub use self::files::FileOptions;
pub use self::target::TargetOptions;
