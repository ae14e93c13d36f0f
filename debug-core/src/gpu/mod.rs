//! Whether a process's GPU code can be debugged, judged by what that very process sees. Nothing here changes anything.

mod card;
mod family;
mod identity;
mod intel;
mod nvidia;
mod survey;
#[cfg(test)]
mod tests;
mod viewpoint;

pub use self::survey::{Survey, summary};
pub use self::viewpoint::Viewpoint;
