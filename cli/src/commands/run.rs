//! `gdbside run IMAGE [COMMAND...]`

use clap::Args;
use debug_core::Result;
use orchestrator::{Launch, Subject, Target};

use crate::options::{DockerRunOptions, SessionOptions, TargetOptions};
use crate::session::Session;

#[derive(Args)]
pub struct Run {
    /// The image, and then the program's own command line
    #[arg(required = true, trailing_var_arg = true, num_args = 1.., value_names = ["IMAGE", "COMMAND"])]
    words: Vec<String>,
    /// Leave the container running when the session ends
    #[arg(long, conflicts_with = "rm")]
    keep: bool,
    #[command(flatten)]
    place: TargetOptions,
    #[command(flatten)]
    session: SessionOptions,
    #[command(flatten)]
    container: DockerRunOptions,
}

impl Run {
    pub async fn run(mut self) -> Result<u8> {
        let session = Session::new(&self.session);
        let name = self.words.remove(0);
        // An image's name may hold slashes too, so only a known prefix makes a target.
        let (target, subject) = match name.parse() {
            Ok(Target::Container(_)) | Err(_) => (Target::Container(name.clone()), Subject::Image(name)),
            Ok(target) => (target.clone(), Subject::Described(target)),
        };
        let runtime = self.place.runtime(&target).await?;
        let options = self.container.into();
        session.run(&*runtime, Launch { subject, command: self.words, options, terminal: None, keep: self.keep }).await
    }
}
