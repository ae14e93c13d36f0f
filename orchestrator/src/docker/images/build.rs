//! Makes an image from a Dockerfile, or from a payload.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bollard::query_parameters::{BuildImageOptions, CreateImageOptions};
use bytes::Bytes;
use debug_core::toolkit::Payload;
use debug_core::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use tar::EntryType;

use super::{KIND, split_tag};
use crate::Engine;
use crate::docker::base::tar;
use crate::docker::pull::credentials;
use crate::pack::Pack;

/// How much of a failed step's output goes into the error.
const LAST_LINES: usize = 12;
const TAR_BLOCK: usize = 512;

pub struct Build<'a> {
    pub name: &'a str,
    pub kind: &'a str,
    pub dockerfile: &'a str,
    /// Build arguments. `BASE` names the image to start from.
    pub arguments: HashMap<String, String>,
    pub network: Option<String>,
    pub no_cache: bool,
}

impl Engine {
    pub async fn build_image(&self, build: Build<'_>) -> Result<()> {
        let Build { name, kind, dockerfile, arguments, network, no_cache } = build;
        let meter = self.progress.begin(&format!("Building {name}"));
        let context = tar([("Dockerfile", EntryType::Regular, 0o644, dockerfile.into())]);
        let context = bollard::body_full(context.context("cannot make the build's context")?.into());
        let login = match arguments.get("BASE") {
            Some(base) => credentials(base).await,
            None => None,
        };
        let logins = login.and_then(|login| Some(HashMap::from([(login.serveraddress.clone()?, login)])));
        let options = BuildImageOptions {
            dockerfile: "Dockerfile".into(),
            t: Some(name.into()),
            nocache: no_cache,
            rm: true,
            forcerm: true,
            buildargs: Some(arguments),
            labels: Some([(KIND.into(), kind.into())].into()),
            networkmode: network,
            ..Default::default()
        };
        let mut reports = self.api.build_image(options, logins, Some(context));
        let mut output = VecDeque::new();
        while let Some(report) = reports.next().await {
            let report = report.map_err(|error| {
                let mut problem = self.problem(format!("cannot build `{name}`"), error);
                problem.message.extend(output.iter().map(|line| format!("\n    {line}")));
                problem
            })?;
            for line in report.stream.iter().flat_map(|text| text.lines()) {
                let line = without_colour(line);
                if let Some((step, steps)) = step(&line) {
                    meter.set_count(step.saturating_sub(1), steps);
                    output.clear();
                } else if !line.trim().is_empty() && !line.trim_start().starts_with("--->") {
                    meter.set_detail(&line);
                    output.drain(..output.len().saturating_sub(LAST_LINES - 1));
                    output.push_back(line);
                }
            }
        }
        Ok(())
    }

    /// Makes an image that holds only `payload`, in `folder`, and a `/tmp`. It needs no builder and no network.
    pub async fn import_image(&self, name: &str, kind: &str, payload: Arc<dyn Payload>, folder: &str) -> Result<()> {
        let meter = self.progress.begin(&format!("Packing {} into {name}", payload.name()));
        let pack = Pack::read(payload).await?;
        let tmp =
            tar([("tmp", EntryType::Directory, 0o1777, Vec::new())]).map(|tmp| Bytes::from(tmp).slice(..TAR_BLOCK));
        let (mut sent, total) = (0, pack.bytes);
        let files = stream::iter([tmp]).chain(pack.tar(folder.trim_start_matches('/'))).inspect_ok(move |piece| {
            sent += piece.len() as u64;
            meter.set_bytes(sent.min(total), total);
        });
        let (repository, tag) = split_tag(name);
        let options = CreateImageOptions {
            from_src: Some("-".into()),
            repo: Some(repository.into()),
            tag: Some(tag.into()),
            changes: vec![format!("LABEL {KIND}={kind}")],
            ..Default::default()
        };
        let importing = self.api.create_image(Some(options), Some(bollard::body_try_stream(files)), None);
        let imported = importing.try_collect::<Vec<_>>().await;
        imported.map(drop).map_err(|error| self.problem(format!("cannot make the image `{name}`"), error))
    }
}

/// Docker says `Step 2/7 : …`, and Podman `STEP 2/7: …`.
fn step(line: &str) -> Option<(u64, u64)> {
    let figures = line.strip_prefix("Step ").or_else(|| line.strip_prefix("STEP "))?.split(':').next()?;
    let (step, steps) = figures.trim().split_once('/')?;
    step.parse().ok().zip(steps.parse().ok())
}

/// Docker's builder paints what a step writes to stderr red.
fn without_colour(line: &str) -> String {
    line.replace("\x1b[91m", "").replace("\x1b[0m", "")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_step_is_read_whatever_it_does(number: u64, count: u64, start in "Step|STEP", rest in " ?:.{0,20}") {
            prop_assert_eq!(step(&format!("{start} {number}/{count}{rest}")), Some((number, count)));
            prop_assert_eq!(step(&rest), None);
        }
    }
}
