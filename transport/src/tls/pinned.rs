//! How a node that has no certificate yet knows its controller.

use super::{ClientConfig, Fingerprint, fingerprint, for_http2, general, provider, roots, timeless_client};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};
use std::sync::Arc;

/// It trusts the authority that its token names.
pub fn joining(authority: Fingerprint) -> Result<Arc<ClientConfig>, rustls::Error> {
    let verifier = Arc::new(PinnedAuthority(authority));
    Ok(for_http2(timeless_client()?.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth()))
}

/// Why a joining node would not talk to a controller.
pub const OTHER_CLUSTER: &str = "the token is for another cluster";

#[derive(Debug)]
struct PinnedAuthority(Fingerprint);

impl ServerCertVerifier for PinnedAuthority {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let authority = chain.iter().find(|der| fingerprint(der) == self.0).ok_or_else(|| general(OTHER_CLUSTER))?;
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots(authority)?, provider()).build().map_err(general)?;
        verifier.verify_server_cert(certificate, &[], name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Err(general("only TLS 1.3 is spoken"))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls13_signature(
            message,
            certificate,
            signature,
            &provider().signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}
