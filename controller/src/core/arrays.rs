//! Taking indices out of an array, so that they can start or be treated on their own.

use drover_model::{Array, Indices, Job};

use super::Core;

impl Core {
    /// The part of `job` that stands for `indices`, and the rest if there is any. Nothing is saved. The part has the
    /// next free id, so it must be saved before another job is made.
    pub(super) fn split(&self, job: Job, indices: &Indices) -> (Job, Option<Job>) {
        let Some((array, taken)) = job.array.as_ref().and_then(|array| Some((array, array.indices.common(indices)?)))
        else {
            return (job, None);
        };
        let (rest, part) = (array.indices.without(&taken), Some(array.part(taken)));
        match rest.map(|indices| Array { indices, is_element: false, ..array.part(Indices::one(0)) }) {
            None => (Job { array: part, ..job }, None),
            rest => {
                (Job { id: self.state.next_job_id(), array: part, ..job.clone() }, Some(Job { array: rest, ..job }))
            }
        }
    }

    /// For what holds of a whole array, and is kept with each of its jobs.
    pub(super) fn edit_array(&mut self, of: &Job, edit: impl Fn(&mut Array)) {
        for mut job in self.state.jobs.of_array(of.family()).cloned().collect::<Vec<_>>() {
            job.array.iter_mut().for_each(&edit);
            self.save_job(job);
        }
    }
}
