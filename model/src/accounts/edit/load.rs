//! `sacctmgr load`. It adds and changes what the file has, and with `clean` deletes the rest.

use std::collections::BTreeMap;

use super::{Editor, MAX_DUMP, qos_named_by};
use crate::accounts::dump::Line;
use crate::accounts::words::{Entity, Key, Word, unknown_option};
use crate::accounts::{Accounts, AssociationKey, ROOT, values};
use crate::text::begins;
use crate::text::{counted, excerpt};
use crate::{Refusal, SpellingError, limits};

/// What is known while a file is read.
#[derive(Default)]
struct Reading {
    number: usize,
    parent: Option<String>,
    has_cluster: bool,
    has_qos: bool,
    /// Each user's words about accounts, which may come later in the file, with the line's number.
    postponed: Vec<(usize, String, Word)>,
    /// Each warning with the line that first earned it, and how many did.
    warnings: BTreeMap<String, (usize, usize)>,
}

impl Reading {
    fn warn(&mut self, warning: String) {
        self.warnings.entry(warning).or_insert((self.number, 0)).1 += 1;
    }

    fn words(&mut self, entity: Entity, line: &Line) -> Result<Vec<Word>, Refusal> {
        let mut words = Vec::new();
        for (key, value) in &line.settings {
            let word = Word::new(entity, key, value).ok_or_else(|| unknown_option(&format!("{key}={value}")))?;
            let (word, foreign) = word.without_foreign();
            foreign
                .iter()
                .for_each(|name| self.warn(format!("'{name}' is not implemented in Drover, and is left out")));
            words.extend(word);
        }
        Ok(words)
    }
}

fn at_line(number: usize) -> impl FnOnce(Refusal) -> Refusal {
    move |refusal| Refusal::invalid(format!("line {number}: {refusal}"))
}

impl Editor<'_> {
    pub(super) fn load(&mut self, text: &str, options: &[String]) -> Result<(), Refusal> {
        limits::check_size("file", text.len(), MAX_DUMP)?;
        let mut is_renamed = false;
        for option in options {
            match option.split_once('=').unwrap_or((option, "")) {
                (key, name) if begins(key, "cluster") && !begins(key, "clean") => {
                    self.check_cluster(name)?;
                    is_renamed = true;
                }
                (key, what) if begins(key, "clean") => self.clean(what)?,
                _ => return Err(unknown_option(option)),
            }
        }
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut lines: Vec<(usize, Line)> = Vec::new();
        for (text, number) in text.lines().zip(1..) {
            lines.extend(Line::read(text).map_err(Refusal::from).map_err(at_line(number))?.map(|line| (number, line)));
        }
        // A QOS may be named above its own line.
        let is_qos = |line: &Line| line.title.eq_ignore_ascii_case("qos");
        lines.sort_by_key(|(_, line)| !is_qos(line));
        let mut reading = Reading { has_qos: lines.iter().any(|(_, line)| is_qos(line)), ..Reading::default() };
        for (number, line) in &lines {
            reading.number = *number;
            self.load_line(line, is_renamed, &mut reading).map_err(at_line(*number))?;
        }
        if lines.is_empty() {
            return Err(Refusal::invalid("The file has no Cluster, QOS, Account or User line"));
        }
        for (number, user, word) in std::mem::take(&mut reading.postponed) {
            reading.number = number;
            self.load_accounts_of(&user, &word, &mut reading);
        }
        self.check_depth()?;
        self.sum_up(reading);
        Ok(())
    }

    fn clean(&mut self, what: &str) -> Result<(), Refusal> {
        let Accounts { qos, last_association_id, last_qos_id, .. } = self.accounts.clone();
        self.accounts = Accounts { qos, last_association_id, last_qos_id, ..Accounts::default() };
        for item in what.split(',').filter(|item| !item.is_empty()) {
            match Entity::named(item) {
                Some(Entity::Account | Entity::User) => {}
                Some(Entity::Qos) => self.accounts.qos = Accounts::default().qos,
                _ => return Err(SpellingError::new(item, "one of account, user and qos").into()),
            }
        }
        Ok(())
    }

    fn load_line(&mut self, line: &Line, is_renamed: bool, reading: &mut Reading) -> Result<(), Refusal> {
        let parent = reading.parent.clone().unwrap_or_else(|| ROOT.into());
        match line.title.to_lowercase().as_str() {
            "qos" => {
                let name = values::name("a QOS", &line.name.to_lowercase())?;
                self.open_qos(&name)?;
                reading.words(Entity::Qos, line)?.iter().try_for_each(|word| self.set_qos(&name, word))
            }
            "cluster" | "machine" if reading.has_cluster => Err(Refusal::invalid("A file can only hold one cluster")),
            "cluster" | "machine" => {
                reading.has_cluster = true;
                if !is_renamed && self.check_cluster(line.name).is_err() {
                    let (other, own) = (excerpt(line.name), &self.config.cluster);
                    reading.warn(format!("the file is that of cluster {other}, and this is {own}"));
                }
                let words = self.words_with_qos(Entity::Cluster, line, reading)?;
                words.iter().try_for_each(|word| self.set_association(&AssociationKey::of_account(ROOT), word))
            }
            "parent" => {
                line.settings.first().map_or(Ok(()), |(key, _)| Err(unknown_option(key)))?;
                reading.parent = Some(self.known_account("Parent account", line.name)?);
                Ok(())
            }
            "account" | "project" => {
                let name = values::name("an account", &line.name.to_lowercase())?;
                let mut words = self.words_with_qos(Entity::Account, line, reading)?;
                match self.accounts.accounts.contains_key(&name) {
                    true if name == ROOT => {
                        words.retain(|word| !matches!(word.key, Key::Description | Key::Organization))
                    }
                    true => self.move_account(&name, &parent)?,
                    false => self.open_account(&name, &parent)?,
                }
                words.iter().try_for_each(|word| self.set_account(&name, word))
            }
            "user" => self.load_user(&parent, line, reading),
            _ => Err(SpellingError::new(line.title, "one of the titles QOS, Cluster, Parent, Account and User").into()),
        }
    }

    /// Before Slurm 24.05 a dump names QOS and does not describe them.
    fn words_with_qos(&mut self, entity: Entity, line: &Line, reading: &mut Reading) -> Result<Vec<Word>, Refusal> {
        let words = reading.words(entity, line)?;
        for name in words.iter().flat_map(qos_named_by) {
            if !reading.has_qos && !self.accounts.qos.contains_key(&name) {
                self.open_qos(&values::name("a QOS", &name)?)?;
                reading
                    .warn(format!("the file does not describe the QOS {name}, so it has NO LIMITS until you set some"));
            }
        }
        Ok(words)
    }

    fn load_user(&mut self, account: &str, line: &Line, reading: &mut Reading) -> Result<(), Refusal> {
        let (name, words) = (values::name("a user", line.name)?, self.words_with_qos(Entity::User, line, reading)?);
        let partition = words.iter().rfind(|word| word.key == Key::Partition).filter(|word| !word.value.is_empty());
        let partition = partition.map(|word| values::name("a partition", &word.value)).transpose()?;
        let key = AssociationKey::of_user(account, &name, partition.as_deref());
        self.open_user(&key)?;
        for word in words {
            match word.key {
                Key::Partition => {}
                Key::DefaultAccount | Key::Coordinator => reading.postponed.push((reading.number, name.clone(), word)),
                Key::AdminLevel => self.set_user(&name, &word)?,
                _ => self.set_association(&key, &word)?,
            }
        }
        Ok(())
    }

    /// Slurm knows users across clusters, so their lines may name accounts that the file does not have.
    fn load_accounts_of(&mut self, user: &str, word: &Word, reading: &mut Reading) {
        for name in word.items().map(str::to_lowercase) {
            let shown = excerpt(&name);
            if word.key == Key::DefaultAccount {
                if self.set_user(user, &Word { value: name, ..word.clone() }).is_err() {
                    reading.warn(format!("{user} is not in the account {shown}, so it is not their default"));
                }
            } else if let Some(account) = self.accounts.accounts.get_mut(&name) {
                account.coordinators.insert(user.into());
            } else {
                reading.warn(format!("there is no account {shown} for {user} to coordinate"));
            }
        }
    }

    fn sum_up(&mut self, reading: Reading) {
        let mut warnings = Vec::from_iter(reading.warnings);
        warnings.sort_by_key(|(_, (line, _))| *line);
        let placed = warnings.into_iter().map(|(warning, (line, count))| match count {
            1 => format!("line {line}: {warning}"),
            _ => format!("line {line} and {}: {warning}", counted(count as u64 - 1, "other")),
        });
        let all: Vec<String> = placed.chain(self.stranded_defaults()).collect();
        self.report.warnings.extend(all);

        let (before, after) = (self.before, self.accounts.clone());
        for (things, [added, changed, gone]) in [
            ("QOS", differences(&before.qos, &after.qos)),
            ("accounts", differences(&before.accounts, &after.accounts)),
            ("users", differences(&before.users, &after.users)),
        ] {
            self.list(&format!("Adding {things}..."), added);
            self.list(&format!("Modifying {things}..."), changed);
            self.list(&format!("Deleting {things}..."), gone);
        }
        let [added, changed, gone] = differences(&before.associations, &after.associations);
        self.list_associations("Adding associations...", added);
        self.list_associations("Modifying associations...", changed);
        self.list_associations("Deleting associations...", gone);
        if self.report.summary.is_empty() {
            // Unlike the other commands, it has then done what it was asked to.
            self.report.summary = " Nothing new added.\n".into();
        }
    }
}

/// The keys of what was added, changed and deleted.
fn differences<'a, K: Ord, V: PartialEq>(before: &'a BTreeMap<K, V>, after: &'a BTreeMap<K, V>) -> [Vec<&'a K>; 3] {
    let mut lists = [Vec::new(), Vec::new(), Vec::new()];
    for (key, old, new) in crate::accounts::changed(before, after) {
        lists[usize::from(old.is_some()) + usize::from(new.is_none())].push(key);
    }
    lists
}
