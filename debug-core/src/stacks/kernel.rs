//! A kernel that runs on a GPU, as the vendor's debugger shows it.

use super::Frame;

#[derive(Debug)]
pub struct Kernel {
    pub name: String,
    /// Its device, and its shape where that is known.
    pub launch: String,
    pub places: Vec<KernelPlace>,
}

/// The GPU threads that have the same frames.
#[derive(Debug)]
pub struct KernelPlace {
    pub threads: u64,
    /// One of them, as the debugger selects it.
    pub first: String,
    /// Innermost first. cuda-gdb lists only a file and a line.
    pub frames: Vec<Frame>,
}

impl Kernel {
    const MAX_PLACES: usize = 1024;

    pub fn add(&mut self, threads: u64, first: String, frames: Vec<Frame>) {
        if let Some(place) = self.places.iter_mut().find(|place| place.frames == frames) {
            place.threads = place.threads.saturating_add(threads);
        } else if self.places.len() < Self::MAX_PLACES {
            self.places.push(KernelPlace { threads, first, frames });
        }
    }

    /// A line for each place, the most crowded first.
    pub fn whereabouts(&self) -> Vec<String> {
        let mut places: Vec<&KernelPlace> = self.places.iter().collect();
        places.sort_by_key(|place| std::cmp::Reverse(place.threads));
        let line = |place: &KernelPlace| {
            let at = |frame: &Frame| match (&frame.function, &frame.file) {
                (None, None) => "in code with no line information".into(),
                (None, Some(_)) => format!("at {}", frame.location()),
                (Some(_), None) => format!("in `{}`", frame.short_name()),
                (Some(_), Some(_)) => format!("in {frame}"),
            };
            let (noun, frames) = (if place.threads == 1 { "thread" } else { "threads" }, place.frames.iter().map(at));
            format!("{} {noun} {}, first {}", place.threads, frames.collect::<Vec<_>>().join(" "), place.first)
        };
        places.into_iter().map(line).collect()
    }
}
