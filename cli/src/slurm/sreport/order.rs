//! Which report is wanted, for what period, and about whom.

use drover_model::api::JobFilter;
use drover_model::report::{JobGroup, UsageQuery};
use drover_model::text::{excerpt, joined, whole_number};
use drover_model::{SpellingError, Timestamp};
use jiff::tz::TimeZone;

use crate::failure::Failure;
use crate::options::values::{count, some_nodes, some_words};
use crate::slurm::keywords::{Keyword, abbreviates, among, meaning};
use crate::slurm::people::gid_of;
use crate::slurm::selector::Selector;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Utilization,
    AccountsByUser,
    AccountsByQos,
    UsersByAccount,
    UsersByWckey,
    WckeysByUser,
    TopUsers,
    SizesByAccount,
    SizesByWckey,
    SizesByBoth,
    Reservations,
}

impl Kind {
    fn of(subject: &str) -> &'static [Keyword<Kind>] {
        match subject {
            "cluster" => &[
                ("Accountutilizationbyuser", Kind::AccountsByUser),
                ("ACCOUNTUTILIZATIONBYQos", Kind::AccountsByQos),
                ("USERUTILIZATIONBYAccount", Kind::UsersByAccount),
                ("UA", Kind::UsersByAccount),
                ("USERUTILIZATIONBYWckey", Kind::UsersByWckey),
                ("UW", Kind::UsersByWckey),
                ("UTilization", Kind::Utilization),
                ("Wckeyutilizationbyuser", Kind::WckeysByUser),
            ],
            "job" => &[
                ("Sizesbyaccount", Kind::SizesByAccount),
                ("SIZESBYWckey", Kind::SizesByWckey),
                ("SIZESBYACCOUNTAndwckey", Kind::SizesByBoth),
            ],
            "user" => &[("Topusage", Kind::TopUsers), ("TOPUSERs", Kind::TopUsers)],
            _ => &[("Utilization", Kind::Reservations)],
        }
    }

    /// The keys that it takes beside the common ones, and the words that stand alone.
    fn conditions(self) -> (&'static str, &'static str) {
        match self {
            Kind::Utilization => ("", ""),
            Kind::AccountsByUser | Kind::AccountsByQos => ("Users ACcounts ACCT Qoslevel", "TREE"),
            Kind::UsersByAccount => ("Users ACcounts ACCT Qoslevel", ""),
            Kind::UsersByWckey | Kind::WckeysByUser => ("Wckeys Users", ""),
            Kind::TopUsers => ("Users ACcounts ACCT Topcount", "Group"),
            Kind::Reservations => ("Names NOdes", ""),
            Kind::SizesByAccount | Kind::SizesByWckey | Kind::SizesByBoth => {
                ("Users ACcounts ACCT GId GRouping Jobs Nodes PArtitions Wckeys", "ACCTAsparent FLatview PRintjobcount")
            }
        }
    }
}

#[derive(Debug, Default)]
pub struct Order {
    pub kind: Kind,
    pub start: Timestamp,
    pub end: Timestamp,
    pub clusters: Option<String>,
    pub format: Vec<String>,
    pub accounts: Vec<String>,
    pub reservations: Vec<String>,
    /// Jobs, nodes and partitions, which the controller selects by.
    pub jobs: JobFilter,
    pub top_count: Option<u32>,
    pub grouping: Grouping,
    users: Vec<String>,
    groups: Vec<u32>,
    qos: Vec<String>,
    wckeys: Vec<String>,
    switches: Vec<String>,
}

/// The sizes at which a new column begins.
#[derive(Debug, Default)]
pub enum Grouping {
    #[default]
    Usual,
    Individual,
    At(Vec<u64>),
}

impl Order {
    pub fn read(subject: &str, words: &[String], now: Timestamp) -> Result<Order, Failure> {
        let (zone, typed) = (TimeZone::system(), words.first().map_or("", String::as_str));
        let kind = meaning(typed, Kind::of(subject)).ok_or_else(|| {
            Failure::new(format!("'{}' is not a {subject} report; 'sreport help' lists them", excerpt(typed)))
        })?;
        let end = Timestamp::parse("today", now, &zone)?;
        // A day is not always 24 hours long.
        let start = Timestamp::parse("today", Timestamp(end.0 - 1), &zone)?;
        let mut order = Order { kind, start, end, ..Order::default() };
        for word in &words[1..] {
            order.take(word, now, &zone).map_err(|failure| failure.within(excerpt(word)))?;
        }
        // Slurm would swap the two, and report on a period that nobody asked for.
        let has_end = words[1..].iter().filter_map(|word| word.split_once('=')).any(|(key, _)| abbreviates(key, "End"));
        if !has_end && order.start >= order.end {
            order.end = now;
        }
        (order.start, order.end) = (whole_second(order.start), whole_second(order.end.min(now)));
        match order.start <= order.end {
            true => Ok(order),
            false => Err(Failure::new(format!(
                "the start ({}) is after the end ({})",
                order.start.format(&zone),
                order.end.format(&zone)
            ))),
        }
    }

    fn take(&mut self, word: &str, now: Timestamp, zone: &TimeZone) -> Result<(), Failure> {
        let (keys, switches) = self.kind.conditions();
        let (key, value) = match word.split_once('=') {
            Some(pair) => pair,
            None => match among(word, &format!("{switches} ALL_clusters")) {
                Some(switch) => {
                    self.switches.push(switch);
                    return Ok(());
                }
                None => (keys.split(' ').next().filter(|key| !key.is_empty()).unwrap_or("Clusters"), word),
            },
        };
        let keys = format!("Start End Format Clusters {keys}");
        match among(key, &keys).as_deref() {
            Some("start") => self.start = Timestamp::parse(value, now, zone)?,
            Some("end") => self.end = Timestamp::parse(value, now, zone)?,
            Some("format") => self.format.extend(some_words(value)?),
            Some("clusters") => self.clusters = Some(value.into()),
            Some("users") => self.users.extend(some_words(value)?),
            Some("accounts" | "acct") => self.accounts.extend(some_words(&value.to_lowercase())?),
            Some("qoslevel") => self.qos.extend(some_words(value)?),
            Some("wckeys") => self.wckeys.extend(some_words(value)?),
            Some("names") => self.reservations.extend(some_words(value)?),
            Some("topcount") => self.top_count = Some(count(value)?),
            Some("grouping") => self.grouping = Grouping::read(value)?,
            Some("jobs") => self.jobs.jobs.extend(Selector::jobs(&Selector::list(value)?)),
            Some("nodes") => self.jobs.nodes.extend(some_nodes(value)?),
            Some("partitions") => self.jobs.partitions.extend(some_words(value)?),
            Some("gid") => {
                for name in some_words(value)? {
                    self.groups.push(gid_of(&name).ok_or_else(|| SpellingError::new(&name, "a group"))?);
                }
            }
            _ => {
                let known = joined(keys.to_lowercase().split_whitespace().filter(|key| *key != "acct"), ", ");
                return Err(Failure::new(format!("Unknown condition; this report takes {known}")));
            }
        }
        Ok(())
    }

    /// `switch` is in lower case.
    pub fn has(&self, switch: &str) -> bool {
        self.switches.iter().any(|given| given == switch)
    }

    pub fn query(&self) -> UsageQuery {
        let jobs = if self.kind == Kind::Reservations { JobFilter::default() } else { self.jobs.clone() };
        UsageQuery { start: self.start, end: self.end, jobs, parts: 0 }
    }

    pub fn names_users(&self) -> bool {
        !self.users.is_empty()
    }

    /// An account stands for those beneath it too.
    pub fn admits(&self, it: &JobGroup) -> bool {
        let allows =
            |list: &[String], name: &str| list.is_empty() || list.iter().any(|it| it.eq_ignore_ascii_case(name));
        (self.users.is_empty()
            || self.users.iter().any(|user| *user == it.user.name || user.parse() == Ok(it.user.uid)))
            && (self.groups.is_empty() || self.groups.contains(&it.user.gid))
            && it.lineage.iter().any(|account| allows(&self.accounts, account))
            && allows(&self.qos, &it.qos)
            && allows(&self.wckeys, &it.wckey)
    }
}

fn whole_second(instant: Timestamp) -> Timestamp {
    Timestamp(instant.0 - instant.0.rem_euclid(1000))
}

impl Grouping {
    fn read(text: &str) -> Result<Grouping, SpellingError> {
        if abbreviates(text, "Individual") {
            return Ok(Grouping::Individual);
        }
        let sizes: Option<Vec<u64>> = some_words(text)?.iter().map(|word| whole_number(word)).collect();
        let sizes = sizes.filter(|sizes| sizes[0] > 0 && sizes.is_sorted_by(|a, b| a < b));
        sizes.map(Grouping::At).ok_or_else(|| SpellingError::new(text, "'individual', or rising sizes such as 8,64"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const NOW: Timestamp = Timestamp(1_772_600_767_500);

    fn read(line: &str) -> Result<Order, Failure> {
        let words: Vec<String> = line.split(' ').map(String::from).collect();
        Order::read(&words[0], &words[1..], NOW)
    }

    #[test]
    fn reports_may_be_cut_short() {
        let kinds = ["cluster util", "cluster acc", "cluster UserUtilizationByA", "user top", "job sizes"];
        let expected =
            [Kind::Utilization, Kind::AccountsByUser, Kind::UsersByAccount, Kind::TopUsers, Kind::SizesByAccount];
        assert_eq!(kinds.map(|line| read(line).unwrap().kind), expected);
    }

    #[test]
    fn a_period_is_yesterday_unless_it_is_given_and_never_reaches_into_the_future() {
        let (usual, now) = (read("user top").unwrap(), whole_second(NOW));
        assert!(usual.end <= now && (23..=25).contains(&(usual.end.since(usual.start).as_secs() / 3600)));
        assert_eq!(read("user top start=2020-01-01").unwrap().end, usual.end);
        assert_eq!(read("user top start=today").unwrap().end, now);
        assert_eq!(read("user top end=now+3days").unwrap().end, now);
        assert!(read("user top start=today end=2020-01-01").is_err());
    }

    #[test]
    fn a_condition_that_the_report_would_ignore_is_refused() {
        for line in ["cluster util users=ada", "user top grouping=4", "job sizes grouping=8,4", "user top users="] {
            assert!(read(line).is_err(), "{line}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_period_that_is_taken_runs_forward(words in "( (s|e|gr|é|t|)=?(now[+-]?[0-9]{0,20}|[0-9,/]{0,9}|é)){0,3}") {
            if let Ok(order) = read(&format!("job sizes{words}")) {
                prop_assert!(order.start <= order.end && order.end <= NOW);
            }
        }
    }
}
