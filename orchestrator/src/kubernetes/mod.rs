//! Kubernetes: an agent runs in an ephemeral container, and a program starts held in a copy of its pod.
//!
//! Objects stay JSON. A copy so keeps the fields that this version has never heard of.

mod carrier;
mod cluster;
mod container;
mod copy;
mod find;
mod limits;
mod lodging;
mod pace;
mod pod;
mod powers;
mod scout;
mod stream;
mod survey;
mod upload;

use std::sync::Arc;

use async_trait::async_trait;
use debug_core::Result;

pub use self::cluster::Cluster;
pub(crate) use self::copy::Removal;
use crate::{Held, Instance, Launch, Runtime, Subject, Supplies, Target};

#[async_trait]
impl Runtime for Cluster {
    async fn resolve(&self, target: &Target) -> Result<Vec<Arc<dyn Instance>>> {
        find::running(self, pods_of(target)).await
    }

    async fn start_held(&self, launch: &Launch, supplies: &Supplies) -> Result<Held> {
        let Subject::Described(target) = &launch.subject else { unreachable!("an image goes to an engine") };
        copy::start(self, pods_of(target), launch, supplies).await
    }
}

fn pods_of(target: &Target) -> &crate::Pods {
    let Target::Pods(pods) = target else { unreachable!("`runtime_for` sends only pods here") };
    pods
}
