//! `scontrol update`, and the commands that hold, release and requeue jobs.

use drover_model::api::{Edit, JobChange, JobFilter, JobRefusal, NodeChange, NodeEdit, Requeue, Update};
use drover_model::text::{excerpt, joined};
use drover_model::{Job, JobId, Refusal, TimeLimit};

use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::options::values::{list, some_nodes, yes_or_no};

/// `Key=value` words. Keys match in any case, and each must be taken by someone.
struct Settings<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Settings<'a> {
    fn read(words: &[&'a str]) -> Result<Settings<'a>, Failure> {
        let pair = |word: &&'a str| {
            word.split_once('=')
                .ok_or_else(|| Failure::new(format!("Invalid input: '{}' is not Key=value", excerpt(word))))
        };
        words.iter().map(pair).collect::<Result<_, _>>().map(Settings)
    }

    fn take(&mut self, names: &[&str]) -> Option<&'a str> {
        let taken = self.0.extract_if(.., |(key, _)| names.iter().any(|name| name.eq_ignore_ascii_case(key)));
        taken.last().map(|(_, value)| value)
    }

    fn refuse_the_rest(&self) -> Result<(), Failure> {
        self.0.first().map_or(Ok(()), |(key, _)| {
            Err(Failure::new(format!("Update of '{}' is not implemented in Drover", excerpt(key))))
        })
    }
}

pub async fn run(client: &Client, words: &[&str]) -> Outcome {
    // Slurm also takes `update job 12 ...`.
    let mut settings = match words {
        [entity, name, rest @ ..] if !entity.contains('=') => {
            Settings([vec![(*entity, *name)], Settings::read(rest)?.0].concat())
        }
        _ => Settings::read(words)?,
    };
    if let Some(jobs) = settings.take(&["JobId", "Job"]) {
        update_jobs(client, jobs, settings).await
    } else if let Some(nodes) = settings.take(&["NodeName", "Node", "Nodes"]) {
        update_nodes(client, nodes, settings).await
    } else {
        settings.refuse_the_rest()?;
        Err(Failure::new("No valid entity in update command: give JobId or NodeName"))
    }
}

async fn update_jobs(client: &Client, jobs: &str, mut settings: Settings<'_>) -> Outcome {
    let update = Update {
        name: settings.take(&["JobName", "Name"]).map(String::from),
        comment: settings.take(&["Comment"]).map(String::from),
        partition: settings.take(&["Partition"]).map(String::from),
        requeue: settings.take(&["Requeue"]).map(yes_or_no).transpose()?,
        time_limit: None,
    };
    // `TimeLimit+=5` means `TimeLimit=+5`.
    let limit = ["", "+", "-"]
        .iter()
        .find_map(|sign| Some(format!("{sign}{}", settings.take(&[&format!("TimeLimit{sign}")])?)));
    settings.refuse_the_rest()?;
    if update == Update::default() && limit.is_none() {
        return Err(Failure::new("No changes specified"));
    }
    let edit = |job: &Job| {
        let time_limit = limit.as_deref().map(|text| new_limit(job.time_limit(), text)).transpose()?;
        Ok(Edit::Update(Update { time_limit, ..update.clone() }))
    };
    each_job(client, &[jobs], edit).await
}

fn new_limit(current: TimeLimit, text: &str) -> Result<TimeLimit, Failure> {
    let Some(difference) = text.strip_prefix(['+', '-']) else { return Ok(text.parse()?) };
    let minutes = match (current, difference.parse()?) {
        (TimeLimit::Minutes(now), TimeLimit::Minutes(more)) if text.starts_with('+') => now.checked_add(more),
        (TimeLimit::Minutes(now), TimeLimit::Minutes(less)) => now.checked_sub(less).filter(|minutes| *minutes > 0),
        _ => None,
    };
    minutes
        .map(TimeLimit::Minutes)
        .ok_or_else(|| Failure::new(format!("Invalid TimeLimit value: {current} cannot change by {text}")))
}

pub fn requeue(job: &Job, hold: bool) -> Edit {
    Edit::Requeue(Requeue { attempt: job.restarts, hold })
}

/// Makes one change to each of the jobs that `words` list.
pub async fn each_job(client: &Client, words: &[&str], edit: impl Fn(&Job) -> Result<Edit, Failure>) -> Outcome {
    let ids = joined(words.iter().map(|word| word.to_lowercase().replace("jobid=", "")), ",");
    let ids: Vec<JobId> = list(&ids).map_err(|error| Failure::new(error).within(Refusal::UnknownJob))?;
    let jobs = client.jobs(JobFilter::by_ids(ids.clone())).await?;
    let changes =
        jobs.iter().map(|job| Ok(JobChange { job: job.id, edit: edit(job)? })).collect::<Result<_, Failure>>()?;
    let mut refusals = client.change_jobs(changes).await?;
    let unknown = ids.into_iter().filter(|id| jobs.binary_search_by_key(id, |job| job.id).is_err());
    refusals.extend(unknown.map(|job| JobRefusal { job, refusal: Refusal::UnknownJob }));
    fail_with(refusals.iter().map(|JobRefusal { job, refusal }| format!("{refusal} (job {job})")).collect())
}

async fn update_nodes(client: &Client, nodes: &str, mut settings: Settings<'_>) -> Outcome {
    let state = settings.take(&["State"]).unwrap_or_default();
    let reason = settings.take(&["Reason"]);
    let force = settings.take(&["Force"]).map(yes_or_no).transpose()?;
    settings.refuse_the_rest()?;
    let why = reason.unwrap_or_default().trim_matches('"').to_owned();
    let edit = match (state.to_uppercase().as_str(), force) {
        ("DRAIN", None) => NodeEdit::Drain(why),
        ("DOWN", None) => NodeEdit::Down(why),
        ("RESUME" | "UNDRAIN" | "IDLE", Some(true)) => NodeEdit::ForceResume,
        ("RESUME" | "UNDRAIN" | "IDLE", _) => NodeEdit::Resume,
        (_, Some(_)) => return Err(Failure::new("Force goes only with State=RESUME")),
        _ => {
            return Err(Failure::new(format!(
                "Invalid node state '{}': give State=DRAIN, DOWN or RESUME",
                excerpt(state)
            )));
        }
    };
    let objections = client.change_nodes(NodeChange { nodes: some_nodes(nodes)?, edit }).await?;
    fail_with(objections)
        .map_err(|failure| Failure::new(format!("{}\n`drover health NODE` says what to try", failure.message)))
}

fn fail_with(lines: Vec<String>) -> Outcome {
    if lines.is_empty() { Ok(0) } else { Err(Failure::new(lines.join("\n"))) }
}
