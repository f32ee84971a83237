//! The site's programs that the controller runs: its own prolog and epilog, the mail program and the submit filter.

pub mod chores;
pub mod fence;
pub mod filter;
mod letter;
mod mail;

use std::sync::Arc;
use std::time::Duration;

use drover_hooks::{Call, Hook, SYSTEM_PATH};
use drover_model::config::Config;
use drover_model::variables::{self, Variables};
use drover_model::{Job, Stage};
use drover_transport::daemon::GATEWAY_SOCKET;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::spawn_blocking;

use crate::COMMANDS_DIR;
use crate::core::{Event, Happening, Notice, State};
use crate::engine::{Handle, Input};
use crate::store::Store;

/// Each prolog and epilog takes a thread. Slow ones must leave some for the submit filter and for reconfiguring.
static TURNS: Semaphore = Semaphore::const_new(256);

/// A notice, with the configuration that was in force for it.
pub type Errand = (Notice, Arc<Config>);

pub async fn run(mut errands: mpsc::UnboundedReceiver<Errand>, engine: Handle, store: Store) {
    let post = mail::Post::open(store);
    while let Some((notice, config)) = errands.recv().await {
        engine.statistics.count(&notice);
        match notice.happening {
            Happening::NeedsProbes => drop(tokio::spawn(crate::examiner::examine_job(engine.clone(), notice.job))),
            Happening::NeedsHook => drop(tokio::spawn(run_hook(notice.job, config, engine.clone()))),
            _ => post.consider(notice, config),
        }
    }
}

async fn run_hook(job: Arc<Job>, config: Arc<Config>, engine: Handle) {
    let (attempt, stage, watcher) = (job.attempt_id(), job.stage(), engine.clone());
    // A job that is cancelled does not wait for its prolog.
    let is_moot = move || {
        let has_ending = |state: State| state.jobs.get(attempt.job).is_some_and(|job| job.ending.is_some());
        stage == Stage::Prolog && watcher.snapshot().is_ok_and(has_ending)
    };
    let run = move || {
        let (path, context, timeout) = match stage {
            Stage::Prolog => (&config.controller_prolog, "prolog_slurmctld", config.node_hooks.prolog_timeout),
            _ => (&config.controller_epilog, "epilog_slurmctld", config.node_hooks.epilog_timeout),
        };
        let ran = Hook::at(path.as_ref()?, timeout)
            .and_then(|hook| hook.unless(is_moot).run_all(&call_for(context, &job, &config)));
        ran.err().map(|failure| failure.to_string())
    };
    let _turn = TURNS.acquire().await;
    let failure = spawn_blocking(run).await.unwrap_or_else(|error| Some(error.to_string()));
    if let Some(failure) = &failure {
        tracing::warn!("for job {}: {failure}", attempt.job);
    }
    engine.send(Input::Event(Event::HookEnded { attempt, stage, failure }, None)).await;
}

/// This may wait for the user directory.
fn call_for(context: &str, job: &Job, config: &Config) -> Call {
    let gid = job.owner.gid;
    let group = drover_transport::directory::ask(move || nix::unistd::Group::from_gid(gid.into())).ok().flatten();
    let mut variables = Variables(variables::for_hook(&config.cluster, job, None));
    variables.set_or_remove("SLURM_JOB_GROUP", group.map(|group| group.name));
    call_with_commands(context, variables, config)
}

/// The program can call this cluster's commands.
pub fn call_with_commands(context: &str, mut variables: Variables, config: &Config) -> Call {
    variables.set(variables::GATEWAY, config.state_dir.join(GATEWAY_SOCKET).display());
    variables.set("PATH", format!("{}:{SYSTEM_PATH}", config.state_dir.join(COMMANDS_DIR).display()));
    Call::with(context, variables.0)
}

/// These are not errors, because a program may be installed later.
pub fn doubts(config: &Config) -> impl Iterator<Item = String> {
    let programs = [
        ("controller_prolog", &config.controller_prolog),
        ("controller_epilog", &config.controller_epilog),
        ("submit_filter", &config.submit_filter),
        ("mail_program", &config.mail_program),
        ("fence_program", &config.reliability.fence_program),
        ("health.alerts.program", &config.health.alerts.program),
    ];
    let programs = programs.into_iter().map(|(key, path)| (key, path.as_ref()));
    programs.chain(chores::programs(config)).filter_map(|(key, path)| {
        let path = path?;
        let is_runnable = Hook::at(path, Duration::ZERO).is_ok_and(|hook| hook.is_runnable());
        (!is_runnable).then(|| format!("{key}: there is no executable file at {path}"))
    })
}
