//! Notices when an `srun` is gone, so that its step or job does not hold nodes for nobody.
//!
//! Like heartbeats, attendance stays outside the core and the store: only its loss is an event.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use drover_model::api::Charge;
use drover_model::{Allocation, Check, Job, Node};
use drover_proto::v1;
use tonic::Streaming;

use super::Api;
use crate::core::Event;
use crate::engine::Input;

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// An srun that lives attends again within a second of being able to.
const SWEEPS_TO_WAIT: u32 = 3;
/// While an agent is away, so is the gateway of any srun on its host. A job waits this long for an agent too.
const SWEEPS_TO_WAIT_FOR_AN_AGENT: u32 = 60;

/// How many streams attend each charge. There are two while a new one takes over from one that broke unnoticed.
#[derive(Default)]
pub struct Attendance(Mutex<BTreeMap<Charge, u32>>);

impl Attendance {
    fn streams(&self) -> MutexGuard<'_, BTreeMap<Charge, u32>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Api {
    /// A stream that ends cleanly means that srun is gone. One that breaks may be the network's doing.
    pub(super) async fn hold_charge(self, charge: Charge, mut attendant: Streaming<v1::Charge>) {
        *self.attendance.streams().entry(charge).or_default() += 1;
        let ended_cleanly = matches!(attendant.message().await, Ok(None));
        {
            let mut streams = self.attendance.streams();
            if let Some(count @ 2..) = streams.remove(&charge) {
                streams.insert(charge, count - 1);
            }
        }
        if ended_cleanly {
            self.engine.send(Input::Event(Event::Abandoned(charge), None)).await;
        }
    }
}

/// Gives up the charges that have had no stream for some time.
pub async fn sweep(api: Api) {
    let mut missed: BTreeMap<Charge, u32> = BTreeMap::new();
    let mut last_limit = SWEEPS_TO_WAIT;
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(state) = api.engine.snapshot().ok().filter(|state| !state.is_deaf()) else {
            missed.clear();
            continue;
        };
        let is_awaited = |node: &Node| {
            node.is_silent() && (node.hold_of(Check::Silence).is_none() || state.jobs.on(&node.name).next().is_some())
        };
        let limit = if state.nodes().any(is_awaited) { SWEEPS_TO_WAIT_FOR_AN_AGENT } else { SWEEPS_TO_WAIT };
        // A node that has only just returned gives its sruns a fresh count.
        if std::mem::replace(&mut last_limit, limit) > limit {
            missed.clear();
        }
        let attended = api.attendance.streams().clone();
        let unattended = state.jobs.attended().flat_map(charges).filter(|charge| !attended.contains_key(charge));
        missed = unattended.map(|charge| (charge, missed.get(&charge).map_or(1, |count| count + 1))).collect();
        for (charge, _) in missed.iter().filter(|(_, count)| **count > limit) {
            api.engine.send(Input::Event(Event::Abandoned(*charge), None)).await;
        }
    }
}

fn charges(job: &Job) -> impl Iterator<Item = Charge> {
    let whole_job = (job.spec.batch.is_none() && job.spec.allocation != Some(Allocation::Detached)).then_some(None);
    let steps = job.steps().iter().filter(|step| Some(step.id) != job.main_step()).map(|step| Some(step.id));
    whole_job.into_iter().chain(steps).map(|step| Charge { attempt: job.attempt_id(), step })
}
