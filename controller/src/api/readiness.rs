//! The standard gRPC health service. A controller serves while it leads and has its database.

use std::time::Duration;

use tonic_health::ServingStatus;
use tonic_health::pb::health_server::{Health, HealthServer};

use crate::engine::Handle;

const INTERVAL: Duration = Duration::from_millis(250);
/// The empty name stands for the whole server.
const SERVICES: [&str; 3] = ["", "drover.v1.Controller", "drover.v1.Link"];

pub fn service(engine: Handle) -> HealthServer<impl Health> {
    let (reporter, service) = tonic_health::server::health_reporter();
    tokio::spawn(async move {
        let mut last = None;
        loop {
            let status = if engine.snapshot().is_ok() { ServingStatus::Serving } else { ServingStatus::NotServing };
            if last.replace(status) != Some(status) {
                for name in SERVICES {
                    reporter.set_service_status(name, status).await;
                }
            }
            tokio::time::sleep(INTERVAL).await;
        }
    });
    service
}
