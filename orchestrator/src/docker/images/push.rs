//! Sends an image to a registry, with the credentials that `docker login` saved.

use bollard::query_parameters::{PushImageOptions, TagImageOptions};
use debug_core::Result;
use futures_util::StreamExt;

use super::split_tag;
use crate::Engine;
use crate::docker::pull::{credentials, login_command};

impl Engine {
    /// Gives `image` the name `destination` too, and pushes that.
    pub async fn push_image(&self, image: &str, destination: &str) -> Result<()> {
        let (repository, tag) = split_tag(destination);
        let options = TagImageOptions { repo: Some(repository.into()), tag: Some(tag.into()) };
        self.api.tag_image(image, Some(options)).await.map_err(|error| {
            let problem = self.problem(format!("cannot name `{image}` `{destination}`"), error);
            problem.or_hint("a destination looks like `registry.example.com/team/gdbside-oneapi:1`")
        })?;

        let meter = self.progress.begin(&format!("Pushing {destination}"));
        let options = PushImageOptions { tag: Some(tag.into()), ..Default::default() };
        let mut reports = self.api.push_image(repository, Some(options), credentials(destination).await);
        while let Some(report) = reports.next().await {
            let report = report.map_err(|error| {
                let problem = self.problem(format!("cannot push `{destination}`"), error);
                problem.or_hint(format!("check its name, and run `{}`", login_command(destination)))
            })?;
            // The reports do not say which layer they are about, so the bar shows one layer at a time.
            if let Some((done, total)) = report.progress_detail.and_then(|detail| detail.current.zip(detail.total)) {
                meter.set_bytes(done.min(total).unsigned_abs(), total.unsigned_abs());
            }
        }
        Ok(())
    }
}
