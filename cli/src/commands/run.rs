//! `gdbside run IMAGE [COMMAND...]`

use clap::Args;
use clap::builder::PossibleValuesParser;
use debug_core::protocol::Offload;
use debug_core::{Context, Problem, Result};
use orchestrator::{ContainerOptions, Launch, Subject, Target};

use crate::options::{DockerRunOptions, SessionOptions, StartOptions, TargetOptions};
use crate::session::Session;
use crate::session::wire::SessionEnd;

const SOURCES: &str = "/sources";

#[derive(Args)]
pub struct Run {
    /// The image, compose/SERVICE or pod/NAME, and then the program's own command line
    #[arg(required_unless_present = "selector", trailing_var_arg = true, num_args = 1.., value_names = ["IMAGE", "COMMAND"])]
    words: Vec<String>,
    /// Leave the container running when the session ends
    #[arg(long, conflicts_with = "rm")]
    keep: bool,
    /// Where SYCL and OpenMP run their kernels [default: their own choice]
    #[arg(long, value_name = "DEVICE", value_parser = PossibleValuesParser::new(["gpu", "cpu"]))]
    offload: Option<String>,
    /// Use the image's own debugger, with no sidecar, and mount the sources at /sources
    #[arg(long, conflicts_with = "toolkit")]
    all_in_one: bool,
    #[command(flatten)]
    place: TargetOptions,
    #[command(flatten)]
    start: StartOptions,
    #[command(flatten)]
    pub session: SessionOptions,
    #[command(flatten)]
    container: DockerRunOptions,
}

impl Run {
    pub async fn run(mut self, tool: Option<SessionEnd>) -> Result<u8> {
        let (target, subject) = match self.place.selected() {
            Some(target) => (target.clone(), Subject::Described(target)),
            None => subject(self.words.remove(0)),
        };
        let session_options = self.session.or(self.place.defaults(&target).await?, tool.is_some());
        let mut session = Session::new(&session_options).driven_by(tool);
        session.offload = self.offload.map(|device| if device == "gpu" { Offload::Gpu } else { Offload::Cpu });
        session.all_in_one = self.all_in_one;
        let mut options: ContainerOptions = self.container.into();
        if self.all_in_one {
            if !matches!(subject, Subject::Image(_)) {
                return Err(Problem::new(format!("`--all-in-one` starts an image, and `{target}` is not one"))
                    .hint("leave `--all-in-one` out: a debugger that the target has is used anyway"));
            }
            let sources = self.session.files.sources.first().cloned().map_or_else(std::env::current_dir, Ok);
            let sources = sources.context("cannot find the current folder")?.display().to_string();
            // The fields of a mount are CSV.
            options.mounts.push(format!("type=bind,\"source={}\",destination={SOURCES}", sources.replace('"', "\"\"")));
            options.workdir.get_or_insert_with(|| SOURCES.into());
        }
        let runtime = self.place.runtime_to_start(&target, self.start).await?;
        session.run(&*runtime, Launch { subject, command: self.words, options, terminal: None, keep: self.keep }).await
    }
}

/// An image's name may hold slashes too, so only a known prefix makes a target.
pub fn subject(name: String) -> (Target, Subject) {
    match name.parse() {
        Ok(Target::Container(_)) | Err(_) => (Target::Container(name.clone()), Subject::Image(name)),
        Ok(target) => (target.clone(), Subject::Described(target)),
    }
}
