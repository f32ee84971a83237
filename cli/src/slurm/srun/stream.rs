//! srun's stream to one node. If it breaks, as when an agent restarts, it is opened again and nothing is lost.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use drover_model::tasks::{Attach, FromTasks, Input, NumberedEvent, TaskEvent, ToTasks};
use drover_model::{AttemptId, Cause, NodeName, StepId};
use drover_transport::{describe, dial, is_transient};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tonic::Status;

use super::input::Pace;
use crate::client::{CallError, Client, JobWatch};
use crate::slurm::task_streams::News;

const RETRY_INTERVAL: Duration = Duration::from_millis(250);
const MENTION_AFTER: Duration = Duration::from_secs(5);
/// For a node that srun has never reached, as behind a firewall. Once the tasks run, the controller decides.
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);

pub struct NodeStream {
    pub client: Client,
    pub index: usize,
    pub node: NodeName,
    pub address: SocketAddr,
    pub attempt: AttemptId,
    pub step: StepId,
    pub attach: Attach,
    pub watch: JobWatch,
    pub events: mpsc::Sender<(usize, News)>,
    pub pace: Arc<Pace>,
}

/// What carries over from one connection to the next.
#[derive(Default)]
struct Position {
    has_attached: bool,
    next_event: u64,
    untaken_input: VecDeque<Input>,
    is_stopping: bool,
    failure: Option<drover_model::Exit>,
    /// Signals that came while there was no connection.
    unsent: Vec<ToTasks>,
}

impl Position {
    /// The mark of the input's end stays, as nothing acknowledges it.
    fn forget_input_before(&mut self, taken: u64) {
        self.untaken_input.retain(|input| input.data.is_empty() || input.offset + input.data.len() as u64 > taken);
    }

    /// Keeps what a new connection would have to send again, and says whether it did.
    fn keep(&mut self, message: &ToTasks) -> bool {
        match message {
            ToTasks::Input(input) => self.untaken_input.push_back(input.clone()),
            ToTasks::Stop => self.is_stopping = true,
            ToTasks::Fail(exit) => self.failure = Some(*exit),
            _ => return false,
        }
        true
    }
}

type Controls = mpsc::UnboundedReceiver<ToTasks>;

impl NodeStream {
    pub async fn run(mut self, mut controls: Controls) {
        let mut position = Position::default();
        let (mut broken_since, mut has_mentioned) = (None, false);
        loop {
            let Err(status) = self.converse(&mut position, &mut controls, &mut broken_since).await else { break };
            while let Ok(message) = controls.try_recv() {
                if !position.keep(&message) {
                    position.unsent.push(message);
                }
            }
            let broken_for = broken_since.get_or_insert_with(Instant::now).elapsed();
            let is_hopeless = !is_transient(&status)
                || position.is_stopping
                || (!position.has_attached && broken_for >= GIVE_UP_AFTER);
            if let Some(reason) = self.why_it_is_over().or_else(|| is_hopeless.then(|| explain(&status))) {
                self.events.send((self.index, News::Lost(reason))).await.ok();
                break;
            }
            if broken_for >= MENTION_AFTER && !std::mem::replace(&mut has_mentioned, true) {
                let notice = format!("srun: warning: still trying to reach {}: {}", self.node, explain(&status));
                self.events.send((self.index, News::Event(TaskEvent::Notice(notice)))).await.ok();
            }
            sleep(RETRY_INTERVAL).await;
            self.refresh_address().await;
        }
        self.pace.note(self.index, u64::MAX);
    }

    /// By the controller's account, why the step no longer runs on this node.
    fn why_it_is_over(&self) -> Option<String> {
        let job = match self.watch.latest() {
            Ok(job) => job?,
            Err(CallError::Refused(status)) => return Some(status.message().into()),
            Err(_) => return Some("the cluster has been shut down".into()),
        };
        let (Some(attempt), StepId::Number(number)) = (&job.attempt, self.step) else { return None };
        let has_left = attempt.next_step > number
            && attempt.step(self.step).is_none_or(|step| step.share_on(&self.node).is_none());
        match job.cause() {
            _ if job.attempt_id() != self.attempt => Some("the job was requeued".into()),
            // After a time limit the shepherd keeps the last output until it is fetched.
            Some(Cause::TimeLimit) if !has_left => None,
            Some(cause) => {
                Some(cause.detail().map_or_else(|| format!("the job is {}", cause.state().name()), String::from))
            }
            None => has_left.then(|| "the step has ended there".into()),
        }
    }

    async fn await_cause(&self) {
        let mut watch = self.watch.clone();
        let until_known = async {
            while self.why_it_is_over().is_none() && watch.next().await.is_ok() {
                sleep(RETRY_INTERVAL / 10).await;
            }
        };
        timeout(4 * RETRY_INTERVAL, until_known).await.ok();
    }

    async fn refresh_address(&mut self) {
        if let Ok(Ok(cluster)) = timeout(4 * RETRY_INTERVAL, self.client.cluster()).await {
            self.address = cluster.node(&self.node).and_then(|status| status.node.address).unwrap_or(self.address);
        }
    }

    /// Returns `Ok` after the node's last event.
    async fn converse(
        &self,
        position: &mut Position,
        controls: &mut Controls,
        broken_since: &mut Option<Instant>,
    ) -> Result<(), Status> {
        let mut call = self.client.call_node(&self.node, self.address, self.attach.clone()).await?;
        (position.has_attached, *broken_since) = (true, None);
        position.untaken_input.iter().for_each(|input| call.send(ToTasks::Input(input.clone())));
        position
            .is_stopping
            .then_some(ToTasks::Stop)
            .into_iter()
            .chain(position.unsent.drain(..))
            .for_each(|message| call.send(message));

        position.failure.into_iter().for_each(|exit| call.send(ToTasks::Fail(exit)));

        // While the printer has no room for an event, signals must still get through.
        let mut waiting: Option<NumberedEvent> = None;
        loop {
            tokio::select! {
                Some(message) = controls.recv() => {
                    position.keep(&message);
                    call.send(message);
                }
                message = call.next(), if waiting.is_none() => match message? {
                    FromTasks::Measured(_) | FromTasks::Exchanged(_) => {}
                    // The node has turned srun away, and the controller is about to hear why.
                    FromTasks::Event(event) if event.number == u64::MAX && position.next_event == 0 => {
                        self.await_cause().await;
                        return Err(Status::failed_precondition("the step was stopped there"));
                    }
                    FromTasks::Event(event) if event.number >= position.next_event => waiting = Some(event),
                    FromTasks::Event(_) => call.send(ToTasks::Received(position.next_event)),
                    FromTasks::InputTaken(taken) => {
                        position.forget_input_before(taken);
                        self.pace.note(self.index, taken);
                    }
                },
                Ok(room) = self.events.reserve(), if waiting.is_some() => {
                    let Some(NumberedEvent { number, event }) = waiting.take() else { continue };
                    let is_last = event == TaskEvent::Done;
                    room.send((self.index, News::Event(event)));
                    position.next_event = number.saturating_add(1);
                    call.send(ToTasks::Received(position.next_event));
                    if is_last {
                        break;
                    }
                }
            }
        }
        // The shepherd closes the stream once it has the acknowledgement.
        timeout(MENTION_AFTER, async { while call.next().await.is_ok() {} }).await.ok();
        Ok(())
    }
}

fn explain(status: &Status) -> String {
    match dial::never_connected(status) {
        true => "the controller or agent on this host, through which srun reaches the nodes, is not running".into(),
        false => describe(status),
    }
}
