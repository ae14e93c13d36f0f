//! How slow work tells the user about itself, without printing.

pub trait Progress: Send + Sync {
    fn note(&self, text: &str);

    /// Asks the user, and blocks. False where nobody can be asked.
    fn confirm(&self, _question: &str) -> bool {
        false
    }

    /// Shows that `title`, such as "Packing gdb", is under way until the meter is dropped.
    fn begin(&self, title: &str) -> Box<dyn Meter>;
}

pub trait Meter: Send + Sync {
    fn set_bytes(&self, done: u64, total: u64);

    fn set_count(&self, done: u64, total: u64);

    /// Shows the latest line of what the work prints.
    fn set_detail(&self, _line: &str) {}
}

/// For work that nobody watches.
pub(crate) struct Silent;

impl Progress for Silent {
    fn note(&self, _: &str) {}

    fn begin(&self, _: &str) -> Box<dyn Meter> {
        Box::new(Self)
    }
}

impl Meter for Silent {
    fn set_bytes(&self, _: u64, _: u64) {}

    fn set_count(&self, _: u64, _: u64) {}
}
