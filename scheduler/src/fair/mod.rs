//! Fair share and priority: who has used how much of what they are due, and so whose job is next.

mod contest;
mod merits;
mod order;
mod ranks;
mod tree;
mod turns;

use std::time::Duration;

pub use contest::BACKLOG;
use drover_model::accounts::{Accounts, AssociationKey, QosFlag, Resource};
use drover_model::config::Config;
use drover_model::sharing::{Consumption, HalfLife, Payer};
use drover_model::{Cause, Job, Timestamp};
pub use order::{Order, Places, merits};
pub use ranks::fair_shares;
pub use turns::Turn;

use crate::Snapshot;

/// After so long, any job keeps smaller ones from taking each bit of what it waits for.
pub const LONG_WAIT: Duration = Duration::from_secs(3600);

/// What the job's attempt has used by `now`, for each who pays for it.
pub fn charges_for(job: &Job, accounts: &Accounts, config: &Config, now: Timestamp) -> Vec<(Payer, Consumption)> {
    let own = accounts.qos_of(&job.spec);
    let of_partition = config.partition(job.partition()).and_then(|it| accounts.qos.get(it.qos.as_ref()?));
    let mut payers: Vec<Payer> = own.into_iter().chain(of_partition).map(|qos| Payer::Qos(qos.name.clone())).collect();
    payers.dedup();
    payers.push(Payer::Association(association_of(job, accounts)));
    let (rate, factor) = (Consumption::rate(&job.held(), job.billed()), usage_factor_of(job, accounts));
    let charge = |payer: Payer| {
        let mut used = Consumption::default();
        used.add(&rate, half_life_of(&payer, accounts, config).seconds_run(job, now) * factor);
        (payer, used)
    };
    payers.into_iter().map(charge).collect()
}

/// Adds to a payer's `total` what was `used` by an attempt that is over.
pub fn charge(total: &mut Consumption, used: &Consumption, job: &Job, half_life: HalfLife, now: Timestamp) {
    total.fade(now, half_life);
    total.add(used, 1.0);
    // A job that somebody stopped says nothing of how long its owner's jobs take.
    if matches!(job.cause(), Some(Cause::Exited(_) | Cause::TimeLimit | Cause::OutOfMemory)) {
        total.note_run_time(Duration::from_secs(job.elapsed_seconds(now)));
    }
}

pub fn half_life_of(payer: &Payer, accounts: &Accounts, config: &Config) -> HalfLife {
    match payer {
        Payer::Qos(name) if accounts.qos.get(name).is_some_and(|qos| qos.has(QosFlag::NoDecay)) => HalfLife::NEVER,
        _ => config.sharing.half_life,
    }
}

/// Of a job that has started.
fn association_of(job: &Job, accounts: &Accounts) -> AssociationKey {
    association_in(job.partition(), job, accounts)
}

/// A user who has none counts as one of the root's.
fn association_in(partition: &str, job: &Job, accounts: &Accounts) -> AssociationKey {
    let chain = accounts.chain_of(job, partition);
    let unlisted = || AssociationKey::of_user(chain.account(), &job.owner.name, None);
    chain.of_user().map_or_else(unlisted, |own| own.key.clone())
}

/// So that naming a partition in which one has used nothing gains nothing.
fn most_used_association(job: &Job, snapshot: &Snapshot) -> AssociationKey {
    let usage = |key: &AssociationKey| {
        let stored = snapshot.usage.iter().find(|(payer, _)| matches!(payer, Payer::Association(its) if its == key));
        stored.map_or(0.0, |(_, used)| used.of(Some(&Resource::Billing)))
    };
    let keys = job.spec.partitions().map(|partition| association_in(partition, job, snapshot.accounts));
    keys.reduce(|most, key| if key != most && usage(&key) > usage(&most) { key } else { most }).unwrap_or_default()
}

fn usage_factor_of(job: &Job, accounts: &Accounts) -> f64 {
    accounts.qos_of(&job.spec).map_or(1.0, |qos| qos.usage_factor.value())
}
