//! The images that a user builds with gdbside. `clean` leaves them alone.

mod build;
mod push;

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use bollard::query_parameters::{InspectImageOptions, ListImagesOptions};
use debug_core::Result;

pub use self::build::Build;
use super::Engine;
use super::engine::is_absent;

/// Says what a built image holds, such as `oneapi`.
const KIND: &str = "gdbside.toolkit";

pub struct BuiltImage {
    pub name: String,
    pub kind: String,
    pub bytes: u64,
    pub created: SystemTime,
}

impl Engine {
    /// Newest first, once for each name.
    pub async fn built_images(&self) -> Result<Vec<BuiltImage>> {
        let filters = Some(HashMap::from([("label".to_owned(), vec![KIND.to_owned()])]));
        let listed = self.api.list_images(Some(ListImagesOptions { filters, ..Default::default() })).await;
        let mut images = Vec::new();
        for image in listed.map_err(|error| self.problem("cannot list images", error))? {
            images.extend(image.repo_tags.iter().filter(|name| !name.starts_with('<')).map(|name| BuiltImage {
                name: name.clone(),
                kind: image.labels.get(KIND).cloned().unwrap_or_default(),
                bytes: image.size.unsigned_abs(),
                created: SystemTime::UNIX_EPOCH + Duration::from_secs(image.created.unsigned_abs()),
            }));
        }
        images.sort_by_key(|image| std::cmp::Reverse(image.created));
        Ok(images)
    }

    pub async fn has_image(&self, name: &str) -> Result<bool> {
        match self.api.inspect_image(name, None::<InspectImageOptions>).await {
            Ok(_) => Ok(true),
            Err(error) if is_absent(&error) => Ok(false),
            Err(error) => Err(self.problem(format!("cannot use the image `{name}`"), error)),
        }
    }
}

/// The repository and the tag. Given no tag, an engine would take every one.
fn split_tag(name: &str) -> (&str, &str) {
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, "latest"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_port_is_not_a_tag() {
        assert_eq!(super::split_tag("box:5000/kit"), ("box:5000/kit", "latest"));
        assert_eq!(super::split_tag("box:5000/kit:2"), ("box:5000/kit", "2"));
    }
}
