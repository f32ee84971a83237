//! A job as it is submitted, and the answer.

use crate::dependency::Dependency;
use crate::{Array, ArrayRequest, Job, JobHold, JobId, JobSpec, NodeName, Payload, Refusal, Timestamp, User, limits};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Submission {
    /// Chosen by the command, so that a repeated submission finds the job that the first made.
    pub key: String,
    pub spec: JobSpec,
    pub payload: Option<Payload>,
    pub hold: bool,
    pub array: Option<ArrayRequest>,
    pub dependency: Option<Dependency>,
}

impl Submission {
    pub fn check_limits(&self) -> Result<(), Refusal> {
        let terms = self.dependency.as_ref().map_or(0, |dependency| dependency.terms.len());
        limits::check_count("dependencies", terms, limits::DEPENDENCY_TERMS)?;
        self.payload.iter().try_for_each(Payload::check_limits)?;
        self.spec.check_limits()
    }

    pub fn into_job(self, id: JobId, owner: User, now: Timestamp) -> Job {
        Job {
            hold: self.hold.then_some(JobHold::User),
            array: self.array.map(|request| Array::new(id, request)),
            dependency: self.dependency.map(Dependency::unjudged),
            deferred_until: self.spec.begin.filter(|begin| *begin > now),
            ..Job::new(id, owner, self.spec, now)
        }
    }

    /// Takes over what was changed of the job that it would make.
    pub fn follow(&mut self, job: Job) {
        (self.hold, self.dependency) = (job.hold.is_some(), job.dependency);
        self.array = job.array.map(|array| ArrayRequest { indices: array.indices, throttle: array.throttle });
        self.spec = std::sync::Arc::unwrap_or_clone(job.spec);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Submitted {
    pub job: JobId,
    /// A line each.
    pub warning: Option<String>,
}

/// What would become of a submission.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trial {
    pub job: JobId,
    pub start: Timestamp,
    pub cpus: u32,
    pub nodes: Vec<NodeName>,
    pub partition: String,
}
