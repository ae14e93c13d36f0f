//! The options of `docker run` that gdbside takes, with the same names and meanings.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use orchestrator::{ContainerOptions, Pull};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Options of `docker run`")]
pub struct DockerRunOptions {
    /// Set a variable
    #[arg(short, long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Read variables from a file
    #[arg(long, value_name = "FILE")]
    env_file: Vec<PathBuf>,
    /// Mount a folder or a volume
    #[arg(short, long, value_name = "SOURCE:TARGET[:MODE]")]
    volume: Vec<String>,
    /// Mount anything
    #[arg(long, value_name = "KEY=VALUE,...")]
    mount: Vec<String>,
    /// Publish a port
    #[arg(short, long, value_name = "[HOST:]PORT")]
    publish: Vec<String>,
    /// Start in this folder
    #[arg(short, long, value_name = "DIR")]
    workdir: Option<String>,
    /// Run as this user
    #[arg(short, long, value_name = "USER[:GROUP]")]
    user: Option<String>,
    /// Name the container
    #[arg(long)]
    name: Option<String>,
    /// Join this network
    #[arg(long, alias = "net")]
    network: Option<String>,
    /// Add a device
    #[arg(long, value_name = "PATH")]
    device: Vec<String>,
    /// Add NVIDIA GPUs
    #[arg(long, value_name = "all|REQUEST")]
    gpus: Option<String>,
    /// Join a further group
    #[arg(long, value_name = "GROUP")]
    group_add: Vec<String>,
    /// Set the size of /dev/shm
    #[arg(long, value_name = "SIZE")]
    shm_size: Option<String>,
    /// Use this IPC namespace
    #[arg(long, value_name = "MODE")]
    ipc: Option<String>,
    /// Set a resource limit
    #[arg(long, value_name = "NAME=SOFT[:HARD]")]
    ulimit: Vec<String>,
    /// Mount a file system that lives in memory
    #[arg(long, value_name = "FOLDER[:OPTIONS]")]
    tmpfs: Vec<String>,
    /// Make the root file system read-only
    #[arg(long)]
    read_only: bool,
    /// Add a capability
    #[arg(long, value_name = "CAPABILITY")]
    cap_add: Vec<String>,
    /// Drop a capability
    #[arg(long, value_name = "CAPABILITY")]
    cap_drop: Vec<String>,
    /// Replace the image's entrypoint
    #[arg(long, value_name = "PROGRAM")]
    entrypoint: Option<String>,
    /// When to pull the image
    #[arg(long, default_value = "missing", value_name = "WHEN", value_parser = pull())]
    pull: Pull,
    /// Accepted; the program can always be given input
    #[arg(short, long)]
    pub interactive: bool,
    /// Accepted; the program has a terminal when the session has one
    #[arg(short, long)]
    tty: bool,
    /// Accepted; the container is removed unless --keep is given
    #[arg(long)]
    rm: bool,
}

fn pull() -> impl TypedValueParser<Value = Pull> {
    PossibleValuesParser::new(["always", "missing", "never"]).map(|when| match &*when {
        "always" => Pull::Always,
        "never" => Pull::Never,
        _ => Pull::Missing,
    })
}

impl From<DockerRunOptions> for ContainerOptions {
    fn from(options: DockerRunOptions) -> Self {
        Self {
            env: options.env,
            env_files: options.env_file,
            volumes: options.volume,
            mounts: options.mount,
            ports: options.publish,
            workdir: options.workdir,
            user: options.user,
            name: options.name,
            network: options.network,
            devices: options.device,
            gpus: options.gpus,
            groups: options.group_add,
            shm_size: options.shm_size,
            ipc: options.ipc,
            ulimits: options.ulimit,
            tmpfs: options.tmpfs,
            read_only: options.read_only,
            capabilities: options.cap_add,
            dropped_capabilities: options.cap_drop,
            entrypoint: options.entrypoint,
            pull: options.pull,
        }
    }
}
