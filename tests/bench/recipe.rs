//! The recipe: the `docker run … gdb -p 1` line that Intel's guide gives for debugging in a container.

use gdbside_tests::fixtures::debian_with_gdb;
use gdbside_tests::{Container, Engine, Image, Outcome, repository, run};

pub const ALL_THREADS: &[&str] = &["thread apply all bt"];

pub struct Recipe {
    image: Image,
    engine: Engine,
}

impl Recipe {
    /// Needs `program("mmdebstrap")`.
    pub fn prepare() -> Self {
        Self::through(&Engine::default())
    }

    /// `engine` is another way to the default one.
    pub fn through(engine: &Engine) -> Self {
        Self { image: debian_with_gdb().build(), engine: engine.clone() }
    }

    /// Runs it in a batch, with plain gdb and no GPU device, which is all that the CPU device needs.
    pub fn run(&self, target: &Container, commands: &[&str]) -> Outcome {
        self.run_with(target, &[], commands)
    }

    /// With settings that gdb takes before it attaches.
    pub fn run_with(&self, target: &Container, settings: &[&str], commands: &[&str]) -> Outcome {
        let mut command = self.engine.command(&["run", "--rm", "--security-opt", "seccomp=unconfined"]);
        command.args(["--cap-add", "SYS_ADMIN", "--cap-add", "SYS_PTRACE"]);
        command.args(["-v", &format!("{}:/sources:ro", repository().display())]);
        command.args(["pid", "network"].map(|namespace| format!("--{namespace}=container:{}", target.name())));
        command.args([self.image.name(), "gdb", "-batch", "-p", "1", "-ex", "dir /sources"]);
        command.args(settings.iter().flat_map(|setting| ["-iex", setting]));
        let outcome = run(command.args(commands.iter().flat_map(|command| ["-ex", command])));
        outcome.succeeds();
        outcome
    }
}
