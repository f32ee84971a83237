//! The engine has a thread to itself, so it never waits behind the tasks of thousands of links.
//!
//! It loads the state there too. The allocator has an arena for each thread, and what loaded jobs give back when they end
//! is of use only to the thread that loaded them.

use anyhow::Context;
use tokio::sync::oneshot;

use super::{Engine, Handle};

const PANICKED: &str = "the engine has panicked";

/// Returns once the engine has started, with what waits for its end. A start that nobody waits for is given up.
pub async fn run_apart(
    starting: impl Future<Output = anyhow::Result<(Engine, Handle)>> + Send + 'static,
) -> anyhow::Result<(Handle, impl Future<Output = anyhow::Result<()>>)> {
    let ((mut tell_start, start), (tell_end, end)) = (oneshot::channel(), oneshot::channel());
    let life = async move {
        let started = tokio::select! {
            started = starting => started,
            () = tell_start.closed() => return,
        };
        match started {
            Ok((engine, handle)) => {
                tell_start.send(Ok(handle)).ok();
                tell_end.send(engine.run().await).ok();
            }
            Err(error) => drop(tell_start.send(Err(error))),
        }
    };
    let runtime = tokio::runtime::Handle::current();
    std::thread::Builder::new().name("engine".into()).spawn(move || runtime.block_on(life))?;
    Ok((start.await.context(PANICKED)??, async { Ok(end.await.context(PANICKED)??) }))
}
