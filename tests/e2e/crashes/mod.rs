//! `catch` and `open`.

mod bundle;
mod cluster;
mod failures;
mod gpu;
mod live;
mod signals;

use std::path::Path;

use gdbside_tests::{Container, Gdbside, Image, ImageRecipe, Outcome, Program, Running, gdbside};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

/// Where the kernel would write no core.
const LOCKED_DOWN: [&str; 3] = ["--read-only", "--ulimit", "core=0"];

/// `/app/failing`, `/app/throwing` and `/app/hoarder`, whose sources say what they offer.
fn recipe() -> ImageRecipe {
    let programs = ["failing.c", "throwing.cpp", "hoarder.c"].map(Program::fixture);
    programs.iter().fold(Image::with_shell(), |recipe, program| recipe.app(program.build()))
}

/// `failing`, which waits for [`let_fail`].
fn start_failing(way: &str, options: &[&str]) -> Container {
    Container::start(&recipe().build(), &[&LOCKED_DOWN, options].concat(), &["/app/failing", way, "later"])
        .ready("ready")
}

/// `docker kill` would switch the restart policy off.
fn let_fail(target: &Container) {
    kill(Pid::from_raw(target.pid()), Signal::SIGUSR1).unwrap();
}

/// A place for a bundle, in a folder of its own.
struct Bundle {
    folder: TempDir,
    path: String,
}

impl Bundle {
    fn new() -> Self {
        Self::inside(&std::env::temp_dir())
    }

    fn inside(parent: &Path) -> Self {
        let folder = tempfile::tempdir_in(parent).unwrap();
        Self { path: folder.path().join("crash.tar.zst").display().to_string(), folder }
    }

    fn catch(&self, arguments: &[&str]) -> Gdbside {
        gdbside(&["catch", "-o", &self.path]).args(arguments)
    }

    fn run(&self, image: &Image, options: &[&str], command: &[&str]) -> Outcome {
        self.catch(options).args(["--run"]).args(LOCKED_DOWN).args(image.run_arguments()).args(command).run()
    }

    /// Returns once no crash can be missed.
    fn watch(&self, target: &Container, options: &[&str]) -> Running {
        let mut watch = self.catch(&[target.name()]).args(options).spawn();
        watch.expect_stderr("watching ");
        watch
    }

    /// With no engine in reach.
    fn open(&self) -> Gdbside {
        gdbside(&["open", &self.path]).env("DOCKER_HOST", format!("unix://{}/no-engine", self.folder.path().display()))
    }

    fn ask(&self, commands: &[&str]) -> Outcome {
        let outcome = self.open().batch(commands).run();
        outcome.succeeds().never_says("warning");
        outcome
    }

    #[track_caller]
    fn assert_absent(&self) {
        let left: Vec<_> = self.folder.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert!(left.is_empty(), "{left:?} was left");
    }
}
