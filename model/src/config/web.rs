//! The settings of the dashboard, the JSON API and the metrics.

use std::net::SocketAddr;
use std::time::Duration;

use serde::Deserialize;

use super::source::{ConfigError, Source, Text};
use super::values::{program, timeout};
use crate::text::excerpt;

pub const WEB_PORT: u16 = 7819;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Web {
    pub endpoint: WebEndpoint,
    pub url: Option<String>,
    pub max_token_lifetime: Duration,
    pub generation: u32,
}

/// What changes only when the controller restarts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebEndpoint {
    pub is_enabled: bool,
    /// `None` stands for loopback, at the usual port if that is free.
    pub listen: Option<SocketAddr>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct WebTable {
    /// `false` serves no dashboard, API or metrics. Default: `true`
    enabled: Option<bool>,
    /// Any address but loopback needs `certificate` and `key`. Default: port 7819 of 127.0.0.1, or any other if that is taken
    listen: Option<Text>,
    /// A PEM file with the server's certificate, and then those above it. Default: none
    certificate: Option<Text>,
    /// A PEM file with its private key. Default: none
    key: Option<Text>,
    /// What links begin with, as behind a proxy. Default: from `listen` and the host's name
    url: Option<Text>,
    /// The longest that a token or a browser's session lasts. Default: `"30d"`
    max_token_lifetime: Option<Text>,
    /// Changing it makes all tokens and sessions worthless. Default: `0`
    generation: Option<u32>,
}

impl Default for Web {
    fn default() -> Web {
        Web {
            endpoint: WebEndpoint { is_enabled: true, listen: None, certificate: None, key: None },
            url: None,
            max_token_lifetime: Duration::from_secs(30 * 86_400),
            generation: 0,
        }
    }
}

impl Web {
    pub(super) fn read(&mut self, source: &Source, table: &WebTable) -> Result<(), ConfigError> {
        let endpoint = &mut self.endpoint;
        endpoint.is_enabled = table.enabled.unwrap_or(endpoint.is_enabled);
        source.set(&mut endpoint.listen, &table.listen, |text| address(text).map(Some))?;
        source.set(&mut endpoint.certificate, &table.certificate, program)?;
        source.set(&mut endpoint.key, &table.key, program)?;
        if let Some(given) = [&table.listen, &table.certificate, &table.key].into_iter().flatten().next() {
            endpoint.check().map_err(|why| source.error(given.span().start, why))?;
        }
        self.generation = table.generation.unwrap_or(self.generation);
        source.set(&mut self.url, &table.url, url)?;
        source.set(&mut self.max_token_lifetime, &table.max_token_lifetime, timeout)
    }
}

impl WebEndpoint {
    fn check(&self) -> Result<(), &'static str> {
        match (&self.certificate, &self.key) {
            (Some(_), None) | (None, Some(_)) => Err("give both certificate and key under [web], or neither"),
            (None, None) if self.listen.is_some_and(|address| !address.ip().is_loopback()) => {
                Err("without TLS the dashboard listens only on loopback; give certificate and key under [web]")
            }
            _ => Ok(()),
        }
    }
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let with_usual_port = |_| text.parse().map(|ip| SocketAddr::new(ip, WEB_PORT));
    let parsed = text.parse().or_else(with_usual_port);
    parsed.map_err(|_| format!("'{}' is not an address such as 127.0.0.1:{WEB_PORT}", excerpt(text)))
}

fn url(text: &str) -> Result<Option<String>, &'static str> {
    let rest = text.strip_prefix("https://").or(text.strip_prefix("http://")).unwrap_or_default();
    match !rest.is_empty() && rest.bytes().all(|byte| byte.is_ascii_graphic() && !b"#?@".contains(&byte)) {
        true => Ok(Some(text.trim_end_matches('/').into())),
        false => Err("the url must begin with https or http, and have only a host, a port and a path"),
    }
}

#[cfg(test)]
mod tests {
    use crate::config::Config;

    #[test]
    fn only_tls_lets_the_dashboard_off_loopback() {
        let read = |keys: &str| Config::default().with_file(&format!("[web]\n{keys}")).map_err(|it| it.to_string());
        assert_eq!(read("listen = '::1'").unwrap().web.endpoint.listen.unwrap().to_string(), "[::1]:7819");
        assert!(read("listen = '0.0.0.0:443'").unwrap_err().starts_with("line 2: without TLS"));
        assert!(read("listen = '0.0.0.0:443'\nkey = '/k'").unwrap_err().contains("both certificate and key"));
        let open = read("listen = '0.0.0.0:443'\nkey = '/k'\ncertificate = '/c'").unwrap();
        assert!(open.with_file("[web]\nkey = ''\ncertificate = ''").is_err());
    }
}
