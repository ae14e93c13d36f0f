//! Targets that fight back. Each gets a right or a clearly partial answer in bounded time and memory, and runs on.

mod damaged;
mod escapes;
mod memory;
mod multitudes;

use std::os::unix::process::CommandExt;

use gdbside_tests::{Container, Gdbside, Image, Outcome, Program, gdbside};
use nix::sys::resource::{Resource, setrlimit};
use tempfile::TempDir;

use crate::stacks::support::Stacks;

const MEMORY_BYTES: u64 = 256 << 20;

/// `tests/fixtures/hostile/unruly.c`, which says what it offers.
fn unruly() -> Program {
    // Binding late would walk the list of libraries, which it tangles.
    Program::fixture("hostile/unruly.c").flags(&["-Wl,-z,now"])
}

struct Target {
    container: Container,
    /// For the page and the bundle.
    folder: TempDir,
}

impl Target {
    fn unruly(way: &str, options: &[&str]) -> Self {
        Self::start(&Image::distroless().app(unruly().build()).build(), options, &["/app/unruly", way])
    }

    fn start(image: &Image, options: &[&str], command: &[&str]) -> Self {
        let container = Container::start(image, options, command).ready("alive");
        Self { container, folder: tempfile::tempdir().unwrap() }
    }

    fn command(&self, name: &str) -> Gdbside {
        gdbside(&[name, self.container.name()]).current_dir(&self.folder)
    }

    /// `stacks`, as a process of this host: there the agent inherits the limit on memory.
    fn stacks_in_bounded_memory(&self) -> Gdbside {
        let mut stacks = gdbside(&["stacks", &format!("pid/{}", self.container.pid())]).current_dir(&self.folder);
        // SAFETY: `setrlimit` is one system call.
        unsafe { stacks.command().pre_exec(|| Ok(setrlimit(Resource::RLIMIT_DATA, MEMORY_BYTES, MEMORY_BYTES)?)) };
        stacks
    }

    /// The JSON, once every thread is where `is_there` wants it.
    #[track_caller]
    fn stacks_when(&self, is_there: impl Fn(&Stacks) -> bool) -> Stacks {
        Stacks::when(self.stacks_in_bounded_memory(), is_there)
    }

    #[track_caller]
    fn text_and_page(&self) -> (Outcome, String) {
        let outcome = self.stacks_in_bounded_memory().args(["--html", "page.html"]).run();
        outcome.succeeds();
        (outcome, std::fs::read_to_string(self.folder.path().join("page.html")).unwrap())
    }

    fn catch(&self) -> Gdbside {
        self.command("catch").args(["--now", "-o", "now.tar.zst"])
    }

    fn open_report(&self) -> Gdbside {
        gdbside(&["open", "now.tar.zst", "--report"]).current_dir(&self.folder)
    }

    /// Checks that `catch --now` says each of the texts, and that its bundle does too.
    #[track_caller]
    fn assert_caught_with(&self, texts: &[&str]) -> Outcome {
        let (caught, opened) = (self.catch().run(), self.open_report().run());
        for text in texts {
            caught.succeeds().stdout_has(text);
            opened.succeeds().stdout_has(text);
        }
        caught
    }

    #[track_caller]
    fn assert_healthy(&self) {
        self.command("doctor").run().succeeds().stdout_has("may be traced");
        self.container.assert_runs_on();
    }
}
