//! `gdbside image build|dockerfile|list|push`

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, Subcommand};
use debug_core::toolkit::{DebuggerPayload, FOLDER_IN_IMAGE};
use debug_core::{Context, Problem, Result};
use indicatif::{DecimalBytes, HumanDuration};
use orchestrator::Engine;

use crate::images::{Kind, Settings};
use crate::{report, status};

/// Every builder takes these without an `ARG`.
const PROXY_ARGUMENTS: [&str; 5] = ["HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "NO_PROXY", "ALL_PROXY"];

#[derive(Subcommand)]
pub enum Image {
    /// Build an image, which sessions then find by themselves
    Build(Build),
    /// Print the Dockerfile that `build` uses
    Dockerfile { kind: Kind },
    /// List the images that were built
    List,
    /// Send a built image to a registry, for a cluster or a team
    Push {
        /// A kind, such as `oneapi`, or an image's name
        image: String,
        /// Its name in the registry [default: the image's own name]
        destination: Option<String>,
    },
}

#[derive(Args)]
pub struct Build {
    kind: Kind,
    /// Give it this name, and then pass that as `--toolkit` [default: localhost/gdbside-KIND]
    #[arg(short, long, value_name = "NAME")]
    tag: Option<String>,
    /// Pack the debugger that is installed on this machine, with no network
    #[arg(long, conflicts_with_all = ["build_arg", "network", "no_cache"])]
    from_host: bool,
    /// Set an argument of the Dockerfile, such as BASE or REPOSITORY
    #[arg(long, value_name = "NAME=VALUE", value_parser = argument)]
    build_arg: Vec<(String, String)>,
    /// The network that the build's steps run in
    #[arg(long)]
    network: Option<String>,
    /// Run every step again, which fetches the newest debugger
    #[arg(long)]
    no_cache: bool,
}

/// As in `docker build`, a name alone takes its value from the environment.
fn argument(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) => Ok((name.into(), value.into())),
        None => Ok((text.into(), std::env::var(text).map_err(|_| "it has no `=`, and no such variable is set")?)),
    }
}

impl Image {
    pub async fn run(self) -> Result<u8> {
        let result = match self {
            Self::Build(build) => build.run().await?,
            Self::Dockerfile { kind } => kind.dockerfile().into(),
            Self::List => list().await?,
            Self::Push { image, destination } => push(&image, destination).await?,
        };
        std::io::stdout().write_all(result.as_bytes()).context("cannot write the result")?;
        Ok(status::SUCCESS)
    }
}

async fn connect() -> Result<Engine> {
    Engine::connect(Arc::new(report::Stderr)).await
}

impl Build {
    async fn run(self) -> Result<String> {
        let Self { kind, tag, from_host, build_arg, network, no_cache } = self;
        let name = tag.unwrap_or_else(|| kind.image());
        let known = kind.arguments();
        let is_known = |name: &str| known.contains(&name) || PROXY_ARGUMENTS.contains(&&*name.to_uppercase());
        if let Some((unknown, _)) = build_arg.iter().find(|(name, _)| !is_known(name)) {
            return Err(Problem::new(format!("the Dockerfile of `{}` has no argument `{unknown}`", kind.name()))
                .hint(format!("it takes {}", known.join(", "))));
        }
        if from_host {
            let payload = Arc::new(installed(kind)?);
            connect().await?.import_image(&name, kind.name(), payload, FOLDER_IN_IMAGE).await?;
        } else {
            let settings = Settings { arguments: build_arg.into_iter().collect(), network, no_cache };
            kind.build(&connect().await?, &name, settings).await?;
        }
        report::note(&match kind {
            Kind::AllInOne => format!("use it with `gdbside run --all-in-one {name} COMMAND`"),
            Kind::Oneapi | Kind::Cuda if name == kind.image() => "sessions on such a GPU now use it".into(),
            _ => format!("use it with `--toolkit {name}`"),
        });
        Ok(name + "\n")
    }
}

fn installed(kind: Kind) -> Result<DebuggerPayload> {
    if kind == Kind::AllInOne {
        return Err(Problem::new("`--from-host` packs a debugger, not compilers")
            .hint("use `gdbside image build oneapi --from-host`, or leave `--from-host` out"));
    }
    DebuggerPayload::find_for(kind.vendor()).ok_or_else(|| {
        let programs = match kind {
            Kind::Gdb => "gdb",
            Kind::Cuda => "cuda-gdb",
            _ => "gdb-oneapi with gdbserver-ze",
        };
        Problem::new(format!("this machine has no {programs}")).hint("put it on the PATH, or leave `--from-host` out")
    })
}

async fn list() -> Result<String> {
    let images = connect().await?.built_images().await?;
    if images.is_empty() {
        report::note("no image has been built; start with `gdbside image build --help`");
        return Ok(String::new());
    }
    let width = images.iter().map(|image| image.name.len()).max().unwrap_or_default();
    let row = |[name, kind, size, built]: [&str; 4]| format!("{name:width$}  {kind:10}  {size:>10}  {built}\n");
    let rows = images.iter().map(|image| {
        let age = HumanDuration(image.created.elapsed().unwrap_or(Duration::ZERO));
        row([&image.name, &image.kind, &DecimalBytes(image.bytes).to_string(), &format!("{age} ago")])
    });
    Ok(report::printable(&rows.fold(row(["IMAGE", "KIND", "SIZE", "BUILT"]), |table, row| table + &row)))
}

async fn push(image: &str, destination: Option<String>) -> Result<String> {
    let kind = Kind::named(image);
    let source = kind.map_or_else(|| image.to_owned(), Kind::image);
    let destination = destination.unwrap_or_else(|| source.clone());
    if destination.starts_with("localhost/") {
        return Err(Problem::new(format!("`{destination}` names no registry"))
            .hint(format!("add a destination: `gdbside image push {image} registry.example.com/team/gdbside`")));
    }
    let engine = connect().await?;
    if !engine.has_image(&source).await? {
        let hint = kind.map_or("see `gdbside image list`".into(), |_| format!("run `gdbside image build {image}`"));
        return Err(Problem::new(format!("there is no image `{source}`")).hint(hint));
    }
    engine.push_image(&source, &destination).await?;
    Ok(destination + "\n")
}
