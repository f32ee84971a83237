//! Store, then tell: the one task that feeds the core, commits what it changed, and only then lets anything out.

mod handle;
mod payloads;
mod thread;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_model::api::Edit;
use drover_model::config::Config;
use drover_model::dependency::{Dependency, Standing};
use drover_model::link::{Report, ToAgent};
use drover_model::{JobRef, NodeName};
use drover_transport::uptime;
pub use handle::{Handle, Input, Session};
use handle::{Reign, Reply};
pub use thread::run_apart;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use crate::alerts::Alerter;
use crate::core::{Answer, Core, Effects, Event, Outcome, State};
use crate::errands::{self, Errand};
use crate::leadership::Tenure;
use crate::store::{Epoch, Store, StoreError, Which};
use crate::{journal, now};

/// The most events that share one commit.
const BATCH: usize = 1024;
const COMMIT_DEADLINE: Duration = Duration::from_secs(30);
const RELOAD_DEADLINE: Duration = Duration::from_secs(120);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// A controller whose commits keep failing would renew the leases of some nodes and not of others, and the witnesses
/// would not step in for those.
const CALM_BEFORE_GRANTS: Duration = Duration::from_secs(2);

struct Link {
    session: Session,
    /// `None` once the link is being closed.
    orders: Option<mpsc::Sender<ToAgent>>,
}

pub struct Engine {
    store: Store,
    holder: String,
    reign: watch::Sender<Reign>,
    /// How many the connection to the database had had when the state was loaded.
    outages: u32,
    handle: Handle,
    core: Core,
    links: HashMap<NodeName, Link>,
    inputs: mpsc::Receiver<Input>,
    snapshots: watch::Sender<Option<State>>,
    errands: mpsc::UnboundedSender<Errand>,
    chores: errands::chores::Runner,
    alerter: Alerter,
}

async fn load_core(store: &Store, file: Arc<Config>) -> Result<Core, StoreError> {
    let past = store.job_ends(now() - file.health.lemons.memory()).await?;
    let stored = store.load().await?;
    let mut core = Core::restore(now(), file, stored);
    core.recall_scores(past);
    Ok(core)
}

impl Engine {
    pub async fn start(
        store: Store,
        config: Arc<Config>,
        holder: String,
        tenure: Tenure,
    ) -> Result<(Engine, Handle), StoreError> {
        let outages = tenure.outages();
        let epoch = if store.is_sqlite() { store.lead(&holder).await? } else { store.lead_again(&holder).await? };
        let core = load_core(&store, config).await?;
        let (sender, inputs) = mpsc::channel(4 * BATCH);
        let snapshots = watch::Sender::new(Some(core.state().clone()));
        let reign = watch::Sender::new(Reign { epoch, grants_from: uptime() });
        let (statistics, examiner, connections, payloads) = Default::default();
        let handle = Handle {
            inputs: sender,
            snapshots: snapshots.subscribe(),
            reign: reign.subscribe(),
            tenure,
            statistics,
            examiner,
            connections,
            payloads,
        };
        let (errands, queued) = mpsc::unbounded_channel();
        tokio::spawn(errands::run(queued, handle.clone(), store.clone()));
        let engine = Engine {
            store: store.ahead_of_readers().keeping_the_writer(),
            holder,
            reign,
            outages,
            handle: handle.clone(),
            links: HashMap::new(),
            inputs,
            snapshots,
            errands,
            chores: errands::chores::Runner::new(&core.state().config.state_dir, handle.clone()),
            alerter: Alerter::start(core.state().config.clone()),
            core,
        };
        Ok((engine, handle))
    }

    /// Runs until another controller takes over.
    pub async fn run(mut self) -> Result<(), StoreError> {
        let (mut batch, tenure) = (Vec::new(), self.handle.tenure.clone());
        while self.inputs.recv_many(&mut batch, BATCH).await > 0 {
            let outage = tenure.outage_after(self.outages);
            let outcome = tokio::select! {
                biased;
                () = outage => Err(StoreError::Timeout),
                turn = timeout(COMMIT_DEADLINE, self.turn(std::mem::take(&mut batch))) => turn.unwrap_or(Err(StoreError::Timeout)),
            };
            if let Err(error) = outcome {
                batch.clear();
                tracing::error!("a commit failed, so the state will be read again: {error}");
                self.rebuild().await?;
            }
        }
        Ok(())
    }

    fn epoch(&self) -> Epoch {
        self.reign.borrow().epoch
    }

    /// On an error the replies are dropped, which tells their callers to ask again.
    async fn turn(&mut self, batch: Vec<Input>) -> Result<(), StoreError> {
        let before = self.core.state().clone();
        let (mut events, mut replies, mut discards) = (Vec::new(), Vec::new(), Vec::new());
        for input in batch {
            if let Input::Discard(discard, reply) = input {
                discards.push(discard);
                replies.push((reply, Ok(Answer::Done)));
                continue;
            }
            match (self.admit(input), events.last_mut()) {
                (Some((Event::Report { node, report: Report::Attempt(report) }, None)), last) => match last {
                    Some((Event::Progress(reports), None)) => reports.push((node, report)),
                    _ => events.push((Event::Progress(vec![(node, report)]), None)),
                },
                (other, _) => events.extend(other),
            }
        }
        self.look_up_keys(events.iter_mut().map(|(event, _)| event.substance())).await?;
        for (mut event, reply) in events {
            self.look_up_the_past(event.substance()).await?;
            let answer = self.core.apply(now(), event);
            replies.extend(reply.map(|reply| (reply, answer)));
        }
        let effects = self.core.take_effects();
        if !effects.changes.is_empty() {
            self.store.commit(self.epoch(), &effects.changes).await?;
        }
        for discard in discards {
            self.store.discard(self.epoch(), &discard).await?;
        }
        // Not every order follows a commit, which would have checked the epoch.
        self.handle.tenure.held().await;
        if self.core.state().revision != before.revision {
            self.snapshots.send_replace(Some(self.core.state().clone()));
        }
        self.tell(effects);
        for (reply, answer) in replies {
            reply.send(answer).ok();
        }
        self.store.give_back_writer().await;
        Ok(())
    }

    fn tell(&mut self, effects: Effects) {
        journal::log(&effects.changes);
        self.alerter.tell(&effects.changes.timeline, &self.core.state().config);
        // A machine that has been replaced or dismissed must not go on speaking for its name.
        for void in effects.changes.roster.void_keys.iter().filter_map(|(void, is_new)| is_new.then_some(void)) {
            self.links.entry(void.name.clone()).and_modify(|link| link.orders = None);
            self.handle.connections.close(&void.name, &void.key);
        }
        for receipt in effects.changes.submissions {
            receipt.payload.into_iter().for_each(|payload| self.handle.payloads.keep(receipt.job, payload));
        }
        let orders = effects.orders.into_iter().map(|(node, order)| (node, ToAgent::Order(order)));
        let directives = effects.directives.into_iter().map(|(node, it)| (node, ToAgent::Directive(it)));
        for (node, order) in directives.chain(orders) {
            self.send(&node, order);
        }
        effects.chores.into_iter().for_each(|chore| self.chores.start(chore));
        for notice in effects.notices {
            self.errands.send((notice, self.core.state().config.clone())).ok();
        }
        for fence in effects.fences {
            tokio::spawn(errands::fence::run(fence, self.core.state().config.clone(), self.handle.clone()));
        }
    }

    /// A link that cannot keep up is closed. The inventory of the next one makes up for what is dropped.
    fn send(&mut self, node: &NodeName, message: ToAgent) {
        if let Some(link) = self.links.get_mut(node) {
            link.orders.take_if(|orders| orders.try_send(message).is_err());
        }
    }

    async fn look_up_keys(&self, events: impl Iterator<Item = &mut Event>) -> Result<(), StoreError> {
        let (mut keys, mut answers) = (Vec::new(), Vec::new());
        for event in events {
            if let Event::Submit { owner, submission, past } = event {
                keys.push((owner.uid, submission.key.as_str()));
                answers.push(&mut past.earlier);
            }
        }
        answers.into_iter().zip(self.store.jobs_with_keys(&keys).await?).for_each(|(answer, job)| *answer = job);
        Ok(())
    }

    /// It is done here, between commits, so that no job can end unseen between the look-up and the event.
    async fn look_up_the_past(&self, event: &mut Event) -> Result<(), StoreError> {
        match event {
            Event::Submit { submission, past, .. } => {
                past.outcomes = self.outcomes_for(submission.dependency.iter()).await?;
            }
            Event::ChangeJob { change, past, .. } => match &change.edit {
                Edit::Update(settings) => past.outcomes = self.outcomes_for(settings.dependency().iter()).await?,
                Edit::Requeue(_) if self.core.state().jobs.named(&change.target()).next().is_none() => {
                    for ids in self.store.ids_named(&[change.target()]).await?.chunks(Store::PAGE) {
                        let records = self.store.records(ids, Which::default()).await?;
                        past.ended.extend(records.into_iter().map(|record| record.job));
                    }
                    let waiting = past.ended.iter().filter(|job| job.dependency_standing() == Standing::Open);
                    let dependencies: Vec<&Dependency> = waiting.flat_map(|job| &job.dependency).collect();
                    past.outcomes = self.outcomes_for(dependencies.into_iter()).await?;
                }
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }

    async fn outcomes_for(&self, dependencies: impl Iterator<Item = &Dependency>) -> Result<Vec<Outcome>, StoreError> {
        let is_live_and_alone = |id| self.core.state().jobs.get(id).is_some_and(|job| job.array.is_none());
        let named: Vec<JobRef> =
            dependencies.flat_map(Dependency::jobs).filter(|named| !is_live_and_alone(named.id)).cloned().collect();
        self.store.outcomes(&named).await
    }

    fn admit(&mut self, input: Input) -> Option<(Event, Option<Reply>)> {
        match input {
            Input::Event(event, reply) => Some((event, reply)),
            Input::Discard(..) => None,
            Input::Direct(node, directive) => {
                self.send(&node, ToAgent::Directive(directive));
                None
            }
            Input::LinkOpened { node, session, orders, inventory } => {
                self.links.insert(node.clone(), Link { session, orders: Some(orders) });
                Some((Event::Report { node, report: Report::Inventory(inventory) }, None))
            }
            Input::FromLink { node, session, event } => {
                self.links.get(&node).is_some_and(|link| link.session == session).then_some((event, None))
            }
        }
    }

    /// The core is ahead of the store by a commit that may or may not have landed, so it is thrown away.
    async fn rebuild(&mut self) -> Result<(), StoreError> {
        self.snapshots.send_replace(None);
        self.links.clear();
        let mut last_complaint = String::new();
        self.core = loop {
            tokio::time::sleep(RETRY_INTERVAL).await;
            while self.inputs.try_recv().is_ok() {}
            if !self.handle.tenure.is_held() {
                continue;
            }
            self.outages = self.handle.tenure.outages();
            let file = self.core.state().file.clone();
            let reload = async {
                self.store.reconnect()?;
                Ok((self.store.lead_again(&self.holder).await?, load_core(&self.store, file).await?))
            };
            let outcome = tokio::select! {
                reloaded = timeout(RELOAD_DEADLINE, reload) => reloaded.unwrap_or(Err(StoreError::Timeout)),
                () = self.handle.tenure.outage_after(self.outages) => Err(StoreError::Timeout),
            };
            match outcome {
                Ok((epoch, core)) => {
                    self.reign.send_replace(Reign { epoch, grants_from: uptime() + CALM_BEFORE_GRANTS });
                    break core;
                }
                Err(StoreError::Replaced) => return Err(StoreError::Replaced),
                Err(error) if error.to_string() == last_complaint => {}
                Err(error) => {
                    last_complaint = error.to_string();
                    tracing::error!("waiting for the database: {error}");
                }
            }
        };
        self.snapshots.send_replace(Some(self.core.state().clone()));
        tracing::info!("the database is back");
        Ok(())
    }
}
