//! Where a controller's configuration and database are.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use drover_controller::Source;
use drover_model::config::{Config, database_url};
use drover_transport::secrets;

use super::daemons::{DATABASE_VARIABLE, read_config_text};
use crate::slurm::people::is_root;

const SYSTEM_CONFIG: &str = "/etc/drover/drover.toml";

#[derive(Default, clap::Args)]
pub struct Installation {
    /// The configuration; a further one adds to it [default: /etc/drover/drover.toml, or without root ~/.config/drover/drover.toml]
    #[arg(long, value_name = "FILE")]
    config: Vec<PathBuf>,
    /// sqlite://PATH or postgres://..., in place of the configuration's
    #[arg(long, value_name = "URL", env = DATABASE_VARIABLE, hide_env_values = true)]
    database: Option<String>,
}

/// Where this user's controller looks first.
pub fn usual_config() -> PathBuf {
    let config_home = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
    let config_home = config_home.or_else(|| Some(std::env::home_dir()?.join(".config"))).filter(|_| !is_root());
    config_home.map_or(SYSTEM_CONFIG.into(), |dir| dir.join("drover/drover.toml"))
}

fn has_password(url: &str) -> bool {
    let user = url.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')).map(|(user, _)| user);
    !url.starts_with("sqlite:") && (user.is_some_and(|user| user.contains(':')) || url.contains("password="))
}

impl Installation {
    pub fn into_source(self, state_dir: &Path, listen: Option<std::net::SocketAddr>) -> anyhow::Result<Source> {
        let Installation { config: files, database } = self;
        let database = database.as_deref().map(database_url).transpose().map_err(anyhow::Error::msg)?;
        let defaults = Config { state_dir: state_dir.into(), ..Config::default() };
        Ok(Source(Arc::new(move || {
            let add = |config: Config, file: &PathBuf| {
                let before = config.database.clone();
                let config = config.with_file(&read_config_text(file)?).with_context(|| file.display().to_string())?;
                if config.database != before && config.database.as_deref().is_some_and(has_password) {
                    secrets::keep_private(file).context("the file has the database's password")?;
                }
                anyhow::Ok(config)
            };
            // It counts from when it is there, which may be after the start.
            let usual =
                [usual_config(), SYSTEM_CONFIG.into()].into_iter().find(|file| files.is_empty() && file.exists());
            let config = files.iter().chain(&usual).try_fold(defaults.clone(), add)?;
            let (database, listen) = (database.clone().or(config.database), listen.unwrap_or(config.listen));
            Ok(Config { database, listen, ..config })
        })))
    }
}
