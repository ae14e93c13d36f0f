//! Numbers by which the editor names frames and variables. They last until the program runs, and are never reused.

use debug_core::{Problem, Result};

pub struct Handles<T> {
    first: usize,
    items: Vec<T>,
}

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self { first: 1, items: Vec::new() }
    }
}

impl<T: Clone> Handles<T> {
    pub fn add(&mut self, item: T) -> usize {
        self.items.push(item);
        self.first + self.items.len() - 1
    }

    pub fn get(&self, handle: usize) -> Result<T> {
        let item = handle.checked_sub(self.first).and_then(|index| self.items.get(index));
        item.cloned().ok_or_else(|| Problem::new(format!("frame or variable {handle} is not of the present stop")))
    }

    pub fn clear(&mut self) {
        self.first += std::mem::take(&mut self.items).len();
    }
}
