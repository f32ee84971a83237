//! Reads the configuration when the controller starts, and again when it is asked to.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use drover_model::config::Config;

const USUAL_MAIL_PROGRAMS: [&str; 2] = ["/bin/mail", "/usr/bin/mail"];

/// Reads the files, and applies the command line.
#[derive(Clone)]
pub struct Source(pub Arc<dyn Fn() -> anyhow::Result<Config> + Send + Sync>);

impl Source {
    /// It may wait for the user directory.
    pub fn load(&self) -> anyhow::Result<Config> {
        let mut config = (self.0)()?;
        config.administrator_uids = config.administrators.iter().map(|name| uid_of(name)).collect::<Result<_, _>>()?;
        let usual = || USUAL_MAIL_PROGRAMS.into_iter().find(|path| Path::new(path).exists()).map(String::from);
        config.mail_program = config.mail_program.or_else(usual);
        Ok(config)
    }

    /// The settings that a running controller cannot change stay as they are in `current`, each with a warning.
    pub fn reload(&self, current: &Config) -> anyhow::Result<(Config, Vec<String>)> {
        let new = self.load()?;
        let has_moved = new.listen.port() != 0 && new.listen != current.listen;
        let fixed = [("database", new.database != current.database), ("listen", has_moved)];
        let changed = fixed.into_iter().filter(|(_, has_changed)| *has_changed);
        let postponed = changed.map(|(key, _)| format!("the new {key} takes effect when the controller restarts"));
        let warnings = postponed.chain(crate::errands::doubts(&new)).collect();
        Ok((Config { database: current.database.clone(), listen: current.listen, ..new }, warnings))
    }
}

fn uid_of(name: &str) -> anyhow::Result<u32> {
    let user =
        nix::unistd::User::from_name(name)?.with_context(|| format!("administrators: there is no user '{name}'"))?;
    Ok(user.uid.as_raw())
}
