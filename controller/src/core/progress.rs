//! A node's report on an attempt. It counts only for that attempt, and is acknowledged in any case.

use drover_model::link::{AttemptReport, Command, Progress, StoredSteps};
use drover_model::{Cause, Check, Ending, Finding, Hold, HoldOwner, Job, JobHold, Node, NodeName, Severity, StepId};

use super::Core;

impl Core {
    /// The job is copied and saved once for all reports on it, since that takes as long as it is wide.
    pub(super) fn take_progress(&mut self, mut reports: Vec<(NodeName, AttemptReport)>) {
        reports.retain(|(name, _)| self.state.node(name).is_some_and(|node| !node.key.is_empty()));
        reports.sort_by_key(|(_, report)| report.attempt);
        for reports in reports.chunk_by_mut(|a, b| a.1.attempt == b.1.attempt) {
            reports.iter_mut().for_each(|(name, report)| self.judge_node_by(name, report));
            let mut job = self.copy_of_attempt(reports[0].1.attempt);
            for (name, report) in reports.iter() {
                if let Some(job) = job.as_mut().filter(|job| job.share_on(name).is_some()) {
                    let progress = self.on_own_clock(job, report);
                    self.advance(job, name, progress);
                }
            }
            job.into_iter().for_each(|job| self.save_job(job));
            reports
                .iter()
                .for_each(|(name, report)| self.tell(name, report.attempt, acknowledgement(&report.progress)));
        }
    }

    fn judge_node_by(&mut self, name: &NodeName, report: &mut AttemptReport) {
        let Ok(mut node) = self.copy_of_node(name) else { return };
        let (attempt, progress) = (report.attempt, &report.progress);
        if progress.stopped {
            node.presence.strays.retain(|stray| *stray != attempt);
        }
        self.note_unrecorded_progress(&mut node, attempt, progress);
        if progress.is_node_unfit && self.state.jobs.on(name).any(|job| job.attempt_id() == attempt) {
            self.hold_unfit(&mut node, progress);
        }
        if let Some(job) = self.state.jobs.get(attempt.job).cloned()
            && job.attempt_id() == attempt
            && job.share_on(name).is_some()
        {
            self.judge_launch(&mut node, &job, progress);
        }
        if let Some(Ending { cause: Cause::PrologFailed(detail), .. }) = &progress.trouble {
            self.hold_for_hook(&mut node, "Prolog error", detail);
        } else if let Some(detail) = &progress.epilog_failure {
            self.hold_for_hook(&mut node, "Epilog error", detail);
        }
        // The ports come first, since what they show decides what the attempt's end means.
        match report.check.take() {
            Some(read) => self.judge_ports(node, read.ports),
            None => self.save_node(node),
        }
    }

    fn on_own_clock(&self, job: &Job, report: &AttemptReport) -> Progress {
        let (mut progress, started) = (report.progress.clone(), job.started().unwrap_or_default());
        let instants = progress.steps.iter_mut().map(|result| &mut result.at);
        for at in instants.chain(progress.trouble.iter_mut().map(|trouble| &mut trouble.at)) {
            *at = (self.now - report.sent.since(*at)).max(started);
        }
        progress
    }

    /// A node that fails every launch is always free, and would otherwise use up the retries of the whole queue.
    fn hold_unfit(&mut self, node: &mut Node, progress: &Progress) {
        let reason =
            progress.trouble.as_ref().and_then(|trouble| trouble.cause.detail()).unwrap_or("cannot launch jobs");
        let finding = Finding::new(Check::Launch, Severity::Degraded, reason);
        self.put_on_probation(node, finding, self.state.config.health.quiet_period);
    }

    fn hold_for_hook(&self, node: &mut Node, reason: &str, detail: &str) {
        if node.hold_of(Check::Hook).is_none() {
            let hold = Hold::new(HoldOwner::Check(Check::Hook), reason.into(), self.now);
            node.holds.push(Hold { evidence: vec![detail.into()], ..hold });
        }
    }

    fn advance(&mut self, job: &mut Job, node: &NodeName, progress: Progress) {
        match &progress.trouble {
            Some(Ending { cause: Cause::NodeFailure(detail), at }) => self.fail_on(job, node, detail, *at),
            Some(Ending { cause: Cause::LaunchFailed(detail), at }) => {
                self.end(job, Ending { at: *at, cause: Cause::LaunchFailed(format!("{node}: {detail}")) });
            }
            Some(Ending { cause: Cause::PrologFailed(detail), at }) if job.ending.is_none() => {
                // The job may be what the prolog fails on, and would then drain one node after another.
                if job.is_requeueable() && self.state.config.hold_on_prolog_failure {
                    job.hold = job.hold.or(Some(JobHold::LaunchFailure));
                }
                self.end(job, Ending { at: *at, cause: Cause::PrologFailed(format!("{node}: the prolog {detail}")) });
            }
            Some(timeout @ Ending { cause: Cause::TimeLimit, .. }) if is_cut_short(job, node, &progress) => {
                self.end(job, timeout.clone());
            }
            _ => {}
        }
        super::network::take_traffic(job, node, &progress.traffic);
        for result in progress.steps {
            self.take_step_result(job, node, result);
        }
        if progress.stopped {
            self.clear(job, node);
            if job.occupied().next().is_none() {
                self.end_now(job, Cause::NodeFailure(format!("{node}: stopped the job without a cause")));
            }
        }
    }
}

fn acknowledgement(progress: &Progress) -> Command {
    match progress.stopped {
        true => Command::Release,
        false => Command::Acknowledge(StoredSteps { steps: progress.steps.iter().map(|result| result.step).collect() }),
    }
}

/// Whether the time limit met the main step on this node. Other nodes reach the limit too if the job ended while the
/// controller was away, and that says nothing about the job.
fn is_cut_short(job: &Job, node: &NodeName, progress: &Progress) -> bool {
    let (Some(attempt), Some(main)) = (&job.attempt, job.main_step()) else { return true };
    let has_begun = main == StepId::Batch || attempt.next_step > 0;
    let runs_here = attempt.step(main).is_some_and(|step| step.share_on(node).is_some());
    !has_begun || (runs_here && !progress.steps.iter().any(|result| result.step == main && !result.interrupted))
}
