//! How Drover's processes reach each other, and how each learns who is on the other end.
//!
//! Between hosts that is mutual TLS under the cluster's own authority. Within a host it is the gateway, a Unix socket
//! whose callers the kernel identifies.

pub mod controllers;
pub mod daemon;
pub mod dial;
pub mod directory;
pub mod door;
pub mod gateway;
pub mod lean;
pub mod nodes;
pub mod seats;
pub mod secrets;
pub mod serve;
pub mod socket;
pub mod tls;
pub mod token;
pub mod turns;
pub mod web;
pub mod webhook;

/// This host's clock. The cores never call it: they are told the time.
pub fn now() -> drover_model::Timestamp {
    std::time::SystemTime::now().into()
}

/// Unlike `Instant`, it goes on while the host is suspended.
pub fn uptime() -> drover_model::lease::Uptime {
    let since_boot = nix::time::ClockId::CLOCK_BOOTTIME.now().expect("every Linux since 2.6.39 has this clock");
    drover_model::lease::Uptime(since_boot.into())
}

/// On the answer that opens a link.
pub const EPOCH_HEADER: &str = "drover-epoch";

/// HTTP/2 flow control. The connection's window dwarfs a stream's, so that one stalled reader holds up no other.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 1 << 30;

/// An error with all its causes, which tonic's own messages leave out.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut causes: Vec<String> =
        std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    causes.retain(|cause| cause != "transport error");
    // rustls takes a paragraph and a link to say that the other end went away.
    causes
        .iter_mut()
        .filter(|cause| cause.contains("close_notify"))
        .for_each(|cause| *cause = "connection closed".into());
    causes.dedup();
    causes.join(": ")
}

const DISMISSED_HEADER: &str = "drover-dismissed";

/// The controller's word to a host that it is out of the cluster, and must stop its jobs.
pub fn dismissed(why: String) -> tonic::Status {
    let mut status = tonic::Status::unauthenticated(why);
    status.metadata_mut().insert(DISMISSED_HEADER, 1.into());
    status
}

pub fn is_dismissal(status: &tonic::Status) -> bool {
    status.metadata().contains_key(DISMISSED_HEADER)
}

/// The words of a failed call, and for a failed connection its causes.
pub fn describe(status: &tonic::Status) -> String {
    std::error::Error::source(status).map_or_else(|| status.message().into(), with_causes)
}

/// Whether a call failed on the way, so that it may be worth repeating.
pub fn is_transient(status: &tonic::Status) -> bool {
    use tonic::Code::*;
    matches!(status.code(), Unavailable | Unknown | Cancelled | Internal | DeadlineExceeded)
}
