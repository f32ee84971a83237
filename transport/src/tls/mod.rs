//! Mutual TLS under the cluster's own authority. Hosts are known by role and node name, never by DNS or address.

mod keys;
mod pinned;

use std::fmt;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use drover_model::{NodeName, Timestamp};
pub use keys::{Fingerprint, fingerprint, generate_key, hex, public_key};
pub use pinned::{OTHER_CLUSTER, joining};
pub use rustls::ClientConfig;
use rustls::client::ResolvesClientCert;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::time_provider::TimeProvider;
use rustls::{ConfigBuilder, RootCertStore, ServerConfig, SignatureScheme, WantsVerifier};

/// Whom a certificate was issued to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Host {
    Controller,
    Node(NodeName),
}

const CONTROLLER_NAME: &str = "controller.drover";
const NODE_SUFFIX: &str = ".node.drover";

impl Host {
    pub fn certificate_name(&self) -> String {
        match self {
            Host::Controller => CONTROLLER_NAME.into(),
            Host::Node(name) => format!("{name}{NODE_SUFFIX}"),
        }
    }

    /// Reads a certificate that TLS has verified: whose it is, and its raw public key in hexadecimal.
    pub fn of(certificate: &CertificateDer) -> Option<(Host, String)> {
        let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
        let host = match certificate.valid_dns_names().next()? {
            CONTROLLER_NAME => Host::Controller,
            name => Host::Node(name.strip_suffix(NODE_SUFFIX)?.parse().ok()?),
        };
        Some((host, hex(certificate.subject_public_key_info().last_chunk::<32>()?)))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Host::Controller => f.write_str("the controller"),
            Host::Node(name) => name.fmt(f),
        }
    }
}

/// What a host needs to prove who it is and to recognise the others. All three are DER.
pub struct Identity {
    pub authority: Vec<u8>,
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

/// Whether a server lets in callers that have no certificate yet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strangers {
    Admitted,
    Refused,
}

impl Identity {
    pub fn server(&self, strangers: Strangers) -> Result<Arc<ServerConfig>, rustls::Error> {
        Renewable::new(self)?.server(strangers)
    }

    pub fn client(&self) -> Result<Arc<ClientConfig>, rustls::Error> {
        Renewable::new(self)?.client()
    }

    fn certified_key(&self) -> Result<Arc<CertifiedKey>, rustls::Error> {
        // The authority comes along for nodes that are joining and know only its fingerprint.
        let chain = vec![self.certificate.clone().into(), self.authority.clone().into()];
        let key = PrivateKeyDer::try_from(self.key.clone()).map_err(general)?;
        CertifiedKey::from_der(chain, key, &provider()).map(Arc::new)
    }
}

/// An identity that can be exchanged under the servers and clients that use it. Open connections are not affected.
#[derive(Clone, Debug)]
pub struct Renewable {
    roots: Arc<RootCertStore>,
    current: Arc<RwLock<Arc<CertifiedKey>>>,
}

impl Renewable {
    pub fn new(identity: &Identity) -> Result<Renewable, rustls::Error> {
        Ok(Renewable { roots: roots(&identity.authority)?, current: Arc::new(RwLock::new(identity.certified_key()?)) })
    }

    /// It must be of the same authority.
    pub fn replace(&self, identity: &Identity) -> Result<(), rustls::Error> {
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = identity.certified_key()?;
        Ok(())
    }

    pub fn server(&self, strangers: Strangers) -> Result<Arc<ServerConfig>, rustls::Error> {
        let mut verifier = WebPkiClientVerifier::builder_with_provider(self.roots.clone(), provider());
        if strangers == Strangers::Admitted {
            verifier = verifier.allow_unauthenticated();
        }
        let builder = ServerConfig::builder_with_details(provider(), Arc::new(Timeless));
        let builder = builder.with_safe_default_protocol_versions()?;
        let builder = builder.with_client_cert_verifier(verifier.build().map_err(general)?);
        let mut config = builder.with_cert_resolver(Arc::new(self.clone()));
        config.alpn_protocols = vec![b"h2".into()];
        // A session that is resumed goes by the certificate with which it began.
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }

    pub fn client(&self) -> Result<Arc<ClientConfig>, rustls::Error> {
        let builder = timeless_client()?.with_root_certificates(self.roots.clone());
        Ok(for_http2(builder.with_client_cert_resolver(Arc::new(self.clone()))))
    }

    fn current(&self) -> Arc<CertifiedKey> {
        self.current.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl ResolvesServerCert for Renewable {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        Some(self.current())
    }
}

impl ResolvesClientCert for Renewable {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.current())
    }

    fn has_certs(&self) -> bool {
        true
    }
}

/// Every certificate of a cluster is good on this day in 1980. A host's own clock may be wrong, so expiry is not
/// left to the handshake: a doorkeeper judges it, by the controller's clock.
pub const GOOD_FOR_ALL: Timestamp = Timestamp(315_532_800_000);

#[derive(Debug)]
struct Timeless;

impl TimeProvider for Timeless {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(GOOD_FOR_ALL.since(Timestamp(0))))
    }
}

fn timeless_client() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    ClientConfig::builder_with_details(provider(), Arc::new(Timeless)).with_safe_default_protocol_versions()
}

/// When a certificate ends. webpki tells that only as the reason for a refusal.
pub fn expiry(certificate: &CertificateDer) -> Option<Timestamp> {
    let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
    let (never, usage) = (UnixTime::since_unix_epoch(Duration::MAX), webpki::KeyUsage::client_auth());
    match certificate.verify_for_usage(&[], &[], &[], never, usage, None, None).err()? {
        webpki::Error::CertExpired { not_after, .. } => Some(Timestamp(0) + Duration::from_secs(not_after.as_secs())),
        _ => None,
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it builds in seconds with any C compiler")]
pub(crate) fn provider_for_others() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// A client that knew P-384 too would make such a key for each handshake, which takes longer than all the rest.
fn provider() -> Arc<CryptoProvider> {
    let kx_groups = vec![rustls::crypto::ring::kx_group::X25519];
    Arc::new(CryptoProvider { kx_groups, ..Arc::unwrap_or_clone(provider_for_others()) })
}

pub(crate) fn client_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    ClientConfig::builder_with_provider(provider_for_others()).with_safe_default_protocol_versions()
}

fn for_http2(mut config: ClientConfig) -> Arc<ClientConfig> {
    config.alpn_protocols = vec![b"h2".into()];
    Arc::new(config)
}

fn roots(authority: &[u8]) -> Result<Arc<RootCertStore>, rustls::Error> {
    let mut roots = RootCertStore::empty();
    roots.add(authority.into())?;
    Ok(Arc::new(roots))
}

fn general(error: impl ToString) -> rustls::Error {
    rustls::Error::General(error.to_string())
}
