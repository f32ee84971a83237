//! The ways in which commands name their jobs.

use drover_model::api::JobFilter;
use drover_model::text::{excerpt, items};
use drover_model::{Job, JobRef, Refusal, hostlist};

use super::{Console, during};
use crate::failure::Failure;
use crate::slurm::keywords::abbreviates;

#[derive(Debug, PartialEq)]
pub enum Wanted {
    Job(JobRef),
    /// The live jobs with this name.
    Named {
        name: String,
        user: Option<String>,
    },
    /// Text that is no job id. It is reported in its turn, and does not stop the others.
    Unreadable(String),
}

/// Reads a word such as `12,13_[1-4]`, `JobId=12`, `[12-15]` or `JobName=fit`.
pub fn read(word: &str) -> Vec<Wanted> {
    match word.split_once('=') {
        Some((key, ids)) if abbreviates(key, "JOBid") => read_ids(ids),
        Some((key, name)) if abbreviates(key, "JOBName") || abbreviates(key, "NAME") => {
            vec![Wanted::Named { name: name.into(), user: None }]
        }
        _ => read_ids(word),
    }
}

pub fn read_ids(list: &str) -> Vec<Wanted> {
    let read_item = |item: &str| -> Option<Vec<Wanted>> {
        let (ids, indices) = item.split_at(item.find('_').unwrap_or(item.len()));
        let ids = hostlist::expand(ids).ok().filter(|ids| !ids.is_empty())?;
        ids.iter().map(|id| format!("{id}{indices}").parse().ok().map(Wanted::Job)).collect()
    };
    let unreadable = |text: &str| vec![Wanted::Unreadable(excerpt(text))];
    let wanted: Vec<Wanted> =
        items(list).flat_map(|item| read_item(item).unwrap_or_else(|| unreadable(item))).collect();
    if wanted.is_empty() { unreadable(list) } else { wanted }
}

/// The jobs, in the order in which they were named. It objects to each id that names nothing.
///
/// An array's id stands for its live elements while it has any, unless `with_ended` is set.
pub async fn find(console: &mut Console, wanted: &[Wanted], with_ended: bool) -> Result<Vec<Job>, Failure> {
    let references = wanted.iter().filter_map(|wanted| match wanted {
        Wanted::Job(reference) => Some(reference.clone()),
        _ => None,
    });
    let known = match references.collect::<Vec<_>>() {
        references if references.is_empty() => Vec::new(),
        references => load(console, JobFilter::naming(references)).await?,
    };
    let mut jobs = Vec::new();
    for wanted in wanted {
        match wanted {
            Wanted::Job(reference) => {
                let mut parts: Vec<Job> = known.iter().filter(|job| reference.names(job)).cloned().collect();
                if let Some(missing) = missing(reference, &parts) {
                    console.object(format_args!("{} for job {missing}", Refusal::UnknownJob));
                }
                if !with_ended && reference.indices.is_none() && parts.iter().any(|job| !job.state().has_ended()) {
                    parts.retain(|job| !job.state().has_ended());
                }
                jobs.extend(parts);
            }
            Wanted::Named { name, user } => {
                let (names, users) = (vec![name.clone()], user.iter().cloned().collect());
                let named = load(console, JobFilter { names, users, ..JobFilter::default() }).await?;
                jobs.extend(named.into_iter().filter(|job| job.spec.name == *name));
            }
            Wanted::Unreadable(text) => console.object(format_args!("{} for job {text}", Refusal::UnknownJob)),
        }
    }
    let mut seen = std::collections::BTreeSet::new();
    jobs.retain(|job| seen.insert(job.id));
    Ok(jobs)
}

/// The job with this id. For an array's id, that is the part of the array which has the id as its own.
pub async fn one(console: &Console, id: &str) -> Result<Job, Failure> {
    let reference: JobRef = id.parse().map_err(during(Refusal::UnknownJob))?;
    let mut jobs = console.client.jobs(JobFilter::naming(vec![reference.clone()])).await?;
    jobs.sort_by_key(|job| job.id != reference.id);
    Ok(jobs.into_iter().next().ok_or(Refusal::UnknownJob)?)
}

pub async fn load(console: &Console, filter: JobFilter) -> Result<Vec<Job>, Failure> {
    console.client.jobs(filter).await.map_err(during("slurm_load_jobs error"))
}

/// What `reference` names and `parts` do not cover.
fn missing(reference: &JobRef, parts: &[Job]) -> Option<JobRef> {
    let Some(indices) = &reference.indices else { return parts.is_empty().then(|| reference.clone()) };
    let mut arrays = parts.iter().filter_map(|job| job.array.as_ref());
    let left = arrays.try_fold(indices.clone(), |left, array| left.without(&array.indices))?;
    Some(JobRef { id: reference.id, indices: Some(left) })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn job(text: &str) -> Wanted {
        Wanted::Job(text.parse().unwrap())
    }

    #[test]
    fn reads_each_spelling() {
        assert_eq!(read("JOB=7,8_[1,3] 9"), [job("7"), job("8_[1,3]"), job("9")]);
        assert_eq!(read("1[8-9]_2"), [job("18_2"), job("19_2")]);
        assert_eq!(read("jobname=a,b"), [Wanted::Named { name: "a,b".into(), user: None }]);
        assert_eq!(read("7,x"), [job("7"), Wanted::Unreadable("x".into())]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn any_word_names_a_job_or_is_reported(word in r"(job=)?[0-9_,\[\] é=-]{0,12}") {
            prop_assert!(!read(&word).is_empty());
        }
    }
}
