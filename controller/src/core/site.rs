//! The configuration in force: the file's, with what `scontrol` has changed of partitions and nodes.

use std::collections::HashSet;
use std::sync::Arc;

use drover_model::api::{SiteChange, SiteKind, Verb};
use drover_model::config::{Amendment, Config, Partition, PartitionAccess};
use drover_model::constraint::is_feature_name;
use drover_model::link::{ControllerList, Directive, PROTOCOL_WITH_LEASES};
use drover_model::settings::{Setting, canonical, changed_list};
use drover_model::text::excerpt;
use drover_model::{Node, Refusal, Reservation, hostlist};

use super::Core;

/// What administrators have made at run time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Site {
    pub amendments: Vec<Amendment>,
    /// Sorted by name.
    pub reservations: Vec<Reservation>,
}

impl Core {
    pub(super) fn reconfigure(&mut self, file: Arc<Config>) {
        self.state.file = file;
        self.put_in_force(Site::clone(&self.state.site));
    }

    /// The settings always follow from the file and the amendments, so a restart comes to the same ones.
    pub(super) fn put_in_force(&mut self, mut site: Site) {
        let (file, mut config) = (&self.state.file, Config::clone(&self.state.file));
        site.amendments.retain(|amendment| !amendment.is_outdated_by(file) && config.amend(amendment).is_ok());
        self.set_config(config.handed_down());
        self.save_site(site);
    }

    /// Gives the name of what was changed.
    pub(super) fn change_site(&mut self, mut change: SiteChange) -> Result<String, Refusal> {
        change.settings = change.settings.checked()?;
        let mut site = Site::clone(&self.state.site);
        let mut added = match (change.kind, change.verb) {
            (SiteKind::Reservation, _) => return self.change_reservation(change),
            (SiteKind::Partition, _) => self.amend_partition(&change, &mut site)?,
            (SiteKind::Node, Verb::Update) => self.amend_nodes(&change)?,
            (SiteKind::Node, _) => {
                return Err(Refusal::invalid("Nodes come by joining, and go by `drover hosts remove`"));
            }
        };
        let mut config = Config::clone(&self.state.config);
        added.iter().try_for_each(|amendment| config.amend(amendment))?;
        // Only the latest choice of a default is kept, so the file's comes back when that choice goes.
        let is_default = |config: &Config| config.partition("").is_some_and(|default| default.name == change.name);
        let is_choice = |amendment: &Amendment| amendment.key == "Default";
        if is_default(&config) && added.iter().any(is_choice) {
            site.amendments.retain(|old| !is_choice(old));
        } else if !is_default(&self.state.config) {
            added.retain(|new| !is_choice(new));
        }

        let replaced: HashSet<_> = added.iter().map(|new| (&new.name, &new.key)).collect();
        site.amendments.retain(|old| old.kind != change.kind || !replaced.contains(&(&old.name, &old.key)));
        // The deletion of a partition that the file does not have needs no remembering.
        let is_moot = |new: &Amendment| change.verb == Verb::Delete && new.in_file.is_none();
        site.amendments.extend(added.iter().filter(|new| !is_moot(new)).cloned());
        self.put_in_force(site);
        Ok(change.name)
    }

    fn amend_partition(&self, change: &SiteChange, site: &mut Site) -> Result<Vec<Amendment>, Refusal> {
        let (name, state) = (change.name.as_str(), &self.state);
        let known = state.config.partitions.iter().find(|partition| partition.name == name);
        let amendment = |key: &str, value: &str| Amendment::new(&state.file, SiteKind::Partition, name, key, value);
        let existence = match (change.verb, known) {
            (Verb::Create, Some(_)) => return Err(Refusal::invalid(format!("Duplicate partition name: {name}"))),
            (Verb::Create, None) if is_feature_name(name) && name.len() <= 64 => Some("yes"),
            (_, None) => return Err(state.config.unknown_partition(name)),
            (Verb::Delete, _) if state.jobs.all().any(|job| job.partition().split(',').any(|its| its == name)) => {
                return Err(Refusal::invalid(format!("Partition is in use: {name} has jobs")));
            }
            (Verb::Delete, _) => Some("no"),
            (Verb::Update, _) => None,
        };
        if existence.is_some() {
            site.amendments.retain(|old| !(old.kind == SiteKind::Partition && old.name == name));
        }
        let of_setting = |Setting { key, value }: &Setting| match canonical(key, Partition::KEYS)? {
            "Nodes" if !value.eq_ignore_ascii_case("all") => amendment(key, &self.changed_members(known, value)?),
            key if PartitionAccess::KEYS.contains(&key) => {
                let access = known.map(|partition| partition.access.clone()).unwrap_or_default();
                amendment(key, &access.changed(key, value)?.join(","))
            }
            "QoS"
                if !["", "N/A", "(null)"].contains(&&**value)
                    && !state.accounts.qos.contains_key(&value.to_lowercase()) =>
            {
                Err(Refusal::invalid(format!("Invalid qos specification: there is none named {}", excerpt(value))))
            }
            key => amendment(key, value),
        };
        let existence = existence.map(|value| amendment(Amendment::EXISTS, value));
        existence.into_iter().chain(change.settings.items.iter().map(of_setting)).collect()
    }

    fn changed_members(&self, partition: Option<&Partition>, value: &str) -> Result<String, Refusal> {
        let is_member = |node: &&Node| partition.is_some_and(|partition| partition.contains(&node.name));
        let members: Vec<_> = self.state.nodes().filter(is_member).map(|node| node.name.clone()).collect();
        let members = changed_list(&members, value, |item| Ok(hostlist::expand(item)?))?;
        members.iter().try_for_each(|name| self.state.known_node(name).map(drop))?;
        Ok(hostlist::compress(&members))
    }

    fn amend_nodes(&self, change: &SiteChange) -> Result<Vec<Amendment>, Refusal> {
        let names = hostlist::expand_set(&change.name)?;
        if names.is_empty() {
            return Err(Refusal::unknown_node(excerpt(&change.name)));
        }
        names.iter().try_for_each(|name| self.state.known_node(name).map(drop))?;
        let pairs = names.iter().flat_map(|name| change.settings.items.iter().map(move |setting| (name, setting)));
        let file = &self.state.file;
        pairs
            .map(|(name, Setting { key, value })| Amendment::new(file, SiteKind::Node, name.as_str(), key, value))
            .collect()
    }

    fn set_config(&mut self, config: Config) {
        let outdated = self.state.nodes().filter(|node| node.settings != config.settings_of(&node.name));
        for node in outdated.cloned().collect::<Vec<_>>() {
            let mut node = Node { settings: config.settings_of(&node.name), ..node };
            self.judge_hardware(&mut node);
            self.save_node(node);
        }
        if config.health.for_agents() != self.state.config.health.for_agents() {
            for node in self.state.clone().nodes() {
                self.direct(&node.name, Directive::Configure(config.health.for_agents().into()));
            }
        }
        let before = std::mem::replace(&mut self.state.config, Arc::new(config));
        if before.ssh_allow() != self.state.config.ssh_allow() {
            self.state.clone().nodes().for_each(|node| self.send_door_rules(&node.name));
        }
        if before.reliability.controllers != self.state.config.reliability.controllers {
            self.state.clone().nodes().for_each(|node| self.name_controllers(node));
        }
        self.panels.forget();
        self.judge_ports_anew(&before);
        self.state.note_new_rules();
    }

    pub(super) fn name_controllers(&mut self, node: &Node) {
        if node.protocol >= PROTOCOL_WITH_LEASES {
            let addresses = self.state.config.reliability.controllers.clone();
            self.direct(&node.name, Directive::Controllers(ControllerList { addresses }));
        }
    }

    pub(super) fn save_site(&mut self, site: Site) {
        if *self.state.site != site {
            self.note_past_reservations(&site);
            self.state.site = Arc::new(site);
            self.effects.changes.site = Some(self.state.site.clone());
            self.state.note_new_rules();
        }
    }
}
