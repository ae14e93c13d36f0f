//! The end-to-end tests: one module for each topic, in one executable so that it links once.

mod harness;
mod soak;
mod stacks;
