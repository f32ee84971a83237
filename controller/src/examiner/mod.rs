//! The examiner has nodes probe each other, and brings the core its conclusions.
//!
//! Like heartbeats, probes stay outside the core and the store: only what they prove is an event.

mod inquiry;
mod pool;
mod routine;
mod switchboard;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_model::examination::{Bulletin, FabricTest};
use drover_model::probe::Depth;
use drover_model::{Job, Node, NodeName, Stage, hostlist};
use inquiry::Inquiry;
pub use routine::watch_over;
use switchboard::Switchboard;
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tonic::Status;

use crate::core::{Event, Occasion};
use crate::engine::Handle;

const TIME_TO_RECONNECT: Duration = Duration::from_secs(10);

/// What the tasks that probe have in common.
#[derive(Default)]
pub struct Examiner {
    pub switchboard: Switchboard,
    /// Of those that a person has asked for, with its end.
    pub last_test: std::sync::Mutex<Option<(drover_model::Timestamp, Arc<Bulletin>)>>,
    /// Held for a round of full probes, which would slow those of another inquiry.
    measuring: Mutex<()>,
}

/// Before an attempt begins, or after it has failed.
pub async fn examine_job(engine: Handle, job: Arc<Job>) {
    while job.stage() == Stage::Inquest && engine.snapshot().is_ok_and(|state| state.nodes().any(is_expected_back)) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let nodes = job.shares().iter().map(|share| share.node.clone()).collect();
    // If the database is away, the state is rebuilt and asks again.
    examine(&engine, FabricTest { nodes, depth: Depth::Light, partners: 1 }, Occasion::of(&job), |_, _| {}).await.ok();
}

/// A controller that has just started has heard from no node, and could probe none.
fn is_expected_back(node: &Node) -> bool {
    node.presence.vitals.is_none()
        && node.presence.silent_since.is_some_and(|since| crate::now().since(since) < TIME_TO_RECONNECT)
}

/// `test` names its nodes, sorted. It returns once the holds that follow are stored.
pub async fn examine(
    engine: &Handle,
    test: FabricTest,
    occasion: Occasion,
    tell_progress: impl Fn(usize, usize),
) -> Result<Bulletin, Status> {
    let (mut inquiry, absences) = {
        let state = engine.snapshot()?;
        let is_thorough = matches!(occasion, Occasion::ByHand(_)) || test.depth == Depth::Full;
        let ends = pool::gather(&state, &test.nodes, test.depth, is_thorough);
        let (limits, salt) = (state.config.health.probes.clone(), crate::now().0.unsigned_abs());
        let mut absent: BTreeMap<&str, Vec<&NodeName>> = BTreeMap::new();
        for node in test.nodes.iter().filter_map(|name| state.node(name)) {
            node.why_no_probe().into_iter().for_each(|why| absent.entry(why).or_default().push(&node.name));
        }
        let absences = absent.into_iter().map(|(why, names)| format!("{}: {why}", hostlist::compress(names)));
        (Inquiry::new(ends, test.depth, test.partners as usize, limits, salt), absences.collect())
    };

    let (mut done, size) = (0, inquiry.size());
    while let round @ [_, ..] = inquiry.next_round().as_slice() {
        let is_measuring = round.iter().any(|pair| pair.depth == Depth::Full);
        let _turn = if is_measuring { Some(engine.examiner.measuring.lock().await) } else { None };
        let mut probes = JoinSet::new();
        for &pair in round {
            let (engine, ends) = (engine.clone(), pair.ends.map(|end| inquiry.endpoint(end).clone()));
            probes.spawn(async move { (pair, engine.examiner.switchboard.probe(&engine, ends, pair.depth).await) });
        }
        let planned = size.max(done + round.len());
        tell_progress(done, planned);
        while let Some(ended) = probes.join_next().await {
            let (pair, upshot) = ended.map_err(|error| Status::internal(error.to_string()))?;
            inquiry.take(pair, upshot);
            done += 1;
            tell_progress(done, planned);
        }
    }

    let ports = inquiry.conclusions();
    engine.apply(Event::Examined { occasion, subjects: test.nodes, conclusions: ports.clone() }).await?;
    Ok(Bulletin { pairs: inquiry.results(), ports, absences, ..Bulletin::default() })
}
