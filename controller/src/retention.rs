//! Keeps the timeline, the ended jobs and the audit record within their ages.

use std::time::{Duration, Instant};

use drover_model::config::Config;

use crate::engine::Handle;
use crate::now;
use crate::store::Store;

const INTERVAL: Duration = Duration::from_secs(60);
/// The search for scripts and environments that no job uses reads every submission.
const SWEEP_INTERVAL: Duration = Duration::from_secs(6 * 3600);

pub async fn keep_tidy(engine: Handle, store: Store) {
    let mut last_sweep = None;
    loop {
        if let Ok(config) = engine.snapshot().map(|state| state.config)
            && let Err(error) = tidy(&engine, &store, &config, &mut last_sweep).await
        {
            tracing::warn!("cannot delete old records: {error:#}");
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn tidy(engine: &Handle, store: &Store, config: &Config, last_sweep: &mut Option<Instant>) -> anyhow::Result<()> {
    store.trim_timeline(now() - config.health.events.keep, config.health.events.limit).await?;
    if let Some(keep) = config.reliability.keep_audit {
        while let Some(discard) = store.old_deeds(now() - keep).await? {
            engine.discard(discard).await?;
        }
    }
    let Some(keep) = config.reliability.keep_jobs else { return Ok(()) };
    while let Some(discard) = store.old_jobs(now() - keep).await? {
        engine.discard(discard).await?;
    }
    if last_sweep.is_none_or(|at| at.elapsed() >= SWEEP_INTERVAL) {
        for discard in store.unused_contents().await? {
            engine.discard(discard).await?;
        }
        *last_sweep = Some(Instant::now());
    }
    Ok(())
}
