//! The cluster's authority: certificates, join tokens and step credentials.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use drover_model::output::{OutputPermit, PERMIT_MARK};
use drover_model::tasks::{Credential, SignedCredential};
use drover_model::{NodeName, Timestamp};
use drover_proto::Message;
use drover_transport::daemon::{read_or_create, secret};
use drover_transport::tls::{self, Host, Identity};
use drover_transport::token::Token;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, PKCS_ED25519,
    PublicKeyData, SignatureAlgorithm,
};
use ring::signature::{Ed25519KeyPair, KeyPair as _};
use ring::{hkdf, hmac};

use crate::core::Leave;

pub const KEY_FILE: &str = "authority.key";
pub const FOREIGN: &str = "the database belongs to a cluster whose authority.key and authority.der are not in this \
    state directory. Copy them from another controller's, or if they are lost give --new-authority and join every host anew";

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: Vec<u8>,
    token_key: hmac::Key,
    pub pass_key: hmac::Key,
    credential_key: Ed25519KeyPair,
}

impl Authority {
    /// Reads the authority from `dir`, or founds one there. All its other keys derive from the one that is stored.
    pub fn open(dir: &Path) -> anyhow::Result<Authority> {
        let secret = read_or_create(&dir.join(KEY_FILE), tls::generate_key)?;
        let key = KeyPair::try_from(secret.as_slice()).context("authority.key is damaged")?;
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Drover cluster authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        let self_signed = || Ok(params.self_signed(&key).map_err(std::io::Error::other)?.der().to_vec());
        let certificate = read_or_create(&dir.join(crate::AUTHORITY_FILE), self_signed)?;

        let derive = |purpose: &str| {
            let mut derived = [0; 32];
            let material = hkdf::Salt::new(hkdf::HKDF_SHA256, b"drover").extract(&secret);
            let filled =
                material.expand(&[purpose.as_bytes()], hkdf::HKDF_SHA256).and_then(|key| key.fill(&mut derived));
            filled.map(|()| derived).ok().context("cannot derive a key")
        };
        Ok(Authority {
            token_key: hmac::Key::new(hmac::HMAC_SHA256, &derive("tokens")?),
            pass_key: hmac::Key::new(hmac::HMAC_SHA256, &derive("passes")?),
            credential_key: Ed25519KeyPair::from_seed_unchecked(&derive("credentials")?)
                .ok()
                .context("cannot derive a key")?,
            issuer: Issuer::new(params, key),
            certificate,
        })
    }

    pub fn certificate(&self) -> &[u8] {
        &self.certificate
    }

    pub fn fingerprint(&self) -> String {
        tls::hex(&tls::fingerprint(&self.certificate))
    }

    pub fn certify(
        &self,
        host: &Host,
        public_key: [u8; 32],
        until: Option<Timestamp>,
    ) -> Result<Vec<u8>, rcgen::Error> {
        let mut params = CertificateParams::new([host.certificate_name()])?;
        if let Some(until) = until {
            let until = until.max(tls::GOOD_FOR_ALL + Duration::from_secs(1));
            params.not_after = rcgen::date_time_ymd(1970, 1, 1) + until.since(Timestamp(0));
        }
        params.distinguished_name.push(DnType::CommonName, host.certificate_name());
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        Ok(params.signed_by(&Ed25519Key(public_key), &self.issuer)?.der().to_vec())
    }

    /// Agents trust the authority and not a particular key, so the controller makes a new one each time it starts.
    pub fn controller_identity(&self) -> anyhow::Result<Identity> {
        let key = tls::generate_key()?;
        let certificate = self.certify(&Host::Controller, tls::public_key(&key)?, None)?;
        Ok(Identity { authority: self.certificate.clone(), certificate, key })
    }

    /// The controller goes by its record of the token, and not by the expiry that it carries.
    pub fn token(&self, expires: Timestamp) -> std::io::Result<Token> {
        Ok(Token { authority: tls::fingerprint(&self.certificate), expires, proof: secret()? })
    }

    /// For the tokens of an earlier version, which signed them and kept no record.
    pub fn check_signed_token(&self, token: &Token, name: &NodeName) -> Option<Leave> {
        let is_for = |node| hmac::verify(&self.token_key, &claim(token.expires, node), &token.proof).is_ok();
        if is_for(Some(name)) { Some(Leave::ThisName) } else { is_for(None).then_some(Leave::AnyNewName) }
    }

    pub fn sign(&self, credential: Credential) -> SignedCredential {
        self.sign_bytes(credential.into_bytes())
    }

    pub fn sign_permit(&self, permit: OutputPermit) -> SignedCredential {
        self.sign_bytes([PERMIT_MARK, &permit.into_bytes()].concat())
    }

    fn sign_bytes(&self, credential: Vec<u8>) -> SignedCredential {
        SignedCredential { signature: self.credential_key.sign(&credential).as_ref().to_vec(), credential }
    }

    pub fn credential_key(&self) -> &[u8] {
        self.credential_key.public_key().as_ref()
    }
}

fn claim(expires: Timestamp, node: Option<&NodeName>) -> Vec<u8> {
    [&expires.0.to_be_bytes(), node.map_or("", NodeName::as_str).as_bytes()].concat()
}

struct Ed25519Key([u8; 32]);

impl PublicKeyData for Ed25519Key {
    fn der_bytes(&self) -> &[u8] {
        &self.0
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &PKCS_ED25519
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signed_token_is_good_for_its_name_and_across_restarts() {
        let (dir, other_dir) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let [a, b] = ["a", "b"].map(|name| name.parse::<NodeName>().unwrap());
        let founded = Authority::open(dir.path()).unwrap();
        let signed = |node| {
            let proof = hmac::sign(&founded.token_key, &claim(Timestamp(10), node)).as_ref().try_into().unwrap();
            Token { proof, ..founded.token(Timestamp(10)).unwrap() }
        };
        let (open, named) = (signed(None), signed(Some(&a)));

        let authority = Authority::open(dir.path()).unwrap();
        assert_eq!(authority.check_signed_token(&open, &a), Some(Leave::AnyNewName));
        assert_eq!(authority.check_signed_token(&named, &a), Some(Leave::ThisName));
        assert_eq!(authority.check_signed_token(&named, &b), None);
        assert_eq!(authority.check_signed_token(&Token { expires: Timestamp(99), ..open.clone() }, &a), None);
        assert_eq!(Authority::open(other_dir.path()).unwrap().check_signed_token(&open, &a), None);
    }

    #[test]
    fn a_certificate_ends_when_it_is_told_to_and_one_without_an_end_far_off() {
        let dir = tempfile::tempdir().unwrap();
        let authority = Authority::open(dir.path()).unwrap();
        let expiry = |until| tls::expiry(&authority.certify(&Host::Controller, [7; 32], until).unwrap().into());
        let end = Timestamp(1_800_000_001_000);
        assert_eq!(expiry(Some(end)), Some(end));
        assert!(expiry(None) > Some(Timestamp(30 * end.0)));
        // That of a controller whose clock says 1970 can still be shown, and so renewed.
        assert!(expiry(Some(Timestamp(0))) > Some(tls::GOOD_FOR_ALL));
    }
}
