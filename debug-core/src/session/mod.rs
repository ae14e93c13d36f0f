//! A debugger session.

pub fn run(
    _: &std::sync::Arc<crate::agent::Client>,
    _: &crate::protocol::Site,
    _: &crate::protocol::SessionRequest,
) -> crate::Result<()> {
    Err(crate::Problem::new("this build has no debugger sessions"))
}
