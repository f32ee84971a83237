//! The terms of leases, and the thawing of jobs whose leases have lapsed.

use drover_model::lease::{LEAST_TERM, Lapse, LeaseRecord, LeaseRenewal, LeaseTerms, RenewalKind, Witness};
use drover_model::link::{Command, Directive, PROTOCOL_WITH_LEASES};
use drover_model::timeline::{Entry, EntryKind};
use drover_model::{Check, Job, Node, NodeName};

use super::{MOST_PATIENCE, patience};
use crate::core::Core;

impl Core {
    /// For an attempt that is about to begin.
    pub(in crate::core) fn new_lease(&mut self, job: &Job) -> Option<LeaseRecord> {
        let keeps_leases = |name| self.state.node(name).is_some_and(|node| node.protocol >= PROTOCOL_WITH_LEASES);
        if !job.is_requeueable() || !job.shares().iter().all(|share| keeps_leases(&share.node)) {
            return None;
        }
        let term = patience(&self.state.config, job, job.started()?).max(LEAST_TERM);
        Some(LeaseRecord { term, witnesses: self.panels.choose(&self.state, job.shares())? })
    }

    pub(in crate::core) fn lease_terms(&self, job: &Job, node: &NodeName) -> Option<LeaseTerms> {
        let attempt = job.attempt.as_ref()?;
        let witness = |name: &NodeName| Some(Witness { node: name.clone(), address: self.state.node(name)?.address? });
        let witnesses = attempt.witnesses_of(node).iter().filter_map(witness).collect();
        Some(LeaseTerms { term: attempt.lease.as_ref()?.term, witnesses })
    }

    /// The term follows the patience in steps, since each has to be stored. Witnesses may have new addresses.
    pub(in crate::core) fn update_lease(&mut self, job: &Job, node: &NodeName) {
        let Some(mut terms) = self.lease_terms(job, node) else { return };
        let due = patience(&self.state.config, job, self.now);
        if due > terms.term && (due == MOST_PATIENCE || due - terms.term >= terms.term / 4) {
            let mut job = job.clone();
            job.attempt.iter_mut().flat_map(|attempt| &mut attempt.lease).for_each(|lease| lease.term = due);
            self.save_job(job);
            terms.term = due;
        }
        self.tell(node, job.attempt_id(), Command::SetLease(terms));
    }

    pub(in crate::core) fn note_restart(&mut self, node: Node) {
        if node.protocol >= PROTOCOL_WITH_LEASES {
            self.direct(&node.name, Directive::MayRestart);
        }
        self.save_node(Node { restarting: true, ..node });
    }

    /// Any other attempt has been told to stop.
    pub(in crate::core) fn review_lapse(&mut self, node: &Node, Lapse { attempt, asked }: Lapse) {
        let is_wanted = |job: &&_| Job::attempt_id(job) == attempt && job.ending.is_none();
        let job = self.state.jobs.on(&node.name).find(is_wanted);
        let label =
            job.map(Job::label).or(node.presence.unrecorded.contains(&attempt).then(|| attempt.job.to_string()));
        let Some(label) = label.filter(|_| !node.is_silent()) else { return };
        self.tell(&node.name, attempt, Command::Renew(LeaseRenewal { asked, kind: RenewalKind::Thaw }));
        let text = format!("job {label} was frozen while nobody renewed its lease, and goes on");
        let entry = Entry { node: Some(node.name.clone()), ..Entry::new(self.now, EntryKind::Warning, text) };
        self.record(Entry { attempt: Some(attempt), check: Some(Check::Silence), ..entry });
    }
}
