//! How the elements of arrays share a line.

use std::collections::HashMap;

use drover_model::text::whole_number;
use drover_model::{Array, Indices, Job, JobState};

/// Slurm counts the NUL that ends a string.
const USUAL_LENGTH: usize = 64;
const ELLIPSIS: &str = "...";

/// How much room `SLURM_BITSTR_LEN` gives a list of indices.
pub fn longest_indices() -> usize {
    match std::env::var("SLURM_BITSTR_LEN").ok().and_then(|text| whole_number(&text)).unwrap_or(USUAL_LENGTH) {
        0 => usize::MAX,
        length => length.saturating_sub(ELLIPSIS.len()),
    }
}

/// `3` for an element, and otherwise as `4-9%2` or `1,4,9,1...%2`.
pub fn task_text(array: &Array, longest: usize) -> String {
    let text = array.task_text();
    let (indices, throttle) = text.split_at(text.find('%').unwrap_or(text.len()));
    match indices.len() > longest && indices.contains(',') {
        true => format!("{}{ELLIPSIS}{throttle}", &indices[..longest.saturating_sub(1)]),
        false => text,
    }
}

/// `12`, `12_3` or `12_[4-9%2]`.
pub fn label(job: &Job, longest: usize) -> String {
    match &job.array {
        Some(array) if !array.is_element => format!("{}_[{}]", array.id, task_text(array, longest)),
        _ => job.label(),
    }
}

/// An array's elements come in their order, and before the rest of it.
pub fn rank(job: &Job) -> i128 {
    i128::from(job.family().0) << 32 | i128::from(job.element().map_or(u32::MAX, |element| element.index))
}

/// Puts pending elements back with the rest of their array, unless the usual columns would tell them apart.
pub fn fold(mut jobs: Vec<Job>) -> Vec<Job> {
    let is_pending_element = |job: &mut Job| job.element().is_some() && job.state() == JobState::Pending;
    let elements = Vec::from_iter(jobs.extract_if(.., is_pending_element));
    let looks = |job: &Job| (job.family(), job.spec.name.clone(), job.partition().to_owned(), job.reason_name());
    let rests = jobs.iter().enumerate().filter(|(_, job)| job.array.is_some() && job.state() == JobState::Pending);
    let mut rests: HashMap<_, (usize, Vec<u32>)> =
        rests.map(|(place, job)| (looks(job), (place, Vec::new()))).collect();
    for job in elements {
        match rests.get_mut(&looks(&job)).zip(job.element()) {
            Some(((_, indices), element)) => indices.push(element.index),
            None => jobs.push(job),
        }
    }
    for (place, mut indices) in rests.into_values().filter(|(_, indices)| !indices.is_empty()) {
        if let Some(array) = &mut jobs[place].array {
            indices.extend(array.indices.iter());
            indices.sort_unstable();
            indices.dedup();
            array.indices = Indices::collect(indices).unwrap_or_else(|| array.indices.clone());
        }
    }
    jobs
}
