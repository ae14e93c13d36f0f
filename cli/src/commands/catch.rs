//! `gdbside catch TARGET -o FILE` and `gdbside catch -o FILE --run IMAGE [COMMAND...]`

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{ArgAction, Args, Command, ValueHint};
use debug_core::Result;
use orchestrator::{Launch, Subject, Target};

use crate::catch::Catcher;
use crate::options::{DockerRunOptions, FileOptions, MaxPause, StartOptions, TargetOptions, duration};

#[derive(Args)]
#[command(override_usage = "gdbside catch [OPTIONS] TARGET -o FILE\n       \
                            gdbside catch [OPTIONS] -o FILE --run IMAGE [COMMAND]...")]
pub struct Catch {
    /// A container, a service, a pod or pid/N; with --run, the image and then the program's own command line
    #[arg(required_unless_present = "selector", num_args = 1, value_name = "TARGET")]
    words: Vec<String>,
    /// Start the program, and watch it from its first instruction
    #[arg(long, conflicts_with = "now")]
    run: bool,
    /// With --run, leave the container when gdbside ends
    #[arg(long, requires = "run", conflicts_with = "rm")]
    keep: bool,
    #[command(flatten)]
    options: CatchOptions,
    #[command(flatten)]
    place: TargetOptions,
    #[command(flatten)]
    start: StartOptions,
    #[command(flatten)]
    container: DockerRunOptions,
}

#[derive(Args)]
pub struct CatchOptions {
    /// Write the bundle to this new file
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub output: PathBuf,
    /// Also capture when the target has made no progress for this long, and leave it running
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub hang: Option<Duration>,
    /// Capture at once, and leave the target running
    #[arg(long, conflicts_with = "hang")]
    pub now: bool,
    /// Watch with the GPU's debugger, which also sees a fault in a kernel. cuda-gdb then kills the program
    #[arg(long, conflicts_with_all = ["hang", "now"])]
    pub gpu: bool,
    /// With --gpu, use this debugger: oneapi, cuda, or an image that has one [default: by the program's GPU]
    #[arg(long, value_name = "NAME|IMAGE", requires = "gpu")]
    pub toolkit: Option<String>,
    /// With --gpu, also watch a GPU that drives a display, which a stopped kernel can freeze
    #[arg(long, requires = "gpu")]
    pub freeze_display: bool,
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
    /// Capture only the processes with this name or pid
    #[arg(long, value_name = "NAME|PID")]
    pub process: Option<String>,
    /// Stop watching after this long, with status 124
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Leave out of the bundle what would hold the target for longer [default: what a liveness probe allows]
    #[arg(long, value_name = "DURATION|none")]
    pub max_pause: Option<MaxPause>,
    /// Run the sidecar privileged, and with --run the program too
    #[arg(long)]
    pub privileged: bool,
    #[command(flatten)]
    pub files: FileOptions,
}

impl Catch {
    /// Options may follow a target, but all that follows an image is the program's.
    pub fn fit_parser(parser: Command, words: &[OsString]) -> Command {
        if words.get(1).is_none_or(|word| word != "catch") {
            return parser;
        }
        parser.mut_subcommand("catch", |catch| match words.iter().any(|word| word == "--run") {
            true => catch.mut_arg("words", |words| words.num_args(1..).trailing_var_arg(true).requires("run")),
            false => catch
                .mut_arg("words", |words| words.action(ArgAction::Set).conflicts_with("selector"))
                .mut_group("DockerRunOptions", |it| it.requires("run")),
        })
    }

    pub async fn run(mut self) -> Result<u8> {
        let (target, subject) = match self.place.selected() {
            Some(target) => (target.clone(), Subject::Described(target)),
            None if self.run => super::run::subject(self.words.remove(0)),
            None => {
                let name = &self.words[0];
                let usage =
                    |why| clap::Error::raw(ErrorKind::InvalidValue, format!("invalid target `{name}`: {why}\n")).exit();
                let target: Target = name.parse().unwrap_or_else(usage);
                (target.clone(), Subject::Described(target))
            }
        };
        let mut defaults = self.place.defaults(&target).await?;
        self.options.process = self.options.process.or(defaults.process.take());
        self.options.files = self.options.files.or(defaults);
        let catcher = Catcher::new(&self.options)?;
        if !self.run {
            let instance = self.place.resolve_one(&target).await?;
            return if self.options.gpu { catcher.watch_gpu(instance).await } else { catcher.watch(&*instance).await };
        }
        let runtime = self.place.runtime_to_start(&target, self.start).await?;
        let is_interactive = self.container.interactive;
        let launch =
            Launch { subject, command: self.words, options: self.container.into(), terminal: None, keep: self.keep };
        if self.options.gpu {
            return catcher.run_gpu(&*runtime, launch).await;
        }
        catcher.run(&*runtime, &launch, is_interactive).await
    }
}
