//! A login host: a gateway for the commands, and nothing that runs jobs.

use std::path::Path;

use drover_transport::daemon::{self, GATEWAY_SOCKET};
use drover_transport::gateway::Gateway;
use drover_transport::tls::Renewable;

use crate::link::{Application, Membership, Renewal};

/// Serves until the process is asked to stop.
pub async fn run(state_dir: &Path, application: Application) -> anyhow::Result<()> {
    let membership = Membership::establish(state_dir, &application, true).await?;
    let tls = Renewable::new(&membership.identity())?;
    let gateway = Gateway::new(membership.controllers.clone(), tls.client()?);
    let commands = gateway.listen(&state_dir.join(GATEWAY_SOCKET))?;
    let renewal = Renewal { membership, tls, token: application.token, urge: Default::default() };
    tokio::select! {
        served = commands => served?,
        kept = renewal.keep_up() => kept?,
        asked = daemon::stop_requested() => asked?,
    }
    Ok(())
}
