use crate::protocol::{SessionRequest, Site};
pub fn run(_: &std::sync::Arc<crate::agent::Client>, _: &Site, _: &SessionRequest) -> crate::Result<()> {
    unimplemented!()
}
