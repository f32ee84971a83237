//! Tickets to a job's nodes: credentials that the agents there can check without the controller.

use drover_model::api::{Grant, Ticket, Visit};
use drover_model::mpi::tree;
use drover_model::output::{OutputPermit, OutputTicket};
use drover_model::tasks::{Access, Credential};
use drover_model::{Job, JobState, Refusal, Step, StepId, StepShare, User};

use super::Api;
use super::access::Person;
use crate::core::State;

impl Api {
    pub(super) fn grant(
        &self,
        state: &State,
        job: &Job,
        step: Step,
        user: &User,
        access: Access,
    ) -> Result<Grant, Refusal> {
        let tickets = step.shares.iter().zip(0..).map(|(share, node_index)| {
            let address = state.known_node(&share.node)?.address.ok_or_else(|| Refusal::unknown_node(&share.node))?;
            let credential = Credential {
                attempt: job.attempt_id(),
                step: step.id,
                uid: user.uid,
                node: share.node.clone(),
                node_index,
                ranks: share.ranks.clone(),
                memory: step.memory_on(share),
                cpus: share.cpus,
                gpus: share.gpus.clone(),
                gres: share.gres.clone(),
                gpus_per_task: step.gpus_per_task,
                access,
            };
            let has_children =
                access == Access::Run && !tree::children(node_index, step.shares.len() as u32).is_empty();
            let exchange = has_children
                .then(|| self.authority.sign(Credential { access: Access::Exchange, ..credential.clone() }));
            Ok(Ticket { address, credential: self.authority.sign(credential), exchange })
        });
        let tickets = tickets.collect::<Result<_, Refusal>>()?;
        Ok(Grant { cluster: state.config.cluster.clone(), job: job.clone(), step, tickets, mpi: state.config.mpi })
    }

    pub(super) fn grant_output(&self, state: &State, job: &Job, is_stderr: bool) -> Result<OutputTicket, Refusal> {
        let [_, stdout, stderr] = job.files().ok_or(Refusal::invalid("Only a batch job has an output file"))?;
        let node = job.script_node().ok_or(Refusal::invalid("Job is pending execution"))?.clone();
        let address = state.known_node(&node)?.address.ok_or_else(|| Refusal::unknown_node(&node))?;
        let path = if is_stderr { stderr } else { stdout };
        let permit = self.authority.sign_permit(OutputPermit { owner: job.owner.clone(), node: node.clone(), path });
        Ok(OutputTicket { node, address, permit })
    }

    pub(super) fn grant_visit(&self, state: &State, caller: &Person, visit: Visit) -> Result<Grant, Refusal> {
        let job = state.live_job(visit.job)?;
        caller.may_visit(job, visit.access)?;
        let attempt = job.attempt.as_ref().filter(|_| job.state() != JobState::Configuring);
        let attempt = attempt.ok_or(Refusal::invalid("Job is pending execution"))?;
        let step = match visit.step {
            Some(id) => attempt.step(id).ok_or(Refusal::UnknownJob)?.clone(),
            None => {
                let share = |node| StepShare {
                    node,
                    ranks: Vec::new(),
                    cpus: 0,
                    gpus: Vec::new(),
                    gres: Vec::new(),
                    done: false,
                };
                Step::new(StepId::Batch, attempt.started, job.occupied().map(|its| share(its.node.clone())).collect())
            }
        };
        self.grant(state, job, step, &caller.user, visit.access)
    }
}
