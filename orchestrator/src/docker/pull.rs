//! Gets an image from its registry, with the credentials that `docker login` saved.

use std::collections::HashMap;

use bollard::auth::DockerCredentials;
use bollard::models::ImageInspect;
use bollard::query_parameters::CreateImageOptions;
use debug_core::{Problem, Result};
use docker_credential::DockerCredential;
use futures_util::StreamExt;

use super::Engine;
use super::engine::is_absent;
use crate::Pull;

/// The key under which `docker login` files Docker Hub.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

impl Engine {
    /// Describes an image, after pulling it if `policy` says so.
    pub(crate) async fn image(&self, name: &str, policy: Pull) -> Result<ImageInspect> {
        // The name becomes part of a URL.
        let is_plain = |character: char| character.is_ascii_alphanumeric() || "_-./:@[]".contains(character);
        if !name.chars().all(is_plain) || name.split('/').any(|part| part.is_empty() || part.starts_with(['.', '-'])) {
            return Err(Problem::new(format!("`{name}` is not the name of an image"))
                .hint("the image comes first, and then the program: `gdbside run IMAGE /path/to/program`"));
        }
        let inspect = || self.api.inspect_image(name, None::<bollard::query_parameters::InspectImageOptions>);
        let failed = |error| self.problem(format!("cannot use the image `{name}`"), error);
        match (policy, inspect().await) {
            (Pull::Missing | Pull::Never, Ok(image)) => return Ok(image),
            (_, Err(error)) if !is_absent(&error) => return Err(failed(error)),
            (Pull::Never, Err(_)) => {
                return Err(Problem::new(format!("{} has no image `{name}`", self.endpoint))
                    .hint("build or pull it, or leave `--pull never` out"));
            }
            _ => self.pull(name).await?,
        }
        inspect().await.map_err(failed)
    }

    async fn pull(&self, name: &str) -> Result<()> {
        let meter = self.progress.begin(&format!("Pulling {name}"));
        // With no tag, the engine would pull every one.
        let tag = (!has_version(name)).then(|| "latest".to_owned());
        let options = CreateImageOptions { from_image: Some(name.into()), tag, ..Default::default() };
        let mut reports = self.api.create_image(Some(options), None, credentials(name).await);
        let mut layers = HashMap::new();
        while let Some(report) = reports.next().await {
            let report = report.map_err(|error| {
                let problem = self.problem(format!("cannot pull the image `{name}`"), error);
                problem.or_hint(format!("check its name; if it is private, run `{}`", login_command(name)))
            })?;
            if let Some(detail) = report.progress_detail
                && let Some((done, total)) = detail.current.zip(detail.total)
                && report.status.as_deref() == Some("Downloading")
            {
                layers.insert(report.id, (done.unsigned_abs(), total.unsigned_abs()));
                meter.set_bytes(layers.values().map(|layer| layer.0).sum(), layers.values().map(|layer| layer.1).sum());
            }
        }
        Ok(())
    }
}

/// What Docker's or Podman's login saved for the registry of `image`. A public image needs nothing.
pub(crate) async fn credentials(image: &str) -> Option<DockerCredentials> {
    let server = registry(image).unwrap_or(DOCKER_HUB).to_owned();
    let blank = DockerCredentials { serveraddress: Some(server.clone()), ..Default::default() };
    let look_up = move || {
        docker_credential::get_credential(&server).or_else(|_| docker_credential::get_podman_credential(&server))
    };
    Some(match tokio::task::spawn_blocking(look_up).await.ok()?.ok()? {
        DockerCredential::IdentityToken(token) => DockerCredentials { identitytoken: Some(token), ..blank },
        DockerCredential::UsernamePassword(user, password) => {
            DockerCredentials { username: Some(user), password: Some(password), ..blank }
        }
    })
}

pub(super) fn login_command(image: &str) -> String {
    registry(image).map_or("docker login".into(), |registry| format!("docker login {registry}"))
}

/// `None` for Docker Hub.
fn registry(image: &str) -> Option<&str> {
    let (first, _) = image.split_once('/')?;
    let is_host = first == "localhost" || first.contains(['.', ':']);
    (is_host && !matches!(first, "docker.io" | "index.docker.io")).then_some(first)
}

fn has_version(image: &str) -> bool {
    image.rsplit('/').next().is_some_and(|last| last.contains(':'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_port_is_not_a_tag_and_a_user_is_not_a_registry() {
        for (image, host, versioned) in [
            ("debian", None, false),
            ("intel/oneapi:2025", None, true),
            ("docker.io/library/debian@sha256:ab", None, true),
            ("localhost/app", Some("localhost"), false),
            ("box:5000/team/app", Some("box:5000"), false),
        ] {
            assert_eq!((registry(image), has_version(image)), (host, versioned), "{image}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_image_is_taken_apart_as_it_was_put_together(
            host in prop::option::of(r"localhost|box\.example|box:[0-9]{1,4}"),
            path in "([a-k]{1,5}/){0,2}[a-k]{1,5}",
            version in "(:[a-z0-9.]{1,5})?",
        ) {
            let image = format!("{}{path}{version}", host.as_ref().map_or(String::new(), |host| format!("{host}/")));
            prop_assert_eq!((registry(&image), has_version(&image)), (host.as_deref(), !version.is_empty()));
        }
    }
}
