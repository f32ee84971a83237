//! Sign-in links, and the tokens of browsers and programs. A token is signed and not stored, so a standby honours it.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use drover_model::pass::{IssuedPass, PassKind, PassRequest};
use drover_model::time::in_words;
use drover_model::{NodeName, Refusal, Timestamp, User};
use drover_proto::refused;
use drover_transport::daemon::unique_key;
use drover_transport::tls::{Fingerprint, fingerprint};
use ring::hmac;
use serde::{Deserialize, Serialize};
use tonic::Status;

use super::Api;
use super::access::Person;
use crate::core::State;
use crate::now;

const PREFIX: &str = "drw1-";
const LIFETIME_OF_A_LINK: Duration = Duration::from_secs(120);
const LIFETIME_OF_A_SESSION: Duration = Duration::from_secs(12 * 3600);
const LINKS_PER_USER: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Pass {
    pub kind: PassKind,
    pub user: User,
    /// The node or login host that vouched for the user, and its key then.
    host: Option<(NodeName, String)>,
    expires: Option<Timestamp>,
    generation: u32,
}

impl Pass {
    /// Gives the host that vouched for the user.
    pub fn check(&self, state: &State, now: Timestamp) -> Result<Option<NodeName>, Status> {
        let is_enrolled = |(name, key): &(NodeName, String)| {
            state.roster.hosts.get(name).is_some_and(|host| host.key == *key && host.dismissal.is_none())
        };
        let why = match self {
            _ if self.expires.is_some_and(|end| end < now) => "it has expired",
            _ if self.generation != state.config.web.generation => "the site has revoked all earlier ones",
            _ if !self.host.iter().all(is_enrolled) => "the host on which it was made has left the cluster",
            _ => return Ok(self.host.clone().map(|(name, _)| name)),
        };
        Err(Status::unauthenticated(format!("the token is no longer good: {why}")))
    }

    fn seal(&self, key: &hmac::Key) -> String {
        let text = serde_json::to_vec(self).unwrap_or_default();
        format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode([hmac::sign(key, &text).as_ref(), &text].concat()))
    }

    pub fn unseal(token: &str, key: &hmac::Key) -> Option<Pass> {
        let bytes = URL_SAFE_NO_PAD.decode(token.strip_prefix(PREFIX)?).ok()?;
        let (seal, text) = bytes.split_first_chunk::<32>()?;
        hmac::verify(key, text, seal).ok().and_then(|()| serde_json::from_slice(text).ok())
    }
}

/// The links that nobody has followed yet, by uid. Each is known by its secret's digest.
#[derive(Default)]
pub(super) struct Links(Mutex<HashMap<u32, VecDeque<(Fingerprint, Pass)>>>);

impl Links {
    fn add(&self, secret: &str, pass: Pass) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, links| links.back().is_some_and(|(_, newest)| newest.expires > Some(now())));
        let own = all.entry(pass.user.uid).or_default();
        own.drain(..own.len().saturating_sub(LINKS_PER_USER - 1));
        own.push_back((fingerprint(secret.as_bytes()), pass));
    }

    fn take(&self, secret: &str) -> Option<Pass> {
        let (mut all, digest) = (self.0.lock().unwrap_or_else(PoisonError::into_inner), fingerprint(secret.as_bytes()));
        all.values_mut().find_map(|own| own.remove(own.iter().position(|link| link.0 == digest)?)).map(|link| link.1)
    }
}

impl Api {
    pub(super) async fn issue_pass(&self, caller: &Person, wanted: PassRequest) -> Result<IssuedPass, Status> {
        let (state, PassRequest { kind, lifetime }) = (self.engine.snapshot()?, wanted);
        let (web, invalid) = (&state.config.web, |why: String| refused(Refusal::invalid(why)));
        let own_url = self.web_url.clone().ok_or_else(|| invalid("The dashboard is turned off under [web]".into()))?;
        let expires = match kind {
            PassKind::SignIn => Some(now() + LIFETIME_OF_A_LINK),
            PassKind::Api if lifetime > web.max_token_lifetime => {
                return Err(invalid(format!("A token lasts at most {}", in_words(web.max_token_lifetime))));
            }
            PassKind::Api => Some(now() + lifetime),
            PassKind::Metrics => {
                caller.may_administer("make a token for the metrics").map(|()| None).map_err(refused)?
            }
        };
        if kind != PassKind::SignIn && caller.is_administrator() {
            let span = if kind == PassKind::Metrics { "Metrics".into() } else { format!("For={}", in_words(lifetime)) };
            self.engine.record(caller.deed("make web token", "", span)).await?;
        }
        let key_of = |name| state.roster.hosts.get(name).map(|host| host.key.clone()).unwrap_or_default();
        let host = caller.node().map(|name| (name.clone(), key_of(name)));
        let pass = Pass { kind, user: caller.user.clone(), host, expires, generation: web.generation };
        let secret = match kind {
            PassKind::SignIn => unique_key().inspect(|secret| self.links.add(secret, pass))?,
            _ => pass.seal(&self.authority.pass_key),
        };
        Ok(IssuedPass { url: web.url.clone().unwrap_or(own_url), secret, expires })
    }

    /// Gives the token of a session.
    pub(super) fn follow_link(&self, secret: &str) -> Result<String, Status> {
        let (state, spent) = (self.engine.snapshot()?, "this link has been used, or is more than two minutes old");
        let link = self.links.take(secret).filter(|link| link.check(&state, now()).is_ok());
        let link = link.ok_or_else(|| Status::unauthenticated(spent))?;
        let expires = Some(now() + LIFETIME_OF_A_SESSION.min(state.config.web.max_token_lifetime));
        Ok(Pass { kind: PassKind::Api, expires, ..link }.seal(&self.authority.pass_key))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn pass(uid: u32, expires: Timestamp) -> Pass {
        let user = User { uid, gid: 1, name: "ada".into() };
        Pass { kind: PassKind::Api, user, host: None, expires: Some(expires), generation: 0 }
    }

    #[test]
    fn a_link_is_good_once_and_one_user_cannot_crowd_out_anothers() {
        let (links, soon) = (Links::default(), now() + LIFETIME_OF_A_LINK);
        links.add("bob's", pass(2, soon));
        (0..100).for_each(|number| links.add(&number.to_string(), pass(1, soon)));
        let uid = |secret| links.take(secret).map(|pass| pass.user.uid);
        assert_eq!(["bob's", "bob's", "83", "84", "99"].map(uid), [Some(2), None, None, Some(1), Some(1)]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn only_an_untouched_token_of_this_cluster_opens(uid: u32, at: prop::sample::Index, letter in "[a-zA-Z0-9]?") {
            let [key, other] = [b"one", b"two"].map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret));
            let token = pass(uid, Timestamp(5)).seal(&key);
            prop_assert_eq!(Pass::unseal(&token, &key), Some(pass(uid, Timestamp(5))));
            prop_assert_eq!(Pass::unseal(&token, &other), None);
            let (mut altered, at) = (token.clone(), at.index(token.len()));
            altered.replace_range(at..=at, &letter);
            prop_assert_eq!(Pass::unseal(&altered, &key).is_some(), altered == token);
        }
    }
}
