//! Finds the controller that leads. A standby does not listen, so that is the first to finish a handshake.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, io};

use drover_model::config::CONTROLLER_PORT;
use drover_model::text::joined;
use rustls::ClientConfig;
use tokio::task::JoinSet;
use tonic::Status;
use tonic::transport::Channel;

use crate::dial::{self, Address, Connection};
use crate::tls::Host;

/// The others wait for the controller that answered last, so that usually one connection is made.
const HEAD_START: Duration = Duration::from_millis(50);
/// One that has lost its database still answers, and must not win every race.
const HANDICAP: Duration = Duration::from_millis(400);
const MEMORY_OF_DOUBTS: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);
pub(crate) const NOT_SERVING_HEADER: &str = "drover-not-serving";

/// From a controller that has done nothing with a call, which another one may be able to serve.
pub fn not_serving(why: &str) -> Status {
    let mut status = crate::gateway::undelivered(why.into());
    status.metadata_mut().insert(NOT_SERVING_HEADER, 1.into());
    status
}

pub fn is_not_serving(status: &Status) -> bool {
    status.metadata().contains_key(NOT_SERVING_HEADER)
}

#[derive(Default)]
struct Known {
    given: Vec<Address>,
    /// From the cluster's configuration.
    learned: Vec<Address>,
    latest: Option<Address>,
    doubted: Vec<(Address, Instant)>,
}

/// Clones share what they find out.
#[derive(Clone, Default)]
pub struct Controllers(Arc<Mutex<Known>>);

impl Controllers {
    pub fn at(given: Vec<Address>) -> Controllers {
        Controllers(Arc::new(Mutex::new(Known { given, ..Known::default() })))
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says whether they are news.
    pub fn learn(&self, addresses: &[String]) -> bool {
        let addresses: Vec<_> = addresses.iter().filter_map(|text| Address::parse(text, CONTROLLER_PORT)).collect();
        std::mem::replace(&mut self.known().learned, addresses.clone()) != addresses
    }

    pub fn all(&self) -> Vec<Address> {
        let Known { given, learned, .. } = &*self.known();
        given.iter().chain(learned.iter().filter(|address| !given.contains(address))).cloned().collect()
    }

    /// The one that answered last, or else the first.
    pub fn latest(&self) -> Option<Address> {
        let latest = self.known().latest.clone();
        latest.or_else(|| self.all().into_iter().next())
    }

    /// The one that answered last does not serve, so the next connection prefers another.
    pub fn doubt_latest(&self) {
        let Known { latest, doubted, .. } = &mut *self.known();
        doubted.retain(|(address, _)| Some(address) != latest.as_ref());
        doubted.extend(latest.clone().map(|address| (address, Instant::now())));
    }

    pub fn channel(&self, tls: Arc<ClientConfig>) -> Channel {
        let mut endpoint = dial::remote_endpoint();
        // A leader that has lost its power must be given up by the time that a standby has taken over.
        if self.all().len() > 1 {
            endpoint =
                endpoint.http2_keep_alive_interval(Duration::from_secs(1)).keep_alive_timeout(Duration::from_secs(2));
        }
        let controllers = self.clone();
        endpoint.connect_with_connector_lazy(tower::service_fn(move |_| controllers.clone().race(tls.clone())))
    }

    /// Each address with how long it waits before it is tried.
    fn starting_order(&self) -> Vec<(Address, Duration)> {
        let (all, Known { latest, doubted, .. }) = (self.all(), &*self.known());
        let delay = |address: &Address| match doubted.iter().find(|(doubted, _)| doubted == address) {
            Some((_, since)) if since.elapsed() < MEMORY_OF_DOUBTS => HANDICAP,
            _ if latest.as_ref() == Some(address) => Duration::ZERO,
            _ => HEAD_START,
        };
        let least = all.iter().map(delay).min().unwrap_or_default();
        all.iter().map(|address| (address.clone(), delay(address) - least)).collect()
    }

    /// While one address says nothing, those that refuse are tried again: they may be about to take over.
    async fn race(self, tls: Arc<ClientConfig>) -> io::Result<Connection> {
        let attempt = |address: Address, delay: Duration| {
            let connecting = dial::connect(Host::Controller, address.clone(), tls.clone());
            async move {
                if !delay.is_zero() {
                    tokio::time::sleep(delay).await;
                }
                (address, connecting.await)
            }
        };
        let order = self.starting_order();
        let mut undecided: Vec<Address> = order.iter().map(|(address, _)| address.clone()).collect();
        let mut attempts: JoinSet<_> = order.into_iter().map(|(address, delay)| attempt(address, delay)).collect();
        let mut failure = io::Error::other("no controller's address is known");
        while !undecided.is_empty()
            && let Some(Ok((address, outcome))) = attempts.join_next().await
        {
            match outcome {
                Ok(connection) => {
                    self.known().latest = Some(address);
                    return Ok(connection);
                }
                // A standby's refusal says less than any other failure.
                Err(error)
                    if error.kind() == io::ErrorKind::ConnectionRefused && failure.kind() != io::ErrorKind::Other => {}
                Err(error) => failure = error,
            }
            undecided.retain(|other| *other != address);
            attempts.spawn(attempt(address, RETRY_INTERVAL));
        }
        Err(failure)
    }
}

impl fmt::Display for Controllers {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&joined(self.all(), " or "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_goes_first_until_it_is_doubted() {
        let controllers = Controllers::at(Vec::from_iter(Address::parse("a", CONTROLLER_PORT)));
        let delays = || Vec::from_iter(controllers.starting_order().into_iter().map(|(_, delay)| delay));
        controllers.known().latest = controllers.latest();
        controllers.doubt_latest();
        assert_eq!(delays(), [Duration::ZERO]);
        assert!(controllers.learn(&["b".into(), "a".into()]) && !controllers.learn(&["b".into(), "a".into()]));
        assert_eq!(delays(), [HANDICAP - HEAD_START, Duration::ZERO]);
        controllers.known().doubted.clear();
        assert_eq!(delays(), [Duration::ZERO, HEAD_START]);
    }
}
