//! Where the client gets a debugger from: `--toolkit`, an image that the user built, this machine, or a Dockerfile.

use std::sync::Arc;

use debug_core::protocol::Vendor;
use debug_core::toolkit::DebuggerPayload;
use debug_core::{Problem, Result};
use orchestrator::{Engine, Toolkit};

use crate::images::{Kind, Settings};
use crate::report;

pub struct Found {
    pub toolkit: Toolkit,
    /// Such as "from the image `NAME`".
    pub origin: String,
}

impl From<DebuggerPayload> for Found {
    fn from(payload: DebuggerPayload) -> Self {
        Self {
            origin: format!("this machine's {}", payload.path().display()),
            toolkit: Toolkit::Packed(Arc::new(payload)),
        }
    }
}

/// The toolkit that a session starts with. `named` is the value of `--toolkit`.
pub async fn first(named: Option<&str>, engine: Option<&Engine>) -> Result<Toolkit> {
    let kind = match named {
        Some(name) => match Kind::named(name) {
            Some(kind) => kind,
            None => return Ok(Toolkit::Image(name.into())),
        },
        None => Kind::Gdb,
    };
    let found = match kind.vendor() {
        Some(_) if kind == Kind::AllInOne => built(kind, engine).await,
        Some(vendor) => find(vendor, engine).await,
        None => for_cpu(engine).await,
    };
    if let Some(engine) = engine.filter(|_| found.is_none()) {
        // An engine that is down has no images either, and is the better explanation.
        engine.has_image(&kind.image()).await?;
    }
    match (found, engine) {
        (Some(found), _) => Ok(found.toolkit),
        (None, Some(engine)) if kind == Kind::Gdb => {
            report::note("this machine has no gdb, so an image with one is built, once");
            let built = kind.build(engine, &kind.image(), Settings::default()).await;
            built.map_err(|problem| problem.hint(INSTALL_GDB)).map(|()| Toolkit::Image(kind.image()))
        }
        (None, None) if kind == Kind::Gdb => {
            Err(Problem::new("there is no `gdb` on this machine's PATH").hint(INSTALL_GDB))
        }
        (None, _) => Err(Problem::new(format!("the toolkit `{}` is neither built nor installed here", kind.name()))
            .hint(format!("run `gdbside image build {}`, or name an image with `--toolkit`", kind.name()))),
    }
}

const INSTALL_GDB: &str = "install gdb (`apt install gdb`), or name an image that has it with `--toolkit`";

/// Plain gdb, or else a vendor's build of it.
pub async fn for_cpu(engine: Option<&Engine>) -> Option<Found> {
    if let Some(gdb) = DebuggerPayload::find() {
        return Some(gdb.into());
    }
    built(Kind::Gdb, engine).await.or_else(|| DebuggerPayload::find_any().map(Found::from))
}

/// A vendor's debugger: in an image that the user built, or else on this machine.
pub async fn find(vendor: Vendor, engine: Option<&Engine>) -> Option<Found> {
    for &kind in Kind::holding(vendor) {
        if let Some(found) = built(kind, engine).await {
            return Some(found);
        }
    }
    DebuggerPayload::find_for(Some(vendor)).map(Found::from)
}

async fn built(kind: Kind, engine: Option<&Engine>) -> Option<Found> {
    let image = kind.image();
    engine?
        .has_image(&image)
        .await
        .ok()?
        .then(|| Found { origin: format!("from the image `{image}`"), toolkit: Toolkit::Image(image) })
}

pub fn how_to_get(vendor: Vendor) -> String {
    format!("gdbside image build {}", Kind::holding(vendor)[0].name())
}
