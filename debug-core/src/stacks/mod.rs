//! `stacks`: what every thread of a target is doing, and what that means.
//!
//! Each agent reports on its own target. Findings compare targets, so the client draws them from all the reports.

mod excerpts;
mod findings;
mod frame;
mod kernel;
mod outline;
mod peers;
mod report;
mod spin;
mod task;
mod waits;
mod wire;

pub use self::findings::{Finding, Seen, findings, numbers};
pub use self::frame::{Frame, Origin};
pub use self::kernel::{Kernel, KernelPlace};
pub use self::outline::Outline;
pub(crate) use self::outline::own_frame;
pub use self::report::*;
pub(crate) use self::task::{prepare_to_read, report, report_of_held, report_of_sleeping, require_readable, run, send};
