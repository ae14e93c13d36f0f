//! The kinds of image that gdbside builds, from the Dockerfiles in `images/`.

use std::collections::HashMap;

use clap::ValueEnum;
use debug_core::Result;
use debug_core::protocol::Vendor;
use orchestrator::{Build, Engine};

/// Under `localhost`, no engine looks for the name in a public registry.
const DEFAULT_PREFIX: &str = "localhost/gdbside";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    /// Plain gdb, for CPU code
    Gdb,
    /// Intel's gdb-oneapi and gdbserver-ze
    Oneapi,
    /// NVIDIA's cuda-gdb
    Cuda,
    /// Intel's compilers, GPU driver and debugger, for `run --all-in-one`
    AllInOne,
}

impl Kind {
    /// The kinds that hold a vendor's debugger, the smallest first.
    pub fn holding(vendor: Vendor) -> &'static [Self] {
        match vendor {
            Vendor::Intel => &[Self::Oneapi, Self::AllInOne],
            Vendor::Nvidia => &[Self::Cuda],
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::from_str(name, false).ok()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Gdb => "gdb",
            Self::Oneapi => "oneapi",
            Self::Cuda => "cuda",
            Self::AllInOne => "all-in-one",
        }
    }

    pub fn vendor(self) -> Option<Vendor> {
        match self {
            Self::Gdb => None,
            Self::Oneapi | Self::AllInOne => Some(Vendor::Intel),
            Self::Cuda => Some(Vendor::Nvidia),
        }
    }

    pub fn dockerfile(self) -> &'static str {
        match self {
            Self::Gdb => include_str!("../images/gdb.Dockerfile"),
            Self::Oneapi => include_str!("../images/oneapi.Dockerfile"),
            Self::Cuda => include_str!("../images/cuda.Dockerfile"),
            Self::AllInOne => include_str!("../images/all-in-one.Dockerfile"),
        }
    }

    /// The name under which sessions look for it.
    pub fn image(self) -> String {
        let prefix = std::env::var("GDBSIDE_IMAGE_PREFIX").unwrap_or_else(|_| DEFAULT_PREFIX.into());
        format!("{prefix}-{}", self.name())
    }

    /// The Dockerfile's build arguments.
    pub fn arguments(self) -> Vec<&'static str> {
        self.dockerfile().lines().filter_map(|line| line.strip_prefix("ARG ")?.split('=').next()).collect()
    }

    /// Builds it as `name`. `GDBSIDE_BASE_IMAGE` stands in for a `BASE` that is not given.
    pub async fn build(self, engine: &Engine, name: &str, settings: Settings) -> Result<()> {
        let Settings { mut arguments, network, no_cache } = settings;
        if let Ok(base) = std::env::var("GDBSIDE_BASE_IMAGE") {
            arguments.entry("BASE".into()).or_insert(base);
        }
        let build = Build { name, kind: self.name(), dockerfile: self.dockerfile(), arguments, network, no_cache };
        engine.build_image(build).await.map_err(|problem| {
            let (kind, arguments) = (self.name(), self.arguments().join(", "));
            problem.or_hint(format!(
                "behind a mirror, give `gdbside image build {kind}` a `--build-arg` ({arguments}); \
                 with no network, pack an installed debugger with `--from-host`"
            ))
        })
    }
}

#[derive(Default)]
pub struct Settings {
    pub arguments: HashMap<String, String>,
    pub network: Option<String>,
    pub no_cache: bool,
}
