//! Reads the configuration when the controller starts, and again when it is asked to.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use drover_hooks::Hook;
use drover_model::config::{Config, Web};
use drover_model::text::excerpt;
use drover_model::{NodeName, hostlist};

use crate::core::State;

const USUAL_MAIL_PROGRAMS: [&str; 2] = ["/bin/mail", "/usr/bin/mail"];

/// Reads the files, and applies the command line.
#[derive(Clone)]
pub struct Source(pub Arc<dyn Fn() -> anyhow::Result<Config> + Send + Sync>);

impl Source {
    /// It may wait for the user directory.
    pub fn load(&self) -> anyhow::Result<Config> {
        let mut config = (self.0)()?;
        let known = config.administrators.iter().filter(|_| config.hosts.controller_knows_users);
        config.administrator_accounts = known.map(|name| account_of(name)).collect::<Result<_, _>>()?;
        let usual = || USUAL_MAIL_PROGRAMS.into_iter().find(|path| Path::new(path).exists()).map(String::from);
        config.zone = jiff::tz::TimeZone::system();
        config.mail_program = config.mail_program.or_else(usual);
        Ok(config)
    }

    /// The settings that a running controller cannot change stay as they are in `current`, each with a warning.
    pub fn reload(&self, current: &Config) -> anyhow::Result<(Config, Vec<String>)> {
        let new = self.load()?;
        let has_moved = new.listen.port() != 0 && new.listen != current.listen;
        let fixed = [
            ("database", new.database != current.database),
            ("listen", has_moved),
            ("[web] endpoint", new.web.endpoint != current.web.endpoint),
        ];
        let changed = fixed.into_iter().filter(|(_, has_changed)| *has_changed);
        let postponed = changed.map(|(key, _)| format!("the new {key} takes effect when the controller restarts"));
        let warnings = postponed.chain(missing_programs(&new)).collect();
        let web = Web { endpoint: current.web.endpoint.clone(), ..new.web.clone() };
        Ok((Config { database: current.database.clone(), listen: current.listen, web, ..new }, warnings))
    }
}

/// These are not errors: a program may be installed later, and a node's hook need only be on the nodes.
pub fn missing_programs(config: &Config) -> impl Iterator<Item = String> {
    let hooks = &config.node_hooks;
    let of_nodes = [
        ("prolog", &hooks.prolog),
        ("epilog", &hooks.epilog),
        ("task_prolog", &hooks.task_prolog),
        ("task_epilog", &hooks.task_epilog),
    ];
    crate::errands::doubts(config).chain(of_nodes.into_iter().filter_map(|(key, path)| {
        let path = path.as_ref()?;
        let is_runnable = Hook::at(path, Duration::ZERO).is_ok_and(|hook| hook.is_runnable());
        let doubt = "on the controller's host; check that the nodes have it";
        (!is_runnable).then(|| format!("{key}: there is no executable file at {path} {doubt}"))
    }))
}

/// The entries of `file` that name only nodes which have never joined. Before any has, that is to be expected.
pub fn idle_entries(file: &Config, state: &State) -> Vec<String> {
    let partitions = file.partitions.iter().map(|it| (format!("partition.{}", it.name), &it.nodes));
    let entries = partitions.chain(file.node_entries.iter().map(|(entry, nodes)| (entry.clone(), nodes)));
    let has_nodes = state.nodes().next().is_some();
    let is_idle = |nodes: &[NodeName]| !nodes.is_empty() && nodes.iter().all(|name| state.node(name).is_none());
    let idle = entries.filter(|(_, nodes)| has_nodes && is_idle(nodes));
    idle.map(|(entry, nodes)| {
        format!("{} names only nodes that have never joined: {}", excerpt(&entry), excerpt(&hostlist::compress(nodes)))
    })
    .chain(file.partitions.iter().filter_map(|partition| {
        let qos = partition.qos.as_ref().filter(|qos| !state.accounts.qos.contains_key(*qos))?;
        Some(format!("partition.{} has no limits until `sacctmgr add qos {}`", partition.name, excerpt(qos)))
    }))
    .collect()
}

fn account_of(name: &str) -> anyhow::Result<(u32, String)> {
    let wanted = name.to_owned();
    let user = drover_transport::directory::ask(move || nix::unistd::User::from_name(&wanted));
    let user = user.with_context(|| format!("administrators: cannot look up '{name}'"))?.with_context(|| {
        format!(
            "administrators: there is no user '{name}'; if only other hosts know the users, see controller_knows_users"
        )
    })?;
    Ok((user.uid.as_raw(), user.name))
}
