//! Sums up a period for `sreport`, one attempt after another, without I/O.

mod hours;
mod supply;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;

use drover_model::accounts::{Accounts, ROOT, Resource, Tres};
use drover_model::report::{Availability, JobGroup, ReservationUse, UsageReport};
use drover_model::{Job, Reservation, ReservationFlag, Resources, Timestamp};
use hours::Hours;
use supply::Supply;

/// In seconds since the epoch.
type Span = Range<i64>;

fn second(instant: Timestamp) -> i64 {
    instant.0.div_euclid(1000)
}

fn span_of(reservation: &Reservation) -> Span {
    second(reservation.start)..second(reservation.end)
}

fn common(a: &Span, b: &Span) -> Span {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

fn length(span: &Span) -> u64 {
    (span.end - span.start).try_into().unwrap_or(0)
}

/// What is counted of a node, and of a share of it.
pub fn amounts_of(resources: Resources) -> Tres {
    let mut amounts = Tres::of_nodes(resources, 1);
    // Jobs share nodes, so these would not add up.
    amounts.0.remove(&Resource::Node);
    amounts
}

/// A uid and gid, the user's name, account, QOS and wckey, and a size.
type Likeness = ([u32; 2], [String; 4], BTreeMap<Resource, u64>);

pub struct Ledger<'a> {
    period: Span,
    accounts: &'a Accounts,
    cluster: Supply,
    reservations: Vec<(&'a Reservation, Supply)>,
    wanted_cpus: Hours,
    groups: BTreeMap<Likeness, JobGroup>,
}

impl<'a> Ledger<'a> {
    /// `history` is sorted by node and then by time. The period lies in the past.
    pub fn new(
        period: Range<Timestamp>,
        accounts: &'a Accounts,
        history: &[Availability],
        reservations: &'a [Reservation],
    ) -> Ledger<'a> {
        let period = second(period.start)..second(period.end);
        let reservations = || reservations.iter().filter(|it| !common(&span_of(it), &period).is_empty());
        let maintenance = Vec::from_iter(reservations().filter(|it| it.has(ReservationFlag::Maint)));
        let nodes = || history.chunk_by(|a, b| a.node == b.node);
        let mut cluster = Supply::default();
        nodes().for_each(|records| cluster.add_node(records, &period, &maintenance));
        let supply_of = |reservation: &'a Reservation| {
            let (mut supply, span) = (Supply::default(), common(&span_of(reservation), &period));
            let own = nodes().filter(|records| reservation.contains(&records[0].node));
            own.for_each(|records| supply.add_node(records, &span, &[]));
            (reservation, supply)
        };
        let reservations = reservations().map(supply_of).collect();
        Ledger { period, accounts, cluster, reservations, wanted_cpus: Hours::default(), groups: BTreeMap::new() }
    }

    /// Takes the job as of one of its attempts.
    pub fn add(&mut self, job: &Job) {
        if let Some(eligible) = job.eligible() {
            let waited = second(eligible)..job.started().or(job.ended()).map_or(self.period.end, second);
            let cpus = i128::from(job.spec.request.least().cpus) * i128::from(job.count());
            self.wanted_cpus.add(&common(&waited, &self.period), cpus);
        }
        let Some(start) = job.started().map(second) else { return };
        // Of suspensions only the total is known, so they count as if they had come last.
        let end = start + job.elapsed_seconds(Timestamp(i64::MAX / 2)) as i64;
        let span = common(&(start..end), &self.period);
        if span.is_empty() && !self.period.contains(&start) {
            return;
        }
        for share in job.shares() {
            let size = amounts_of(share.resources());
            let own = self.reservations.iter_mut().filter(|it| Some(&it.0.name) == job.spec.reservation.as_ref());
            own.map(|it| &mut it.1).chain([&mut self.cluster]).for_each(|it| it.allocate(&share.node, &span, &size));
        }
        let like = self.like(job);
        like.jobs += 1;
        like.seconds += length(&span);
    }

    fn like(&mut self, job: &Job) -> &mut JobGroup {
        let (spec, owner, size) = (&job.spec, &job.owner, job.held().into_owned());
        let account = spec.account.as_deref().unwrap_or(ROOT).to_lowercase();
        let (qos, wckey) = (spec.qos().to_owned(), spec.wckey.clone().unwrap_or_default());
        let names = [owner.name.clone(), account.clone(), qos.clone(), wckey.clone()];
        self.groups.entry(([owner.uid, owner.gid], names, size.0.clone())).or_insert_with(|| {
            let mut lineage = Vec::from_iter(self.accounts.lineage(&account).map(|above| above.name.clone()));
            // An account that is gone, or is only a label, hangs from the root.
            if lineage.is_empty() {
                lineage = vec![account, ROOT.into()];
            }
            lineage.reverse();
            JobGroup { user: owner.clone(), lineage, qos, wckey, size, jobs: 0, seconds: 0, part: 0 }
        })
    }

    pub fn into_report(self) -> UsageReport {
        let use_of = |(reservation, supply): &(&Reservation, Supply)| ReservationUse {
            reservation: Reservation::clone(reservation),
            capacities: supply.capacities(&Hours::default()),
        };
        UsageReport {
            groups: self.groups.into_values().collect(),
            capacities: self.cluster.capacities(&self.wanted_cpus),
            reservations: self.reservations.iter().map(use_of).collect(),
        }
    }
}
