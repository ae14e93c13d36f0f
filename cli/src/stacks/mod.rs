//! Gathers stacks from many targets, and shows them as text, JSON or a page.

mod gather;
pub mod html;
pub mod json;
mod kernels;
mod labels;
mod merge;
pub mod text;
mod tree;

pub use self::gather::{Failure, Gathered, Gathering, MAX_REPORT_BYTES};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Folds what lies deep in libraries, and leaves out the Python interpreter's own frames.
    Brief,
    Full,
}
