//! Whether a process's GPU code can be debugged, judged by what that very process sees. Nothing here changes anything.

mod card;
mod family;
mod identity;
mod intel;
mod nvidia;
mod set_up;
mod survey;
#[cfg(test)]
mod tests;
mod viewpoint;

pub use self::intel::server_environment;
pub use self::set_up::{SET_UP_VARIABLES, SetUp};
pub use self::survey::Survey;
pub use self::viewpoint::Viewpoint;
