//! A container that waits in the holder: its streams, its terminal, its end and its removal.
//!
//! The holder writes nothing and does not end until an agent comes, so nothing is lost by attaching after the start.

use std::sync::Arc;

use async_trait::async_trait;
use bollard::query_parameters::ResizeContainerTTYOptions;
use debug_core::Result;
use debug_core::protocol::{Ending, WindowSize};

use super::container::Container;
use crate::janitor::Pending;
use crate::{Held, Launch, Program};

pub async fn take_over(
    container: Container,
    launch: &Launch,
    command: Option<String>,
    removal: Pending,
) -> Result<Held> {
    let container = Arc::new(container);
    drop(container.exit());
    let attached = container.engine.attach(&container.id).await;
    let (mut input, output) =
        attached.map_err(|error| container.engine.problem("cannot reach the program's streams", error))?;
    if launch.keep {
        removal.dismiss();
    }
    let program = ContainerProgram { container: container.clone(), removal };
    if let Some(size) = launch.terminal {
        program.resize(size).await;
        input = crate::terminal::end_with_key(input);
    }
    Ok(Held { instance: container, command, input, output, program: Box::new(program) })
}

struct ContainerProgram {
    container: Arc<Container>,
    removal: Pending,
}

#[async_trait]
impl Program for ContainerProgram {
    async fn resize(&self, size: WindowSize) {
        let size = ResizeContainerTTYOptions { h: size.rows.into(), w: size.columns.into() };
        // It fails only where there is no terminal, or no program any more.
        let _ = self.container.engine.api.resize_container_tty(&self.container.id, size).await;
    }

    async fn wait(&self) -> Result<Ending> {
        self.container.exit().await
    }

    async fn remove(&self) -> Result<()> {
        let Container { engine, id, description, .. } = &*self.container;
        let removed = engine.discard(id).await;
        removed.map_err(|error| {
            engine.problem(format!("cannot remove {description}"), error).hint("run `gdbside clean`")
        })?;
        self.removal.dismiss();
        Ok(())
    }
}
