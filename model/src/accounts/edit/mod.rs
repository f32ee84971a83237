//! The commands of `sacctmgr` that change something. Each works on a copy, so it is carried out whole or not at all.

mod add;
mod delete;
mod load;
mod modify;

use super::words::{Entity, Key, Word, unknown_option};
use super::{Accounts, Association, AssociationKey, Qos};
use crate::config::Config;
use crate::text::begins;
use crate::text::excerpt;
use crate::{Refusal, limits};

pub const MAX_ASSOCIATIONS: usize = 100_000;
pub const MAX_QOS: usize = 10_000;
/// Accounts from the root to the lowest.
pub const MAX_DEPTH: usize = 64;
/// Bytes in a file for `load`.
pub const MAX_DUMP: usize = 12 << 20;
const MAX_WORDS: usize = 1000;
const MAX_COMMAND: usize = 256 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AccountChange {
    /// As after `sacctmgr`, but for `load` without the file's name.
    pub words: Vec<String>,
    /// The file for `load`.
    pub dump: Option<String>,
    /// Only say what would be done.
    pub is_trial: bool,
    /// The summary to which the caller has agreed. If the change would do anything else by now, it is refused.
    pub agreed: Option<String>,
}

impl AccountChange {
    /// Of words that blanks divide.
    pub fn of(line: &str) -> AccountChange {
        AccountChange { words: line.split_whitespace().map(String::from).collect(), ..AccountChange::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AccountReport {
    /// Whole lines.
    pub summary: String,
    pub warnings: Vec<String>,
    /// There was nothing to add, change or delete.
    pub is_void: bool,
}

/// What `RawUsage=0` was about.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UsageReset {
    pub associations: Vec<AssociationKey>,
    pub qos: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Edited {
    pub accounts: Accounts,
    pub reset: UsageReset,
    pub report: AccountReport,
    /// A verb and a noun, such as `add user`.
    pub action: String,
}

struct Editor<'a> {
    before: &'a Accounts,
    config: &'a Config,
    accounts: Accounts,
    reset: UsageReset,
    report: AccountReport,
}

impl Accounts {
    /// It knows nothing of who asks, nor of jobs.
    pub fn apply(&self, change: &AccountChange, config: &Config) -> Result<Edited, Refusal> {
        limits::check_size("command", change.words.iter().map(String::len).sum(), MAX_COMMAND)?;
        if change.words.len() > MAX_WORDS {
            return Err(Refusal::invalid(format!("The command has more than the limit of {MAX_WORDS} words")));
        }
        let (reset, report) = Default::default();
        let mut editor = Editor { before: self, config, accounts: self.clone(), reset, report };
        let action = match (&change.dump, &change.words[..]) {
            (Some(dump), words) => {
                editor.load(dump, words.get(1..).unwrap_or_default()).map(|()| "load accounts".into())?
            }
            (None, [verb, entity, words @ ..]) => editor.obey(verb, entity, words)?,
            (None, _) => return Err(Refusal::invalid("Too few arguments: name an entity, such as account or user")),
        };
        editor.check_preemption()?;
        let Editor { accounts, reset, report, .. } = editor;
        match change.agreed.as_ref().is_some_and(|agreed| *agreed != report.summary) {
            true => Err(Refusal::invalid("Somebody has changed the accounts meanwhile, so nothing was done")),
            false => Ok(Edited { accounts, reset, report, action }),
        }
    }
}

pub(super) fn not_implemented(what: &str) -> Refusal {
    Refusal::invalid(format!("'{what}' is not implemented in Drover"))
}

/// `None` for a word that asks for what is so anyway.
fn setting(entity: Entity, text: &str) -> Result<Option<Word>, Refusal> {
    let (word, foreign) = Word::read(entity, text).ok_or_else(|| unknown_option(text))?.without_foreign();
    foreign.first().map_or(Ok(word), |name| Err(not_implemented(name)))
}

impl Editor<'_> {
    fn obey(&mut self, verb: &str, entity: &str, words: &[String]) -> Result<String, Refusal> {
        let mut others = "events federations instances jobs reservations resources wckeys".split(' ');
        let entity = match (Entity::named(entity), others.find(|other| begins(entity, other))) {
            (Some(Entity::Association), _) => {
                return Err(Refusal::invalid("An association is changed through its user, its account or the cluster"));
            }
            (Some(entity), _) => entity,
            (None, Some(other)) => return Err(not_implemented(&format!("{} {other}", excerpt(verb)))),
            (None, None) => {
                let known = "name account, cluster, coordinator, qos or user";
                return Err(Refusal::invalid(format!("No valid entity in {} command: {known}", excerpt(verb))));
            }
        };
        let is = |names: [&str; 2]| names.iter().any(|name| begins(verb, name));
        let done = match () {
            () if is(["add", "create"]) => self.add(entity, words).map(|()| "add"),
            () if is(["modify", "update"]) => self.modify(entity, words).map(|()| "modify"),
            () if is(["delete", "remove"]) => self.delete(entity, words).map(|()| "remove"),
            () => Err(Refusal::invalid(format!("invalid keyword: {}", excerpt(verb)))),
        }?;
        if let Some(problem) = self.stranded_defaults().next() {
            return Err(Refusal::invalid(format!(
                "These associations don't have access to their default qos: {problem}"
            )));
        }
        Ok(format!("{done} {entity:?}").to_lowercase())
    }

    /// It comes last, since a dump may name a QOS above its own line.
    fn check_preemption(&self) -> Result<(), Refusal> {
        let all = &self.accounts.qos;
        for qos in all.values().filter(|qos| !qos.preemption.victims.is_empty()) {
            if let Some(bad) = qos.preemption.victims.iter().find(|name| !all.contains_key(*name)) {
                return Err(Refusal::invalid(format!("{} cannot preempt '{}': it is no QOS", qos.name, excerpt(bad))));
            }
            if self.before.qos.get(&qos.name) != Some(qos) && self.accounts.preempts_itself(&qos.name) {
                return Err(Refusal::invalid(format!(
                    "QOS Preemption loop detected: {} would preempt itself",
                    qos.name
                )));
            }
        }
        Ok(())
    }

    /// A sentence for each association that this change leaves without access to its own default QOS.
    fn stranded_defaults(&self) -> impl Iterator<Item = String> {
        fn stranded<'a>(accounts: &'a Accounts, key: &AssociationKey) -> Option<&'a str> {
            let association = accounts.associations.get(key)?;
            let usual = association.default_qos.as_deref()?;
            (!accounts.chain_from(association).allowed_qos().contains(usual)).then_some(usual)
        }
        self.accounts.associations.keys().filter_map(move |key| {
            let usual = stranded(&self.accounts, key).filter(|usual| stranded(self.before, key) != Some(*usual))?;
            Some(format!("{key} may not use its default QOS {usual}"))
        })
    }

    /// A heading and its items, unless there are none.
    fn list(&mut self, heading: &str, items: impl IntoIterator<Item = impl ToString>) {
        let lines: String = items.into_iter().map(|item| format!("  {}\n", item.to_string())).collect();
        if !lines.is_empty() {
            self.report.summary += &format!(" {heading}\n{lines}");
        }
    }

    fn list_associations<'k>(&mut self, heading: &str, keys: impl IntoIterator<Item = &'k AssociationKey>) {
        let cluster = &self.config.cluster;
        let line = |AssociationKey { account, user, partition }: &AssociationKey| {
            let mut line = format!("C = {cluster:10} A = {account:10}");
            line.extend(user.iter().map(|user| format!(" U = {user:9}")));
            line.extend(partition.iter().map(|partition| format!(" P = {partition}")));
            line.trim_end().to_owned()
        };
        self.list(heading, keys.into_iter().map(line));
    }

    fn list_settings(&mut self, words: &[Word]) {
        let line = |word: &Word| format!("{:13} {}= {}", word.typed, String::from_iter(word.sign), word.value);
        self.list("Settings", words.iter().map(line));
    }

    fn give_up(&mut self, line: &str) {
        (self.report.summary, self.report.is_void) = (format!(" {line}\n"), true);
    }

    fn check_cluster(&self, name: &str) -> Result<(), Refusal> {
        match &self.config.cluster {
            own if own.eq_ignore_ascii_case(name) => Ok(()),
            own => {
                Err(Refusal::invalid(format!("This cluster '{}' doesn't exist: the only one is {own}", excerpt(name))))
            }
        }
    }

    fn known_account(&self, what: &str, name: &str) -> Result<String, Refusal> {
        let (name, known) = (name.to_lowercase(), &self.accounts.accounts);
        if known.contains_key(&name) {
            return Ok(name);
        }
        let unknown = Refusal::invalid(format!("{what} '{}' doesn't exist", excerpt(&name)));
        Err(unknown.suggesting(&name, known.keys().map(String::as_str)))
    }

    /// One that was there before the change keeps its id.
    fn open_association(&mut self, key: &AssociationKey) -> Result<(), Refusal> {
        if self.accounts.associations.contains_key(key) {
            return Ok(());
        }
        if self.accounts.associations.len() >= MAX_ASSOCIATIONS {
            return Err(Refusal::invalid(format!(
                "There would be more than the limit of {MAX_ASSOCIATIONS} associations"
            )));
        }
        let id = match self.before.associations.get(key) {
            Some(earlier) => earlier.id,
            None => next(&mut self.accounts.last_association_id)?,
        };
        self.accounts.associations.insert(key.clone(), Association { id, key: key.clone(), ..Association::default() });
        Ok(())
    }

    fn open_qos(&mut self, name: &str) -> Result<(), Refusal> {
        if self.accounts.qos.contains_key(name) {
            return Ok(());
        }
        if self.accounts.qos.len() >= MAX_QOS {
            return Err(Refusal::invalid(format!("There would be more than the limit of {MAX_QOS} QOS")));
        }
        let id = match self.before.qos.get(name) {
            Some(earlier) => earlier.id,
            None => next(&mut self.accounts.last_qos_id)?,
        };
        self.accounts
            .qos
            .insert(name.into(), Qos { id, name: name.into(), description: name.into(), ..Qos::default() });
        Ok(())
    }

    fn set_association(&mut self, key: &AssociationKey, word: &Word) -> Result<(), Refusal> {
        let Accounts { associations, qos, .. } = &mut self.accounts;
        let Some(association) = associations.get_mut(key) else { return Ok(()) };
        if let Some(bad) = qos_named_by(word).find(|name| !qos.contains_key(name)) {
            let valid = excerpt(&crate::text::joined(qos.keys(), ","));
            return Err(Refusal::invalid(format!("You gave a bad qos '{}'. Valid QOS's are {valid}", excerpt(&bad))));
        }
        if association.take(word)? { Ok(()) } else { Err(word.unknown()) }
    }

    fn set_qos(&mut self, name: &str, word: &Word) -> Result<(), Refusal> {
        let Some(qos) = self.accounts.qos.get_mut(name) else { return Ok(()) };
        if qos.take(word)? { Ok(()) } else { Err(word.unknown()) }
    }
}

fn qos_named_by(word: &Word) -> impl Iterator<Item = String> {
    let names_some = matches!(word.key, Key::Qos | Key::DefaultQos) && !word.clears();
    word.items().take_while(move |_| names_some).map(|item| item.trim_start_matches(['+', '-']).to_lowercase())
}

fn next(last_id: &mut u32) -> Result<u32, Refusal> {
    *last_id = last_id.checked_add(1).ok_or_else(|| Refusal::invalid("All ids have been given out"))?;
    Ok(*last_id)
}
