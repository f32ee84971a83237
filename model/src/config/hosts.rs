//! The settings about hosts and the users on them.

use std::time::Duration;

use super::Config;
use super::file::File;
use super::source::{ConfigError, Source};
use crate::User;
use crate::time::parse_duration;

const DAY: Duration = Duration::from_secs(86_400);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hosts {
    pub certificate_lifetime: Duration,
    /// Whether the user directory of the controller's host is the cluster's.
    pub controller_knows_users: bool,
    /// Users, and groups after an `@`, who may log in to a node without a job there.
    pub ssh_allow: Vec<String>,
}

impl Default for Hosts {
    fn default() -> Hosts {
        Hosts { certificate_lifetime: 30 * DAY, controller_knows_users: true, ssh_allow: Vec::new() }
    }
}

impl Hosts {
    pub(super) fn read(&mut self, source: &Source, file: &File) -> Result<(), ConfigError> {
        source.set(&mut self.certificate_lifetime, &file.certificate_lifetime, lifetime)?;
        self.controller_knows_users = file.controller_knows_users.unwrap_or(self.controller_knows_users);
        if let Some(names) = &file.ssh_allow {
            self.ssh_allow = names.iter().map(|name| name.trim().into()).collect();
        }
        Ok(())
    }
}

fn lifetime(text: &str) -> Result<Duration, String> {
    let lifetime = parse_duration(text).map_err(|error| error.to_string())?;
    let is_sensible = (Duration::from_secs(5)..=3650 * DAY).contains(&lifetime);
    is_sensible.then_some(lifetime).ok_or_else(|| "a certificate lives for 5s to 3650d".into())
}

impl Config {
    /// Name and uid must both be right, since another host may have given either to someone else.
    pub fn is_administrator(&self, user: &User) -> bool {
        match self.hosts.controller_knows_users {
            true => self.administrator_accounts.iter().any(|(uid, name)| (*uid, name) == (user.uid, &user.name)),
            false => self.administrators.contains(&user.name),
        }
    }

    /// Those who may log in to any node.
    pub fn ssh_allow(&self) -> Vec<String> {
        let as_looked_up = self.administrator_accounts.iter().map(|(_, name)| name);
        let mut names: Vec<String> =
            self.administrators.iter().chain(as_looked_up).chain(&self.hosts.ssh_allow).cloned().collect();
        names.sort();
        names.dedup();
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_an_administrators_uid_nor_their_name_is_enough() {
        let file = Config::default().with_file("administrators = ['ada']").unwrap();
        let config = Config { administrator_accounts: vec![(1000, "ada".into())], ..file };
        let is_one = |(uid, name): (u32, &str)| config.is_administrator(&User { uid, gid: 0, name: name.into() });
        assert_eq!(
            [(1000, "ada"), (1000, "bob"), (1001, "ada"), (1000, "1000")].map(is_one),
            [true, false, false, false]
        );
    }

    #[test]
    fn a_certificates_lifetime_has_bounds() {
        let read = |text| Config::default().with_file(&format!("certificate_lifetime = '{text}'")).is_ok();
        assert_eq!(["4s", "5s", "3650d", "3651d"].map(read), [false, true, true, false]);
    }
}
