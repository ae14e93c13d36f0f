//! Engines, Compose, and what must hold through every runtime alike.

mod compose;
mod engines;
mod examples;
mod options;
mod table;
