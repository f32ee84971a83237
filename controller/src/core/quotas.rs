//! The limits of associations and QOS, where a job comes into the queue or is changed. `start.rs` checks them again.

use std::borrow::Cow;

use drover_model::config::Partition;
use drover_model::sharing::Billing;
use drover_model::{Job, JobSpec, Memory, Refusal, Request, TimeLimit, Timestamp, User};
use drover_scheduler::{Ask, Breach, Claimant, Tally};

use super::State;

impl State {
    /// What a job of one partition runs for at most if it does not say.
    pub(super) fn usual_time(&self, spec: &JobSpec, owner: &User, partition: &Partition) -> TimeLimit {
        let claimant = Claimant::new(&owner.name, spec, &partition.name);
        let max_wall = drover_scheduler::Terms::of(claimant, &self.accounts, &self.config).max_wall();
        partition.usual_time().min(max_wall.unwrap_or(TimeLimit::Unlimited))
    }

    /// `partitions` are the job's, and never none.
    pub(super) fn fill_in_memory(&self, spec: &mut JobSpec, partitions: &[&Partition]) {
        let (request, first) = (&mut spec.request, partitions[0]);
        let per_gpu = first.portions.memory_per_gpu.filter(|_| request.min_gpus() > 0).map(Memory::PerGpu);
        let usual = per_gpu.or(first.default_memory).or(self.config.default_memory_per_cpu.map(Memory::PerCpu));
        request.memory = request.memory.or(usual);
        // Steps take their memory per CPU from the job, so it must be what the job is given.
        if let (Some(Memory::PerCpu(each)), Some(Memory::PerCpu(most)), [_]) =
            (request.memory, first.portions.max_memory, partitions)
            && each > most
        {
            let mut bent = Cow::Owned(std::mem::take(request));
            drover_scheduler::bend(&mut bent, &first.portions);
            *request = bent.into_owned();
        }
    }

    fn least_ask(&self, spec: &JobSpec, request: &Request, partition: &Partition) -> Ask<'static> {
        let nodes = self.specimens().filter(|node| node.resources.cpus > 0 && partition.contains(&node.name));
        Ask::least(spec, request, &partition.portions, &Vec::from_iter(nodes))
    }

    /// Of what the job names, as listings show it.
    pub(super) fn least_billing(&self, spec: &JobSpec, partition: &Partition) -> Billing {
        match spec.request.min_gpus() {
            0 => Ask::least(spec, &spec.request, &partition.portions, &[]).billing,
            _ => self.least_ask(spec, &Request { exclusive: false, ..spec.request.clone() }, partition).billing,
        }
    }

    /// Refuses a job that is one too many, or that breaks a limit all by itself and may not wait. Otherwise it says
    /// for which limit the job will wait whatever others do. `before` is the job as it is counted now.
    pub(super) fn check_quotas(&self, job: &Job, before: Option<&Job>) -> Result<Option<String>, Refusal> {
        if !self.has_limits {
            return Ok(None);
        }
        let tally = Tally::empty(&self.accounts, &self.config);
        let partitions = || job.spec.partitions().filter_map(|name| self.config.partition(name));
        let counted = before.map(|before| Claimant::of(before, before.partition()));
        if counted != Some(Claimant::of(job, job.partition())) {
            let own = |claimant| if Some(claimant) == counted { u64::from(job.count()) } else { 0 };
            let others =
                || self.jobs.headcount.all().map(|(claimant, all)| (claimant, all.saturating_sub(own(claimant))));
            for partition in partitions() {
                let claimant = Claimant::of(job, &partition.name);
                tally.check_submission(claimant, job.count().into(), others).map_err(|breach| breach.refusal())?;
            }
        }
        let mut first: Option<(Breach, bool)> = None;
        for partition in partitions() {
            let (spec, terms) = (&*job.spec, tally.terms(Claimant::of(job, &partition.name)));
            let time = spec.time_min.or(spec.time_limit).unwrap_or(TimeLimit::Minutes(1));
            let time = terms.max_wall().filter(|_| spec.has_usual_time).map_or(time, |most| time.min(most));
            let for_job = partition.for_qos(self.accounts.qos_of(spec));
            let Some(request) = drover_scheduler::variants(spec, &for_job).pop() else { continue };
            match tally.grant(&terms, &self.least_ask(spec, &request, partition), (time, time)) {
                Ok(_) => return Ok(None),
                Err(breach) => first = first.or(Some((breach, terms.denies_on_limit))),
            }
        }
        match first {
            Some((breach, true)) => Err(breach.refusal()),
            _ => Ok(first.map(|(breach, _)| format!("{breach}, so the job will wait ({})", breach.reason()))),
        }
    }

    /// An administrator may let a running job exceed its own limit on time, but not one that it shares with others.
    pub(super) fn check_extension(&self, before: &Job, after: &Job, now: Timestamp) -> Result<(), Refusal> {
        let minutes_left = |job: &Job| job.time_left(now).map(|left| left.as_secs_f64() / 60.0);
        let more = minutes_left(after).unwrap_or(f64::INFINITY) - minutes_left(before).unwrap_or(0.0);
        let tally = (after.time_limit() > before.time_limit()).then(|| Tally::of(&self.snapshot(now))).flatten();
        tally.map_or(Ok(()), |tally| tally.check_extension(before, more).map_err(|breach| breach.refusal()))
    }
}
