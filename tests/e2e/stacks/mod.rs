//! `gdbside stacks`. Most targets are processes of this host, which start fastest.

mod containers;
mod findings;
mod frames;
mod gpu;
mod output;
mod python;
mod ranks;
mod safety;
pub mod support;
