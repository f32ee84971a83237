//! Keys and fingerprints.

use std::io;

/// SHA-256 of the authority's certificate.
pub type Fingerprint = [u8; 32];

pub fn fingerprint(certificate: &[u8]) -> Fingerprint {
    let mut fingerprint = Fingerprint::default();
    fingerprint.copy_from_slice(ring::digest::digest(&ring::digest::SHA256, certificate).as_ref());
    fingerprint
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A new Ed25519 key, in PKCS #8.
pub fn generate_key() -> io::Result<Vec<u8>> {
    rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).map(|key| key.serialize_der()).map_err(io::Error::other)
}

/// The raw public half of a key from `generate_key`.
pub fn public_key(key: &[u8]) -> io::Result<[u8; 32]> {
    rcgen::KeyPair::try_from(key).map_err(io::Error::other)?.public_key_raw().try_into().map_err(io::Error::other)
}
