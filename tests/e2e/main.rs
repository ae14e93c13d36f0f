//! The end-to-end tests: one module for each topic, in one executable so that it links once.

mod completions;
mod crashes;
mod editors;
mod gpu;
mod harness;
mod hostile;
mod kubernetes;
mod manual;
mod release;
mod runtimes;
mod session;
mod soak;
mod stacks;
