//! The recipe: the `docker run … gdb -p 1` line that Intel's guide gives for debugging in a container.

use gdbside_tests::fixtures::debian_with_gdb;
use gdbside_tests::{Container, Engine, Image, Outcome, repository, run};

pub struct Recipe(Image);

impl Recipe {
    /// Needs `program("mmdebstrap")`.
    pub fn prepare() -> Self {
        Self(debian_with_gdb().build())
    }

    /// Runs it in a batch, with plain gdb and no GPU device, which is all that the CPU device needs.
    pub fn run(&self, target: &Container, commands: &[&str]) -> Outcome {
        let mut command = Engine::default().command(&["run", "--rm", "--security-opt", "seccomp=unconfined"]);
        command.args(["--cap-add", "SYS_ADMIN", "--cap-add", "SYS_PTRACE"]);
        command.args(["-v", &format!("{}:/sources:ro", repository().display())]);
        command.args(["pid", "network"].map(|namespace| format!("--{namespace}=container:{}", target.name())));
        command.args([self.0.name(), "gdb", "-batch", "-p", "1", "-ex", "dir /sources"]);
        let outcome = run(command.args(commands.iter().flat_map(|command| ["-ex", command])));
        outcome.succeeds();
        outcome
    }
}
