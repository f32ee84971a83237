//! The tasks that bring the core plans and the passing of time.

use std::time::{Duration, Instant};

use tokio::time::MissedTickBehavior;

use crate::core::Event;
use crate::engine::{Handle, Input};
use crate::now;

const TICK: Duration = Duration::from_millis(250);
const LONG_PASS: Duration = Duration::from_millis(2);
const LONGEST_REST: Duration = Duration::from_millis(500);

/// Plans whenever something has changed, on a snapshot, so that a long pass holds up no request.
pub async fn plan_on_changes(mut engine: Handle) {
    let mut planned_for = None;
    loop {
        let Ok(state) = engine.next_snapshot().await else {
            // A rebuilt state counts its revisions afresh.
            planned_for = None;
            tokio::time::sleep(TICK).await;
            continue;
        };
        if planned_for.replace(state.plan_revision) == Some(state.plan_revision) || !state.jobs.need_plans() {
            continue;
        }
        let (statistics, began) = (engine.statistics.clone(), Instant::now());
        let pass = move || {
            let proposal = state.plan(now());
            statistics.lock().note_pass(now(), began.elapsed(), state.jobs.queue_length() as u64);
            state.is_changed_by(&proposal.plan).then_some(proposal)
        };
        let outcome = tokio::task::spawn_blocking(pass).await;
        let (took, is_fruitful) = (began.elapsed(), matches!(&outcome, Ok(Some(it)) if !it.plan.starts.is_empty()));
        match outcome {
            Ok(None) => {}
            Ok(Some(proposal)) => drop(engine.apply(Event::Plan(proposal)).await),
            Err(error) => tracing::error!("a scheduling pass failed: {error}"),
        }
        // A full cluster to which jobs keep coming would keep a core busy for nothing.
        if !is_fruitful && took >= LONG_PASS {
            tokio::time::sleep(LONGEST_REST.min(4 * took)).await;
        }
    }
}

pub async fn tick(engine: Handle) {
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        engine.send(Input::Event(Event::Tick, None)).await;
    }
}
