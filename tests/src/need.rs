//! What a test needs from the machine. Use it through [`needs!`](crate::needs).

use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;

/// Ends the test, and says why, if this machine lacks one of the things named. Under `CI=true` the test fails instead.
///
/// The functions of [`crate::need`] are in scope: `needs!(docker(), program("strace"), conda("oneapi"))`.
#[macro_export]
macro_rules! needs {
    ($($need:expr),+ $(,)?) => {{
        use $crate::need::*;
        if !all_met(&[$($need),+]) {
            return;
        }
    }};
}

pub struct Need {
    what: String,
    met: bool,
    optional: bool,
}

impl Need {
    pub fn new(what: impl Into<String>, met: bool) -> Self {
        Self { what: what.into(), met, optional: false }
    }

    pub fn is_met(&self) -> bool {
        self.met
    }

    /// For what no script can install: a GPU, or Intel's debugger. CI passes without it.
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }
}

pub fn docker() -> Need {
    static ANSWERS: LazyLock<bool> =
        LazyLock::new(|| crate::Engine::default().command(&["version"]).output().is_ok_and(|it| it.status.success()));
    Need::new("a running Docker engine", *ANSWERS)
}

pub fn cluster() -> Need {
    crate::cluster::need()
}

pub fn root() -> Need {
    Need::new("root", nix::unistd::geteuid().is_root())
}

pub fn program(name: &str) -> Need {
    Need::new(format!("`{name}`"), which::which(name).is_ok())
}

pub fn file(path: impl AsRef<Path>) -> Need {
    Need::new(path.as_ref().display().to_string(), path.as_ref().exists())
}

/// An environment of `.ci/packages/conda.txt`.
pub fn conda(name: &str) -> Need {
    Need::new(format!("the `{name}` environment"), crate::cache::environment(name).join("conda-meta").exists())
}

pub fn variable(name: &str) -> Need {
    Need::new(format!("${name}"), std::env::var_os(name).is_some())
}

#[track_caller]
pub fn all_met(needs: &[Need]) -> bool {
    let unmet: Vec<&Need> = needs.iter().filter(|need| !need.met).collect();
    if unmet.is_empty() {
        return true;
    }
    let list = unmet.iter().map(|need| need.what.as_str()).collect::<Vec<_>>().join(" and ");
    let optional = unmet.iter().any(|need| need.optional);
    assert!(optional || !std::env::var("CI").is_ok_and(|value| value == "true"), "this test needs {list}");
    let advice = if optional { "" } else { " (see .ci/install)" };
    let test = std::thread::current();
    // The test runner hides what `eprintln!` writes in a test that passes.
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: needs {list}{advice}", test.name().unwrap_or("a test"));
    false
}
