//! The site's programs that the controller runs: its own prolog and epilog, the mail program and the submit filter.

pub mod filter;
mod mail;

use std::sync::Arc;

use drover_hooks::{Call, Hook};
use drover_model::config::Config;
use drover_model::variables::{self, Variable};
use drover_model::{Job, Stage};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use crate::core::{Event, Happening, Notice};
use crate::engine::{Handle, Input};
use crate::store::Store;

/// A notice, with the configuration that was in force for it.
pub type Errand = (Notice, Arc<Config>);

pub async fn run(mut errands: mpsc::UnboundedReceiver<Errand>, engine: Handle, store: Store) {
    let post = mail::Post::open(store);
    while let Some((notice, config)) = errands.recv().await {
        engine.statistics.count(&notice);
        match notice.happening {
            Happening::NeedsHook => drop(tokio::spawn(run_hook(notice.job, config, engine.clone()))),
            _ => post.consider(notice, config),
        }
    }
}

async fn run_hook(job: Arc<Job>, config: Arc<Config>, engine: Handle) {
    let (attempt, stage) = (job.attempt_id(), job.stage());
    let run = move || {
        let (path, context, timeout) = match stage {
            Stage::Prolog => (&config.controller_prolog, "prolog_slurmctld", config.node_hooks.prolog_timeout),
            _ => (&config.controller_epilog, "epilog_slurmctld", config.node_hooks.epilog_timeout),
        };
        let call = Call::with(context, variables_of(&job, &config));
        Hook::at(path.as_ref()?, timeout).and_then(|hook| hook.run_all(&call)).err().map(|failure| failure.to_string())
    };
    let failure = spawn_blocking(run).await.unwrap_or_else(|error| Some(error.to_string()));
    if let Some(failure) = &failure {
        tracing::warn!("for job {}: {failure}", attempt.job);
    }
    engine.send(Input::Event(Event::HookEnded { attempt, stage, failure }, None)).await;
}

/// It may wait for the user directory.
fn variables_of(job: &Job, config: &Config) -> Vec<Variable> {
    let group = nix::unistd::Group::from_gid(job.owner.gid.into()).ok().flatten();
    let mut variables = variables::for_hook(&config.cluster, job, None);
    variables.push(Variable { name: "SLURM_JOB_GROUP".into(), value: group.map(|group| group.name) });
    variables
}
