//! The service that commands call. Each method checks the caller, converts the request, and hands it on.

use drover_model::api::{
    Charge, HistoryQuery, JobChange, JobFilter, JobRefusal, NodeChange, SiteChange, Statistics, Visit,
};
use drover_model::checkup::Greeting;
use drover_model::output::OutputVisit;
use drover_model::tasks::Access;
use drover_model::{Job, JobId, JobState, Refusal, StepRequest, limits};
use drover_proto::v1::controller_server::Controller;
use drover_proto::{Wire, refused, v1};
use tokio::task::spawn_blocking;
use tonic::{Request, Response, Status, Streaming};

use super::access::{Person, person};
use super::{Api, Stream, cluster, mismatch, users};
use crate::core::{Answer, Event, Precedents, RosterEvent};
use crate::now;
use crate::statistics::Timer;
use crate::store::Which;

/// So many changes of one request are queued for the core at a time, and other people's go in between.
const CHANGES_AT_ONCE: usize = 1024;

type Reply<T> = Result<Response<T>, Status>;

fn read<W, T: Wire<W>>(request: Request<W>) -> Result<T, Status> {
    Ok(T::from_wire(request.into_inner())?)
}

fn reply<W>(answer: impl Wire<W>) -> Reply<W> {
    Ok(Response::new(answer.into_wire()))
}

#[tonic::async_trait]
impl Controller for Api {
    type ListJobsStream = Stream<v1::JobPage>;
    type HistoryStream = Stream<v1::RecordPage>;
    type ReportUsageStream = Stream<v1::UsageReport>;
    type ReadTimelineStream = Stream<v1::TimelinePage>;
    type ReadAuditStream = Stream<v1::AuditPage>;
    type ListFairSharesStream = Stream<v1::FairSharePage>;
    type WatchJobStream = Stream<v1::Job>;
    type AttendStream = Stream<v1::Job>;
    type TestFabricStream = Stream<v1::Bulletin>;

    async fn submit(&self, request: Request<v1::Submission>) -> Reply<v1::Submitted> {
        let is_batch = request.get_ref().payload.is_some();
        let kind = if is_batch { "REQUEST_SUBMIT_BATCH_JOB" } else { "REQUEST_RESOURCE_ALLOCATION" };
        let (caller, _timer) = self.caller(&request, kind)?;
        reply(self.take_submission(caller, read(request)?).await?)
    }

    async fn try_submission(&self, request: Request<v1::Submission>) -> Reply<v1::Trial> {
        let (caller, _timer) = self.caller(&request, "REQUEST_JOB_WILL_RUN")?;
        let mut submission = read(request)?;
        self.screen(&caller, &mut submission).await?;
        let state = self.engine.snapshot()?;
        caller.keep_to_groups(&state, &mut submission.spec).await.map_err(refused)?;
        let trial = spawn_blocking(move || state.try_out(caller.user, submission, now()));
        reply(trial.await.map_err(|_| mismatch())?.map_err(refused)?)
    }

    async fn read_payload(&self, request: Request<v1::JobReference>) -> Reply<v1::Payload> {
        let (caller, _timer) = self.caller(&request, "REQUEST_BATCH_SCRIPT")?;
        let record = self.store.records(&[JobId::from_wire(request.into_inner().job)?], Which::default()).await?.pop();
        let job = caller.view(&self.engine.snapshot()?, record.ok_or_else(|| refused(Refusal::UnknownJob))?.job)?;
        caller.may_look_into(&job).map_err(refused)?;
        if !caller.user.is(&job.owner) {
            self.engine.record(caller.deed("read script", job.id, format!("Owner={}", job.owner.name))).await?;
        }
        match job.spec.batch {
            Some(_) => reply(self.store.payload(job.family()).await?),
            None => Err(refused(Refusal::invalid("Job script not specified: it is not a batch job"))),
        }
    }

    async fn list_jobs(&self, request: Request<v1::JobFilter>) -> Reply<Self::ListJobsStream> {
        let (caller, _timer) = self.caller(&request, "REQUEST_JOB_INFO")?;
        let filter: JobFilter = read(request)?;
        filter.check_limits().map_err(refused)?;
        Ok(Response::new(self.job_pages(caller, filter)))
    }

    async fn history(&self, request: Request<v1::HistoryQuery>) -> Reply<Self::HistoryStream> {
        let (caller, _timer) = self.caller(&request, "DBD_GET_JOBS_COND")?;
        let query: HistoryQuery = read(request)?;
        query.filter.check_limits().map_err(refused)?;
        Ok(Response::new(self.record_pages(caller, query)))
    }

    async fn report_usage(&self, request: Request<v1::UsageQuery>) -> Reply<Self::ReportUsageStream> {
        let (caller, _timer) = self.caller(&request, "DBD_GET_ASSOC_USAGE")?;
        Ok(Response::new(self.usage_pages(caller, read(request)?)))
    }

    async fn read_timeline(&self, request: Request<v1::TimelineQuery>) -> Reply<Self::ReadTimelineStream> {
        let (caller, _timer) = self.caller(&request, "DBD_GET_EVENTS")?;
        self.timeline_pages(caller, read(request)?).map(Response::new)
    }

    async fn read_audit(&self, request: Request<v1::AuditQuery>) -> Reply<Self::ReadAuditStream> {
        let (caller, _timer) = self.caller(&request, "DBD_GET_TXN")?;
        caller.may_operate("read the audit record").map_err(refused)?;
        self.audit_pages(read(request)?).map(Response::new)
    }

    async fn try_alerts(&self, request: Request<()>) -> Reply<v1::AlertTrials> {
        let caller = person(&request)?;
        caller.may_administer("send a test alert").map_err(refused)?;
        let config = self.engine.snapshot()?.config;
        if !config.health.alerts.are_wanted() {
            let advice = "set webhook or program under [health.alerts], and run `scontrol reconfigure`";
            return Err(refused(Refusal::invalid(format!("Alerts go nowhere: {advice}"))));
        }
        self.engine.record(caller.deed("test alerts", "", "")).await?;
        let trials = crate::alerts::try_out(&config, &caller.user.name).await;
        Ok(Response::new(v1::AlertTrials { trials: trials.into_wire() }))
    }

    async fn watch_job(&self, request: Request<v1::JobReference>) -> Reply<Self::WatchJobStream> {
        Ok(Response::new(self.job_updates(person(&request)?, JobId::from_wire(request.into_inner().job)?)))
    }

    async fn attend(&self, request: Request<Streaming<v1::Charge>>) -> Reply<Self::AttendStream> {
        let caller = person(&request)?;
        let mut attendant = request.into_inner();
        let charge = Charge::from_wire(attendant.message().await?)?;
        if let Ok(job) = self.snapshot_showing(&caller, charge.attempt.job).await?.live_job(charge.attempt.job) {
            caller.may_act_as_owner_of(job).map_err(refused)?;
            tokio::spawn(self.clone().hold_charge(charge, attendant));
        }
        Ok(Response::new(self.job_updates(caller, charge.attempt.job)))
    }

    async fn change_jobs(&self, request: Request<v1::JobChanges>) -> Reply<v1::JobRefusals> {
        let (caller, _timer) = self.caller(&request, "REQUEST_UPDATE_JOB")?;
        let state = self.engine.snapshot()?;
        limits::check_count("changes", request.get_ref().changes.len(), limits::JOB_CHANGES).map_err(refused)?;
        let mut changes = Vec::<JobChange>::from_wire(request.into_inner().changes)?.into_iter();
        let (mut answers, mut refusals) = (Vec::new(), Vec::new());
        while changes.len() > 0 {
            // Many are queued before any is awaited, so that they share commits.
            for mut change in changes.by_ref().take(CHANGES_AT_ONCE) {
                let (job, past) = (change.target(), Precedents::default());
                match self.screen_change(&state, &caller, &mut change).await? {
                    Ok((by, deed)) => {
                        let event = Event::ChangeJob { by, change, past }.recorded_as(deed);
                        answers.push((job, self.engine.queue(event).await));
                    }
                    Err(refusal) => refusals.push(JobRefusal { job, refusal }),
                }
            }
            for (job, answer) in answers.drain(..) {
                refusals.extend(answer.await?.err().map(|refusal| JobRefusal { job, refusal }));
            }
        }
        Ok(Response::new(v1::JobRefusals { refusals: refusals.into_wire() }))
    }

    async fn create_step(&self, request: Request<v1::StepRequest>) -> Reply<v1::Grant> {
        let (caller, _timer) = self.caller(&request, "REQUEST_JOB_STEP_CREATE")?;
        let step: StepRequest = read(request)?;
        let state = self.snapshot_showing(&caller, step.job).await?;
        state.live_job(step.job).and_then(|job| caller.may_act_as_owner_of(job)).map_err(refused)?;
        let Answer::Step(job, id) = self.engine.apply(Event::CreateStep(Box::new(step))).await? else {
            return Err(mismatch());
        };
        let step = job.steps().iter().find(|step| step.id == id).ok_or_else(mismatch)?.clone();
        reply(self.grant(&self.engine.snapshot()?, &job, step, &job.owner, Access::Run).map_err(refused)?)
    }

    async fn visit_job(&self, request: Request<v1::Visit>) -> Reply<v1::Grant> {
        let (caller, _timer) = self.caller(&request, "REQUEST_STEP_LAYOUT")?;
        let visit: Visit = read(request)?;
        reply(self.grant_visit(&self.snapshot_showing(&caller, visit.job).await?, &caller, visit).map_err(refused)?)
    }

    async fn visit_output(&self, request: Request<v1::OutputVisit>) -> Reply<v1::OutputTicket> {
        let (caller, _timer) = self.caller(&request, "REQUEST_STEP_LAYOUT")?;
        let (OutputVisit { job, is_stderr }, state) = (read(request)?, self.engine.snapshot()?);
        let record = self.store.records(&[job], Which::default()).await?.pop();
        let job = caller.view(&state, record.ok_or_else(|| refused(Refusal::UnknownJob))?.job)?;
        reply(
            caller
                .may_act_as_owner_of(&job)
                .and_then(|()| self.grant_output(&state, &job, is_stderr))
                .map_err(refused)?,
        )
    }

    async fn greet(&self, request: Request<()>) -> Reply<v1::Greeting> {
        let _counted = self.caller(&request, "REQUEST_PING")?;
        reply(Greeting::at(now()))
    }

    async fn create_pass(&self, request: Request<v1::PassRequest>) -> Reply<v1::IssuedPass> {
        let (caller, _timer) = self.caller(&request, "REQUEST_AUTH_TOKEN")?;
        reply(self.issue_pass(&caller, read(request)?).await?)
    }

    async fn describe_cluster(&self, request: Request<v1::ClusterQuery>) -> Reply<v1::Cluster> {
        let with_nodes = !request.get_ref().without_nodes;
        let (caller, _timer) =
            self.caller(&request, if with_nodes { "REQUEST_NODE_INFO" } else { "REQUEST_PARTITION_INFO" })?;
        reply(cluster::describe(&self.engine.snapshot()?, &caller, self.started, with_nodes))
    }

    async fn list_fair_shares(&self, request: Request<()>) -> Reply<Self::ListFairSharesStream> {
        let (caller, _timer) = self.caller(&request, "REQUEST_SHARE_INFO")?;
        self.fair_share_pages(caller).map(Response::new)
    }

    async fn change_site(&self, request: Request<v1::SiteChange>) -> Reply<v1::SiteChanged> {
        let (caller, _timer) = self.caller(&request, "REQUEST_UPDATE_PARTITION")?;
        let deed = "change a partition, a reservation or a node";
        let is_for_operators = request.get_ref().kind() == v1::SiteKind::Reservation;
        let right = if is_for_operators { caller.may_operate(deed) } else { caller.may_administer(deed) };
        right.map_err(refused)?;
        let (change, state): (SiteChange, _) = (read(request)?, self.engine.snapshot()?);
        let deed = caller.deed_on_site(&change);
        let checked = spawn_blocking(move || users::check_reservation(&state, &change).map(|()| change));
        let change = checked.await.map_err(|_| mismatch())?.map_err(refused)?;
        match self.engine.apply_recorded(deed, Event::ChangeSite(change)).await? {
            Answer::Name(name) => Ok(Response::new(v1::SiteChanged { name })),
            _ => Err(mismatch()),
        }
    }

    async fn list_accounts(&self, request: Request<()>) -> Reply<v1::Accounts> {
        let (caller, _timer) = self.caller(&request, "DBD_GET_ASSOCS")?;
        let state = self.engine.snapshot()?;
        spawn_blocking(move || reply(caller.view_of_accounts(&state))).await.map_err(|_| mismatch())?
    }

    async fn change_accounts(&self, request: Request<v1::AccountChange>) -> Reply<v1::AccountReport> {
        let (caller, _timer) = self.caller(&request, "DBD_MODIFY_ASSOCS")?;
        reply(self.edit_accounts(caller, read(request)?).await?)
    }

    async fn reconfigure(&self, request: Request<()>) -> Reply<v1::Reconfigured> {
        let (caller, _timer) = self.caller(&request, "REQUEST_RECONFIGURE")?;
        caller.may_administer("reconfigure the cluster").map_err(refused)?;
        let (source, current) = (self.source.clone(), self.engine.snapshot()?.file);
        let read = spawn_blocking(move || source.reload(&current)).await.map_err(|_| mismatch())?;
        let (file, mut warnings) =
            read.map_err(|error| refused(Refusal::invalid(format!("{error:#}; the old settings stay"))))?;
        warnings.extend(crate::configuration::idle_entries(&file, &self.engine.snapshot()?));
        let deed = caller.deed("reconfigure", "", cluster::differences(&self.engine.snapshot()?.file, &file));
        self.engine.apply_recorded(deed, Event::Reconfigure(file.into())).await?;
        Ok(Response::new(v1::Reconfigured { warnings }))
    }

    async fn read_statistics(&self, request: Request<v1::StatisticsQuery>) -> Reply<v1::Statistics> {
        let (caller, _timer) = self.caller(&request, "REQUEST_STATS_INFO")?;
        if request.into_inner().reset {
            caller.may_administer("reset the statistics").map_err(refused)?;
            self.engine.record(caller.deed("reset statistics", "", "")).await?;
            self.engine.statistics.reset();
        }
        let (state, mut counts) = (self.engine.snapshot()?, self.engine.statistics.lock().clone());
        caller.censor_statistics(&state.config, &mut counts);
        let count = |wanted| state.jobs.all().filter(|job| job.state() == wanted).map(Job::count).map(u64::from).sum();
        reply(Statistics { pending: count(JobState::Pending), running: count(JobState::Running), ..counts })
    }

    async fn test_fabric(&self, request: Request<v1::FabricTest>) -> Reply<Self::TestFabricStream> {
        let caller = person(&request)?;
        caller.may_administer("test the fabric").map_err(refused)?;
        self.run_fabric_test(read(request)?, caller).await.map(Response::new)
    }

    async fn change_nodes(&self, request: Request<v1::NodeChange>) -> Reply<v1::NodeObjections> {
        let (caller, _timer) = self.caller(&request, "REQUEST_UPDATE_NODE")?;
        let change: NodeChange = read(request)?;
        caller.may_change_nodes(&change).map_err(refused)?;
        let deed = caller.deed_on_nodes(&change);
        let event = Event::ChangeNodes { is_administrator: caller.is_administrator(), by: caller.user, change };
        match self.engine.apply(event.recorded_as(deed)).await? {
            Answer::Objections(objections) => Ok(Response::new(v1::NodeObjections { objections })),
            _ => Err(mismatch()),
        }
    }

    async fn create_token(&self, request: Request<v1::TokenRequest>) -> Reply<v1::Token> {
        let caller = person(&request)?;
        caller.may_administer("make a token").map_err(refused)?;
        Ok(Response::new(v1::Token { text: self.make_token(&caller, read(request)?).await?.to_string() }))
    }

    async fn list_hosts(&self, request: Request<()>) -> Reply<v1::HostListing> {
        person(&request)?.may_administer("list hosts and tokens").map_err(refused)?;
        reply(self.host_listing(&self.engine.snapshot()?))
    }

    async fn change_hosts(&self, request: Request<v1::HostChange>) -> Reply<v1::HostsChanged> {
        let caller = person(&request)?;
        caller.may_administer("remove or revoke a host or a token").map_err(refused)?;
        let change = read(request)?;
        let deed = caller.deed_on_hosts(&change);
        let event = Event::Roster(RosterEvent::Change { by: caller.user.name, change });
        match self.engine.apply_recorded(deed, event).await? {
            Answer::Objections(warnings) => Ok(Response::new(v1::HostsChanged { warnings })),
            _ => Err(mismatch()),
        }
    }
}

impl Api {
    /// `kind` is Slurm's name for such a call, under which `sdiag` counts it.
    fn caller<T>(&self, request: &Request<T>, kind: &'static str) -> Result<(Person, Timer), Status> {
        let caller = person(request)?;
        let timer = self.engine.statistics.time(kind, &caller.user);
        Ok((caller, timer))
    }
}
