//! The controller's calls, in the model's types.

use drover_model::accounts::{AccountChange, AccountReport, Accounts};
use drover_model::api::*;
use drover_model::audit::{AuditQuery, Deed};
use drover_model::host::CHECKED_NODE;
use drover_model::report::{UsageQuery, UsageReport};
use drover_model::text::excerpt;
use drover_model::timeline::{AlertTrial, TimelinePage, TimelineQuery};
use drover_model::{Check, Hold, Job, JobId, Payload, StepRequest, limits};
use drover_proto::{Wire, refused, v1};

use super::{CallError, Client, decode};
use crate::failure::Failure;

impl Client {
    pub async fn submit(&self, submission: Submission) -> Result<Submitted, CallError> {
        submission.check_limits().map_err(refused).map_err(CallError::Refused)?;
        let request: v1::Submission = submission.into_wire();
        decode(self.ask(true, request, async |mut stub, request| stub.submit(request).await).await?)
    }

    /// Sorted by id.
    pub async fn jobs(&self, filter: JobFilter) -> Result<Vec<Job>, CallError> {
        let request: v1::JobFilter = JobFilter { without_repeats: true, ..filter }.into_wire();
        let list = async |mut stub: super::Stub, request| stub.list_jobs(request).await;
        let mut jobs = self.read_pages(request, list, drover_proto::read_page).await?;
        jobs.sort_by_key(|job| job.id);
        Ok(jobs)
    }

    pub async fn history(&self, query: HistoryQuery) -> Result<Vec<JobRecord>, CallError> {
        let request: v1::HistoryQuery = query.into_wire();
        let pages = self.pages(request, async |mut stub, request| stub.history(request).await).await?;
        decode(pages.into_iter().flat_map(|page| page.records).collect::<Vec<_>>())
    }

    pub async fn usage(&self, query: UsageQuery) -> Result<UsageReport, CallError> {
        let request: v1::UsageQuery = query.into_wire();
        let mut report = v1::UsageReport::default();
        for page in self.pages(request, async |mut stub, request| stub.report_usage(request).await).await? {
            report.groups.extend(page.groups);
            report.capacities.extend(page.capacities);
            report.reservations.extend(page.reservations);
        }
        decode(report)
    }

    pub async fn timeline(&self, query: TimelineQuery) -> Result<TimelinePage, CallError> {
        let request: v1::TimelineQuery = query.into_wire();
        let pages = self.pages(request, async |mut stub, request| stub.read_timeline(request).await).await?;
        let end = pages.last().map_or(0, |page| page.end);
        decode(v1::TimelinePage { entries: pages.into_iter().flat_map(|page| page.entries).collect(), end })
    }

    /// Oldest first.
    pub async fn deeds(&self, query: AuditQuery) -> Result<Vec<Deed>, CallError> {
        let request: v1::AuditQuery = query.into_wire();
        let pages = self.pages(request, async |mut stub, request| stub.read_audit(request).await).await?;
        decode(pages.into_iter().flat_map(|page| page.deeds).collect::<Vec<_>>())
    }

    pub async fn fair_shares(&self) -> Result<Vec<drover_model::sharing::FairShare>, CallError> {
        let pages = self.pages((), async |mut stub, ()| stub.list_fair_shares(()).await).await?;
        decode(pages.into_iter().flat_map(|page| page.rows).collect::<Vec<_>>())
    }

    pub async fn try_alerts(&self) -> Result<Vec<AlertTrial>, CallError> {
        decode(self.ask(false, (), async |mut stub, ()| stub.try_alerts(()).await).await?.trials)
    }

    pub async fn change_jobs(&self, changes: Vec<JobChange>) -> Result<Vec<JobRefusal>, CallError> {
        let repeatable = changes.iter().all(|change| match &change.edit {
            Edit::Signal(_) | Edit::Notify(_) => false,
            Edit::Update(settings) => !settings.is_relative(),
            _ => true,
        });
        let mut refusals = Vec::new();
        for changes in changes.chunks(limits::JOB_CHANGES) {
            let request = v1::JobChanges { changes: changes.to_vec().into_wire() };
            refusals.extend(
                self.ask(repeatable, request, async |mut stub, request| stub.change_jobs(request).await)
                    .await?
                    .refusals,
            );
        }
        decode(refusals)
    }

    pub async fn create_step(&self, step: StepRequest) -> Result<Grant, CallError> {
        let request: v1::StepRequest = step.into_wire();
        decode(self.ask(true, request, async |mut stub, request| stub.create_step(request).await).await?)
    }

    pub async fn cluster(&self) -> Result<Cluster, CallError> {
        let mut cluster = self.describe(v1::ClusterQuery { without_nodes: false }).await?;
        // Slurm's health scripts leave a node alone that someone else has drained, though that hold may lift any moment.
        if let Ok(checked) = std::env::var(CHECKED_NODE) {
            let is_shown = |hold: &Hold| matches!(hold.check(), None | Some(Check::Reboot | Check::Silence));
            let own = cluster.nodes.iter_mut().filter(|status| status.node.name.as_str() == checked);
            own.for_each(|status| status.node.holds.retain(is_shown));
        }
        Ok(cluster)
    }

    /// The cluster without its nodes, which is cheap however large it is.
    pub async fn site(&self) -> Result<Cluster, CallError> {
        self.describe(v1::ClusterQuery { without_nodes: true }).await
    }

    async fn describe(&self, query: v1::ClusterQuery) -> Result<Cluster, CallError> {
        decode(self.ask(true, query, async |mut stub, query| stub.describe_cluster(query).await).await?)
    }

    pub async fn change_nodes(&self, mut change: NodeChange) -> Result<Vec<String>, CallError> {
        change.edit = match (change.edit, std::env::var_os(CHECKED_NODE)) {
            (NodeEdit::Drain(reason), Some(_)) => NodeEdit::DrainItself(reason),
            (NodeEdit::Resume, Some(_)) => NodeEdit::ResumeItself,
            (edit, _) => edit,
        };
        // A second request could find the first one done, and reboot the node again.
        let is_repeatable = !matches!(change.edit, NodeEdit::Reboot(_));
        let request: v1::NodeChange = change.into_wire();
        Ok(self
            .ask(is_repeatable, request, async |mut stub, request| stub.change_nodes(request).await)
            .await?
            .objections)
    }

    pub async fn token(&self, wanted: TokenRequest) -> Result<String, CallError> {
        let request: v1::TokenRequest = wanted.into_wire();
        Ok(self.ask(true, request, async |mut stub, request| stub.create_token(request).await).await?.text)
    }

    pub async fn try_submission(&self, submission: Submission) -> Result<Trial, CallError> {
        let request: v1::Submission = submission.into_wire();
        decode(self.ask(true, request, async |mut stub, request| stub.try_submission(request).await).await?)
    }

    /// The script, arguments and environment of a batch job.
    pub async fn payload(&self, job: JobId) -> Result<Payload, CallError> {
        let request = v1::JobReference { job: job.0 };
        decode(self.ask(true, request, async |mut stub, request| stub.read_payload(request).await).await?)
    }

    pub async fn visit(&self, visit: Visit) -> Result<Grant, CallError> {
        let request: v1::Visit = visit.into_wire();
        decode(self.ask(true, request, async |mut stub, request| stub.visit_job(request).await).await?)
    }

    /// Gives the name of what was changed, which the controller chooses for a reservation that has none.
    pub async fn change_site(&self, change: SiteChange) -> Result<String, CallError> {
        let repeatable = change.verb == Verb::Update && !change.settings.is_relative();
        let request: v1::SiteChange = change.into_wire();
        Ok(self.ask(repeatable, request, async |mut stub, request| stub.change_site(request).await).await?.name)
    }

    pub async fn accounts(&self) -> Result<Accounts, CallError> {
        decode(self.ask(true, (), async |mut stub, ()| stub.list_accounts(()).await).await?)
    }

    pub async fn change_accounts(&self, change: AccountChange) -> Result<AccountReport, CallError> {
        let repeatable = change.is_trial || change.dump.is_some();
        let request: v1::AccountChange = change.into_wire();
        decode(self.ask(repeatable, request, async |mut stub, request| stub.change_accounts(request).await).await?)
    }

    /// Gives a sentence for each setting that takes a restart.
    pub async fn reconfigure(&self) -> Result<Vec<String>, CallError> {
        Ok(self.ask(true, (), async |mut stub, ()| stub.reconfigure(()).await).await?.warnings)
    }

    pub async fn statistics(&self, reset: bool) -> Result<Statistics, CallError> {
        let request = v1::StatisticsQuery { reset };
        decode(self.ask(true, request, async |mut stub, request| stub.read_statistics(request).await).await?)
    }

    /// For `--clusters`: this cluster's name, provided that the list names it alone, or says `all`.
    pub async fn check_clusters(&self, list: &str) -> Result<String, Failure> {
        let name = self.site().await?.name;
        check_cluster_names(list, &name).map(|()| name)
    }
}

/// Fails unless all in the list mean the cluster called `name`.
pub fn check_cluster_names(list: &str, name: &str) -> Result<(), Failure> {
    match list.split(',').find(|item| !item.eq_ignore_ascii_case(name) && !item.eq_ignore_ascii_case("all")) {
        Some(other) => {
            Err(Failure::new(format!("No cluster '{}' known by database; this is '{name}'", excerpt(other))))
        }
        None => Ok(()),
    }
}
