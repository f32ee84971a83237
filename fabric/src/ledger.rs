//! Books what a node's ports carry to the attempts and steps that run there. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::link::Progress;
use drover_model::{AttemptId, Metered, PortId, StepId, Traffic};
use serde::{Deserialize, Serialize};

use crate::Reading;

/// Each way. A light probe has 16 KiB of data at most; the rest is for headers, retries and its timing of round trips.
const LIGHT_PROBE_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    /// The latest counts of each port, also of one that has since vanished.
    last: Vec<Reading>,
    /// `last` is from before an account was opened, so what has come since is not all that account's.
    is_stale: bool,
    /// The last readings may have missed bytes.
    #[serde(skip)]
    has_missed: bool,
    accounts: Vec<Account>,
    /// An srun that comes back for its last output must not open these again.
    #[serde(skip)]
    finished: BTreeSet<(AttemptId, StepId)>,
    /// By probe.
    #[serde(skip)]
    allowances: BTreeMap<u64, Allowance>,
    /// What each port's interface had carried at the last readings beyond its packets.
    #[serde(skip)]
    surpluses: BTreeMap<PortId, [u64; 2]>,
}

/// What a probe may yet move on its port without any job being booked for it.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Allowance {
    port: PortId,
    sent_and_received: [u64; 2],
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Account {
    attempt: AttemptId,
    /// `None` for the whole attempt.
    step: Option<StepId>,
    traffic: Traffic,
    is_open: bool,
}

impl Ledger {
    /// Books what has moved since the last readings. `None` says that the ports could not be read.
    pub fn take(&mut self, readings: Option<Vec<Reading>>) {
        let Some(readings) = readings else { return self.is_stale = true };
        let is_lost = |last: &Reading| !readings.iter().any(|now| now.port == last.port);
        let mut moved = Traffic { is_incomplete: self.last.iter().any(is_lost), ..Traffic::default() };
        for now in &readings {
            let then = self.last.iter().find(|last| last.port == now.port).and_then(|last| last.counts);
            let surplus = self.surpluses.entry(now.port.clone()).or_default();
            let rise = now.counts.zip(then).map_or_else(Traffic::unknown, |(now, then)| now.since_with(then, surplus));
            moved = moved.with(self.less_probes(&now.port, rise));
        }
        let mut is_watched = false;
        for account in self.accounts.iter_mut().filter(|account| account.is_open) {
            (account.traffic, is_watched) = (account.traffic.with(moved), true);
        }
        if !is_watched {
            self.surpluses.clear();
        }
        // A file that cannot be read once must not cost the bytes around that moment.
        let is_kept = |last: &Reading| !readings.iter().any(|now| now.port == last.port && now.counts.is_some());
        self.last.retain(|last| is_watched && last.counts.is_some() && is_kept(last));
        let news: Vec<_> = readings.into_iter().filter(|now| self.last.iter().all(|it| it.port != now.port)).collect();
        self.last.extend(news);
        (self.is_stale, self.has_missed) = (false, moved.is_incomplete);
    }

    fn less_probes(&mut self, port: &PortId, mut rise: Traffic) -> Traffic {
        for allowance in self.allowances.values_mut().filter(|allowance| allowance.port == *port) {
            let ways = [&mut rise.sent_bytes, &mut rise.received_bytes];
            for (bytes, left) in ways.into_iter().zip(&mut allowance.sent_and_received) {
                (*bytes, *left) = (bytes.saturating_sub(*left), left.saturating_sub(*bytes));
            }
        }
        rise
    }

    pub fn begin_light_probe(&mut self, probe: u64, port: PortId) {
        self.allowances.insert(probe, Allowance { port, sent_and_received: [LIGHT_PROBE_BYTES; 2] });
    }

    /// What it has not used lapses, or it would add up and hide the jobs' own traffic.
    pub fn end_light_probe(&mut self, probe: u64) {
        self.allowances.remove(&probe);
    }

    /// An attempt on a node without RDMA gets no account, and a step gets one only if its attempt has.
    pub fn open(&mut self, attempt: AttemptId, step: Option<StepId>) {
        let is_due = match step {
            None => !self.last.is_empty(),
            Some(step) => self.is_open(attempt, None) && !self.finished.contains(&(attempt, step)),
        };
        if !is_due || self.account(attempt, step).is_some() {
            return;
        }
        let mut traffic = Traffic { is_incomplete: self.is_stale, ..Traffic::default() };
        if self.is_stale {
            self.last.iter_mut().for_each(|last| last.counts = None);
        }
        let is_srun = |step| matches!(step, Some(StepId::Number(_)));
        for other in self.accounts.iter_mut().filter(|other| other.is_open) {
            if other.attempt != attempt || (is_srun(step) && is_srun(other.step)) {
                (traffic.is_shared, other.traffic.is_shared) = (true, true);
            }
        }
        self.accounts.push(Account { attempt, step, traffic, is_open: true });
    }

    pub fn is_blind(&self) -> bool {
        self.is_stale || self.has_missed
    }

    pub fn is_idle(&self) -> bool {
        !self.accounts.iter().any(|account| account.is_open)
    }

    pub fn is_open(&self, attempt: AttemptId, step: Option<StepId>) -> bool {
        self.account(attempt, step).is_some_and(|account| account.is_open)
    }

    /// Whether `settle` would close an account, and so needs fresh readings.
    pub fn ends_any(&self, attempt: AttemptId, progress: &Progress) -> bool {
        self.accounts.iter().any(|it| it.attempt == attempt && it.is_open && has_ended(it.step, progress))
    }

    /// Closes the accounts of what has ended, and gives them for as long as `progress` has them unacknowledged.
    pub fn settle(&mut self, attempt: AttemptId, progress: &Progress) -> Vec<Metered> {
        if self.account(attempt, None).is_some() {
            self.finished.extend(progress.steps.iter().map(|result| (attempt, result.step)));
        }
        self.accounts.retain(|it| it.attempt != attempt || it.is_open || has_ended(it.step, progress));
        let is_stale = self.is_stale;
        let ended = self.accounts.iter_mut().filter(|it| it.attempt == attempt && has_ended(it.step, progress));
        let close = |account: &mut Account| {
            account.traffic.is_incomplete |= std::mem::take(&mut account.is_open) && is_stale;
            Metered { step: account.step, traffic: account.traffic }
        };
        ended.map(close).collect()
    }

    pub fn so_far(&self, attempt: AttemptId, step: Option<StepId>) -> Option<Traffic> {
        let Account { traffic, is_open, .. } = *self.account(attempt, step)?;
        Some(Traffic { is_incomplete: traffic.is_incomplete || (is_open && self.is_stale), ..traffic })
    }

    /// Forgets the other attempts.
    pub fn keep(&mut self, is_kept: impl Fn(AttemptId) -> bool) {
        self.accounts.retain(|account| is_kept(account.attempt));
        self.finished.retain(|(attempt, _)| is_kept(*attempt));
    }

    fn account(&self, attempt: AttemptId, step: Option<StepId>) -> Option<&Account> {
        self.accounts.iter().find(|account| account.attempt == attempt && account.step == step)
    }
}

fn has_ended(step: Option<StepId>, progress: &Progress) -> bool {
    progress.stopped || progress.steps.iter().any(|result| Some(result.step) == step)
}

#[cfg(test)]
mod tests {
    use drover_model::link::StepResult;
    use drover_model::{Exit, JobId, Timestamp};

    use super::*;
    use crate::Counts;

    const FIRST: AttemptId = AttemptId { job: JobId(1), number: 0 };
    const SECOND: AttemptId = AttemptId { job: JobId(2), number: 0 };

    fn port(counts: Option<Counts>) -> Option<Vec<Reading>> {
        Some(vec![Reading { port: PortId { device: "mlx5_0".into(), number: 1 }, counts }])
    }

    fn words(sent: u64) -> Option<Vec<Reading>> {
        port(Some(Counts::Data { units: [sent, 0], unit: 4 }))
    }

    fn soft(packets: u64, bytes: u64) -> Option<Vec<Reading>> {
        port(Some(Counts::Packets { packets: [packets, 0], bytes: [bytes, 0], largest: 100 }))
    }

    /// Of an attempt that starts after the first two looks.
    fn booked(looks: impl IntoIterator<Item = Option<Vec<Reading>>>) -> String {
        let (mut ledger, mut looks) = (Ledger::default(), looks.into_iter());
        looks.by_ref().take(2).for_each(|look| ledger.take(look));
        ledger.open(FIRST, None);
        looks.for_each(|look| ledger.take(look));
        shown(ledger.settle(FIRST, &Progress { stopped: true, ..Progress::default() })[0].traffic)
    }

    fn shown(traffic: Traffic) -> String {
        traffic.flags().fold(traffic.sent_bytes.to_string(), |text, flag| format!("{text} {flag}"))
    }

    #[test]
    fn what_cannot_be_counted_is_flagged_and_never_made_up() {
        let full = u32::MAX.into();
        assert_eq!(booked([words(0), words(10), None, words(15)]), "20");
        assert_eq!(booked([words(0), words(10), words(15), words(2)]), "28 incomplete");
        assert_eq!(booked([words(0), words(full - 1), words(full), words(full)]), "4 incomplete");
        assert_eq!(booked([words(0), words(10), words(11), None]), "4 incomplete");
        assert_eq!(booked([words(0), None, words(500), words(501)]), "4 incomplete");
        assert_eq!(booked([words(0), words(10), port(None), Some(Vec::new()), words(12)]), "8 incomplete");
        assert_eq!(booked([port(None), port(None), port(None)]), "0 incomplete");
    }

    #[test]
    fn an_interfaces_bytes_count_only_as_far_as_rdma_packets_could_hold_them() {
        assert_eq!(booked([soft(0, 0), soft(1, 50), soft(1, 9000)]), "0");
        assert_eq!(booked([soft(0, 0), soft(0, 0), soft(2, 150), soft(3, 9000)]), "250 estimated");
    }

    #[test]
    fn bytes_that_are_read_ahead_of_their_packets_wait_for_the_next_reading_only() {
        let after_a_start =
            |looks: &[(u64, u64)]| booked([(0, 0), (0, 0)].iter().chain(looks).map(|it| soft(it.0, it.1)));
        assert_eq!(after_a_start(&[(2, 600), (7, 900), (10, 1000)]), "1000 estimated");
        assert_eq!(after_a_start(&[(0, 9000), (0, 9000), (1, 9050)]), "50 estimated");
        assert_eq!(booked([soft(0, 0), soft(0, 9000), soft(1, 9050)]), "50 estimated");
    }

    #[test]
    fn a_probe_is_allowed_for_once_on_its_own_port_and_only_while_it_runs() {
        let mut ledger = Ledger::default();
        ledger.take(words(0));
        ledger.open(FIRST, None);
        let mut sent_during = |device: &str, looks: &[u64]| {
            ledger.begin_light_probe(1, PortId { device: device.into(), number: 1 });
            looks.iter().for_each(|kib| ledger.take(words(kib * 256)));
            ledger.end_light_probe(1);
            ledger.so_far(FIRST, None).unwrap().sent_bytes >> 10
        };
        assert_eq!(sent_during("mlx5_0", &[10, 30]), 0);
        assert_eq!(sent_during("mlx5_0", &[70, 100]), 6);
        assert_eq!(sent_during("mlx5_1", &[101]), 7);
        assert_eq!(sent_during("mlx5_0", &[102]), 7);
        ledger.take(words(103 * 256));
        assert_eq!(ledger.so_far(FIRST, None).unwrap().sent_bytes, 8 << 10);
    }

    #[test]
    fn only_work_that_overlaps_is_shared_and_a_closed_account_stands() {
        let mut ledger = Ledger::default();
        let [early, late] = [0, 1].map(StepId::Number);
        ledger.take(words(0));
        [None, Some(StepId::Batch), Some(early)].into_iter().for_each(|step| ledger.open(FIRST, step));
        ledger.take(words(1));
        let steps = vec![StepResult::cut_short(early, Exit::SUCCESS, Timestamp(0))];
        let progress = Progress { steps, ..Progress::default() };
        let closed = ledger.settle(FIRST, &progress);
        ledger.open(SECOND, None);
        ledger.open(FIRST, Some(late));
        ledger.take(words(3));
        assert_eq!((shown(closed[0].traffic).as_str(), &closed), ("4", &ledger.settle(FIRST, &progress)));
        assert_eq!(ledger.settle(FIRST, &Progress::default()), []);
        ledger.open(FIRST, Some(early));
        let seen = [(FIRST, None), (FIRST, Some(late)), (SECOND, None), (FIRST, Some(early))];
        let seen = seen.map(|(attempt, step)| ledger.so_far(attempt, step).map_or("none".into(), shown));
        assert_eq!(seen, ["12 shared", "8 shared", "8 shared", "none"]);
    }
}
