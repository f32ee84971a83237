//! Fills in the site's defaults, and refuses a job that could never run.

use std::sync::Arc;

use drover_model::api::{Submission, Trial};
use drover_model::config::{Partition, PartitionState};
use drover_model::text::{excerpt, joined};
use drover_model::{Job, JobSpec, Node, Reason, Refusal, Request, TimeLimit, Timestamp, User};

use super::State;

impl State {
    /// The job that a submission makes, and what its owner should know.
    pub(super) fn admit(
        &self,
        owner: User,
        submission: Submission,
        now: Timestamp,
    ) -> Result<(Job, Option<String>), Refusal> {
        let mut job = submission.into_job(self.next_job_id(), owner, now);
        if let Some(array) = &job.array {
            let invalid = |why: String| Err(Refusal::invalid(format!("Invalid job array specification: {why}")));
            match self.config.max_array_size {
                _ if job.spec.batch.is_none() => return invalid("only a batch job can be an array".into()),
                size if array.indices.last() >= size => return invalid(format!("indices must be below {size}")),
                _ => {}
            }
        }
        let spec = Arc::make_mut(&mut job.spec);
        self.charge(spec, &job.owner, false)?;
        let asks_for_hangs = spec.requeue_on_hang == Some(true);
        if asks_for_hangs && (spec.no_requeue || spec.hang_time.is_some_and(|time| time.is_zero())) {
            return Err(Refusal::invalid("--on-hang=requeue goes with neither --no-requeue nor --hang-time=0"));
        }
        spec.no_requeue |= !self.config.requeue && !spec.asks_for_requeue && !asks_for_hangs;
        if spec.deadline.is_some_and(|deadline| deadline < now) {
            return Err(Refusal::invalid(
                "Requested time limit is invalid (missing or exceeds some limit): the deadline has passed",
            ));
        }
        if spec.deadline.is_some_and(|deadline| Some(deadline) < spec.begin) {
            return Err(Refusal::invalid("Incompatible begin and deadline time specification: the deadline is first"));
        }
        (spec.favour, spec.has_usual_time) = (None, false);
        self.vet(spec, &job.owner)?;
        let warning = joined(self.warnings(&job.spec).chain(self.check_quotas(&job, None)?), "\n");
        Ok((job, Some(warning).filter(|text| !text.is_empty())))
    }

    /// When and where a submission would start, if its hold and its dependency are left aside.
    pub fn try_out(&self, owner: User, submission: Submission, now: Timestamp) -> Result<Trial, Refusal> {
        let (job, warning) = self.admit(owner, submission, now)?;
        let stuck = || {
            Refusal::unavailable(warning.unwrap_or_else(|| {
                "the nodes that it needs are out of service, reserved too often, or in a partition that is down".into()
            }))
        };
        let (snapshot, queue, _) = self.view(now, None);
        let (at, start) = drover_scheduler::foresee(&snapshot, queue, &job).ok_or_else(stuck)?;
        let cpus = start.shares.iter().map(|share| share.cpus).sum();
        let nodes = start.shares.into_iter().map(|share| share.node).collect();
        Ok(Trial { job: job.id, start: at, cpus, nodes, partition: start.partition })
    }

    fn nodes_for_cpus(&self, request: &Request, partitions: &[&Partition]) -> u32 {
        let tasks = request.min_cpus().div_ceil(request.task_cpus());
        let offered = self.specimens().filter(|node| partitions.iter().any(|partition| partition.contains(&node.name)));
        tasks.div_ceil(offered.map(|node| node.resources.cpus / request.task_cpus()).fold(1, u32::max))
    }

    pub(super) fn vet(&self, spec: &mut JobSpec, owner: &User) -> Result<(), Refusal> {
        spec.check_limits()?;
        spec.request.normalise()?;
        self.check_licenses(spec)?;
        let partitions = self.partitions_for(spec)?;
        spec.partition = joined(partitions.iter().map(|partition| &partition.name), ",");
        self.fill_in_memory(spec, &partitions);
        if spec.deadline.is_some() && spec.time_limit.is_none_or(|limit| limit == TimeLimit::Unlimited) {
            spec.time_min.get_or_insert(TimeLimit::Minutes(1));
        }
        if let ([only], None) = (&partitions[..], spec.time_limit) {
            (spec.time_limit, spec.has_usual_time) = (Some(self.usual_time(spec, owner, only)), true);
        }
        if spec.time_limit.is_some_and(|limit| spec.time_min > Some(limit)) {
            return Err(Refusal::invalid("Invalid time-min specification: it is above the time limit"));
        }
        spec.nodes_for_cpus = self.nodes_for_cpus(&spec.request, &partitions);
        spec.billing = Some(self.least_billing(spec, partitions[0]));
        let qos = self.accounts.qos_of(spec);
        let check = |nodes: &[&Node]| {
            let checks = partitions.iter().map(|it| drover_scheduler::check_possible(spec, &it.for_qos(qos), nodes));
            checks.reduce(Result::or).unwrap_or(Ok(()))
        };
        let possible = check(&Vec::from_iter(self.specimens())).or_else(|_| check(&Vec::from_iter(self.nodes())));
        possible.map_err(|refusal| spec.request.explain_crowding(refusal))?;
        let Some(name) = &spec.reservation else { return Ok(()) };
        let reservation = self.reservation(name)?;
        if !reservation.admits(owner, spec.account.as_deref()) {
            return Err(Refusal::invalid(format!("Access denied to requested reservation: {name} is for others")));
        }
        check(&Vec::from_iter(self.nodes().filter(|node| reservation.contains(&node.name))))
            .map_err(|_| Refusal::unavailable(format!("the job does not fit on the nodes of reservation {name}")))
    }

    /// Never empty.
    pub fn partitions_for(&self, spec: &JobSpec) -> Result<Vec<&Partition>, Refusal> {
        let of_reservation =
            spec.reservation.as_ref().and_then(|name| self.reservation(name).ok()?.partition.as_deref());
        let find = |name| match (name, of_reservation) {
            ("", None) => {
                self.config.partition("").ok_or(Refusal::invalid("No partition specified or system default partition"))
            }
            ("", Some(name)) | (name, _) => {
                self.config.partition(name).ok_or_else(|| self.config.unknown_partition(name))
            }
        };
        let mut partitions = spec.partitions().map(find).collect::<Result<Vec<_>, _>>()?;
        partitions.retain(|partition| matches!(partition.state, PartitionState::Up | PartitionState::Down));
        match partitions.is_empty() {
            true => Err(Refusal::invalid("Required partition not available (inactive or drain)")),
            false => Ok(partitions),
        }
    }

    fn check_licenses(&self, spec: &JobSpec) -> Result<(), Refusal> {
        spec.licenses.iter().try_for_each(|asked| {
            let total = self.config.licenses.iter().find(|known| known.name == asked.name).map(|known| known.count);
            let why = match total {
                None => format!("there is none named {}", excerpt(&asked.name)),
                Some(total) if total < asked.count => format!("the cluster has only {total} of {}", asked.name),
                Some(_) => return Ok(()),
            };
            let others = self.config.licenses.iter().filter(|_| total.is_none()).map(|known| known.name.as_str());
            Err(Refusal::invalid(format!("Invalid license specification: {why}")).suggesting(&asked.name, others))
        })
    }

    fn warnings(&self, spec: &JobSpec) -> impl Iterator<Item = String> {
        let beyond = |partition: &Partition| match (drover_scheduler::check_partition(spec, partition), spec.time_limit)
        {
            (Err(Reason::PartitionTimeLimit), Some(limit)) => Some(format!(
                "the time limit {limit} is above the {} of partition {}",
                partition.max_time, partition.name
            )),
            (Err(Reason::PartitionNodeLimit), _) => {
                Some(format!("the number of nodes is outside the limits of partition {}", partition.name))
            }
            _ => None,
        };
        let all: Option<Vec<String>> = spec
            .partitions()
            .map(|name| beyond(&self.config.partition(name)?.for_qos(self.accounts.qos_of(spec))))
            .collect();
        let has_no_mail = !spec.mail.events.is_empty() && self.config.mail_program.is_none();
        let mail = has_no_mail.then(|| "this cluster has no mail_program, so no mail will be sent".into());
        let has_no_switches = spec.switches.is_some() && self.config.switches.switches.is_empty();
        let switches = has_no_switches.then(|| "this cluster knows of no switches, so --switches has no effect".into());
        all.map(|limits| format!("{}, so the job will wait", limits.join(", and ")))
            .into_iter()
            .chain(mail)
            .chain(switches)
    }
}
