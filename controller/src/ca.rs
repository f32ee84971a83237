//! The cluster's authority: certificates, join tokens and step credentials.

use std::path::Path;

use anyhow::Context;
use drover_model::tasks::{Credential, SignedCredential};
use drover_model::{NodeName, Refusal, Timestamp};
use drover_proto::Message;
use drover_transport::daemon::read_or_create;
use drover_transport::tls::{self, Host, Identity};
use drover_transport::token::Token;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, PKCS_ED25519,
    PublicKeyData, SignatureAlgorithm,
};
use ring::signature::{Ed25519KeyPair, KeyPair as _};
use ring::{hkdf, hmac};

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: Vec<u8>,
    token_key: hmac::Key,
    credential_key: Ed25519KeyPair,
}

/// What a valid token allows.
#[derive(Debug, PartialEq, Eq)]
pub enum Leave {
    AnyNewName,
    /// It was made for this very name.
    ThisName,
}

impl Authority {
    /// Reads the authority from `dir`, or founds one there. All its other keys derive from the one that is stored.
    pub fn open(dir: &Path) -> anyhow::Result<Authority> {
        let secret = read_or_create(&dir.join("authority.key"), tls::generate_key)?;
        let key = KeyPair::try_from(secret.as_slice()).context("authority.key is damaged")?;
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Drover cluster authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        let self_signed = || Ok(params.self_signed(&key).map_err(std::io::Error::other)?.der().to_vec());
        let certificate = read_or_create(&dir.join("authority.der"), self_signed)?;

        let derive = |purpose: &str| {
            let mut derived = [0; 32];
            let material = hkdf::Salt::new(hkdf::HKDF_SHA256, b"drover").extract(&secret);
            let filled =
                material.expand(&[purpose.as_bytes()], hkdf::HKDF_SHA256).and_then(|key| key.fill(&mut derived));
            filled.map(|()| derived).ok().context("cannot derive a key")
        };
        Ok(Authority {
            token_key: hmac::Key::new(hmac::HMAC_SHA256, &derive("tokens")?),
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

    /// Certificates do not expire, so a node with a wrong clock can still connect.
    pub fn certify(&self, host: &Host, public_key: [u8; 32]) -> Result<Vec<u8>, rcgen::Error> {
        let mut params = CertificateParams::new([host.certificate_name()])?;
        params.distinguished_name.push(DnType::CommonName, host.certificate_name());
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        Ok(params.signed_by(&Ed25519Key(public_key), &self.issuer)?.der().to_vec())
    }

    /// Agents trust the authority and not a particular key, so the controller makes a new one each time it starts.
    pub fn controller_identity(&self) -> anyhow::Result<Identity> {
        let key = tls::generate_key()?;
        let certificate = self.certify(&Host::Controller, tls::public_key(&key)?)?;
        Ok(Identity { authority: self.certificate.clone(), certificate, key })
    }

    pub fn token(&self, expires: Timestamp, node: Option<&NodeName>) -> Token {
        let mut proof = [0; 32];
        proof.copy_from_slice(hmac::sign(&self.token_key, &claim(expires, node)).as_ref());
        Token { authority: tls::fingerprint(&self.certificate), expires, proof }
    }

    pub fn check_token(&self, token: &Token, name: &NodeName, now: Timestamp) -> Result<Leave, Refusal> {
        let is_for = |node| hmac::verify(&self.token_key, &claim(token.expires, node), &token.proof).is_ok();
        let leave = match (is_for(Some(name)), is_for(None)) {
            (true, _) => Leave::ThisName,
            (_, true) => Leave::AnyNewName,
            _ => return Err(Refusal::Denied(format!("the token is damaged, or is for a node other than {name}"))),
        };
        match token.expires < now {
            true => Err(Refusal::Denied("the token has expired; get a new one with `drover token`".into())),
            false => Ok(leave),
        }
    }

    pub fn sign(&self, credential: Credential) -> SignedCredential {
        let credential = credential.into_bytes();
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
    fn a_token_is_good_for_its_name_until_it_expires_and_across_restarts() {
        let (dir, other_dir) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let [a, b] = ["a", "b"].map(|name| name.parse::<NodeName>().unwrap());
        let founded = Authority::open(dir.path()).unwrap();
        let (open, named) = (founded.token(Timestamp(10), None), founded.token(Timestamp(10), Some(&a)));

        let authority = Authority::open(dir.path()).unwrap();
        assert_eq!(authority.check_token(&open, &a, Timestamp(10)), Ok(Leave::AnyNewName));
        assert_eq!(authority.check_token(&named, &a, Timestamp(10)), Ok(Leave::ThisName));
        assert!(authority.check_token(&named, &b, Timestamp(10)).is_err());
        assert!(authority.check_token(&open, &a, Timestamp(11)).is_err());
        assert!(authority.check_token(&Token { expires: Timestamp(99), ..open.clone() }, &a, Timestamp(11)).is_err());
        assert!(Authority::open(other_dir.path()).unwrap().check_token(&open, &a, Timestamp(0)).is_err());
    }
}
