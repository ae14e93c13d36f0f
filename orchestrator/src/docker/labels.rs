//! The labels by which gdbside knows what it made.

use std::collections::HashMap;

use bollard::models::ContainerSummary;

pub const ROLE: &str = "gdbside.role";
/// On a sidecar: the full id of its target.
pub const TARGET: &str = "gdbside.target";
/// On a container: its own name. `docker commit` hands labels down to containers that are not ours.
pub const NAME: &str = "gdbside.name";
/// On a container: what the janitor finds it by, since the name that was asked for may be another's.
pub const TOKEN: &str = "gdbside.token";
/// On a seal: the volume that it vouches for.
pub const FILES: &str = "gdbside.files";
/// On a seal: whether the engine puts its containers in a user namespace.
pub const USER_NAMESPACE: &str = "gdbside.user-namespace";

pub mod role {
    pub const SIDECAR: &str = "sidecar";
    /// A program that ends with its session.
    pub const PROGRAM: &str = "program";
    pub const KEPT: &str = "kept";
    /// A container that never starts, through which a volume is filled.
    pub const FILLER: &str = "filler";
    pub const BASE: &str = "base";
    pub const FILES: &str = "files";
    pub const SEAL: &str = "seal";
    /// An empty volume that the engine made up in place of one that had just been removed.
    pub const HOLLOW: &str = "hollow";
}

pub fn of<const N: usize>(pairs: [(&str, &str); N]) -> HashMap<String, String> {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

pub fn label<'a>(container: &'a ContainerSummary, key: &str) -> Option<&'a str> {
    container.labels.as_ref()?.get(key).map(String::as_str)
}
