//! Runs the site's fence program, whose success says that nothing runs on a node any more.

use std::sync::Arc;

use drover_hooks::Hook;
use drover_model::config::Config;
use drover_model::variables::Variables;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::core::{Event, Fence};
use crate::engine::{Handle, Input};

static TURNS: Semaphore = Semaphore::const_new(32);

pub async fn run(fence: Fence, config: Arc<Config>, engine: Handle) {
    let _turn = TURNS.acquire().await;
    // The node may have come back while this waited, or another controller may lead.
    let is_due = engine.snapshot().is_ok_and(|state| fence.concerns(&state));
    let node = fence.node.clone();
    let run = move || {
        let mut variables = Variables::default();
        variables.set("SLURM_NODE_NAME", &node);
        let mut call = super::call_with_commands("fence", variables, &config);
        call.arguments = vec![node.as_str().into()];
        let program = config.reliability.fence_program.as_deref().unwrap_or_default();
        let hook = Hook::at(program, config.reliability.fence_timeout).map_err(|failure| failure.to_string())?;
        match hook.is_runnable() {
            true => hook.run_all(&call).map_err(|failure| failure.to_string()),
            false => Err(format!("there is no executable file at {program}")),
        }
    };
    let outcome = match is_due {
        true => spawn_blocking(run).await.unwrap_or_else(|error| Err(error.to_string())),
        false => Err("it was not run".into()),
    };
    engine.send(Input::Event(Event::Fenced { fence, failure: outcome.err() }, None)).await;
}
