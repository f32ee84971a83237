//! Listings in which jobs that share a description have it sent only once.

use std::collections::HashMap;
use std::sync::Arc;

use drover_model::{Job, JobSpec};
use tonic::Status;

use crate::conversions::{job_from_wire, job_into_wire};
use crate::v1;

#[derive(Default)]
pub struct PageWriter {
    leaves_out_repeats: bool,
    count: u32,
    /// By owner and address. Each is held on to, so that no other gets its address.
    first_with: HashMap<(u32, usize), (u32, Arc<JobSpec>)>,
    blank: Arc<JobSpec>,
}

impl PageWriter {
    pub fn new(leaves_out_repeats: bool) -> PageWriter {
        PageWriter { leaves_out_repeats, ..PageWriter::default() }
    }

    /// `censor` must treat one owner's descriptions alike.
    pub fn write(&mut self, jobs: Vec<Job>, censor: impl Fn(&mut Job)) -> Vec<v1::JobPage> {
        let mut repeated = Vec::new();
        let convert = |mut job: Job| {
            let (position, mut first) = (self.count, None);
            self.count += 1;
            // One that nothing else holds cannot come again.
            if self.leaves_out_repeats && Arc::strong_count(&job.spec) > 1 {
                let known = self.first_with.entry((job.owner.uid, Arc::as_ptr(&job.spec).addr()));
                first = Some(known.or_insert_with(|| (position, job.spec.clone())).0).filter(|it| *it != position);
            }
            if let Some(first) = first {
                repeated.push(first);
                job.spec = self.blank.clone();
            }
            censor(&mut job);
            job_into_wire(job, first.is_none())
        };
        let pages = Vec::from_iter(crate::pages(jobs.into_iter().map(convert)));
        let mut repeated = repeated.into_iter();
        let complete = |jobs: Vec<v1::Job>| {
            let same_spec_as = repeated.by_ref().take(jobs.iter().filter(|job| job.spec.is_none()).count()).collect();
            v1::JobPage { jobs, same_spec_as }
        };
        pages.into_iter().map(complete).collect()
    }
}

/// `jobs` are those of the earlier pages.
pub fn read_page(page: v1::JobPage, jobs: &mut Vec<Job>) -> Result<(), Status> {
    let mut repeated = page.same_spec_as.into_iter();
    for job in page.jobs {
        let first = job.spec.is_none().then(|| jobs.get(repeated.next()? as usize)).flatten();
        jobs.push(job_from_wire(job, first.map(|first| first.spec.clone()))?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use drover_model::{JobId, Timestamp, User};

    use super::*;

    #[test]
    fn a_listing_reads_the_same_with_and_without_repeats() {
        let job = |name: &str| {
            let spec = JobSpec { name: name.repeat(1000), submit_line: "secret".into(), ..JobSpec::default() };
            Job::new(JobId(0), User { uid: 1, gid: 1, name: "ada".into() }, spec, Timestamp(0))
        };
        let kinds = Vec::from_iter((0..200).map(|kind| job(&kind.to_string())));
        let mut jobs = Vec::from_iter((0..900).map(|id| Job { id: JobId(id), ..kinds[id as usize * 7 % 200].clone() }));
        jobs[899].owner.uid = 2;
        let censor = |job: &mut Job| Arc::make_mut(&mut job.spec).submit_line.retain(|_| job.owner.uid == 1);
        let mut expected = jobs.clone();
        expected.iter_mut().for_each(censor);
        for (leaves_out_repeats, specs) in [(false, 900), (true, 201)] {
            let (mut writer, mut read) = (PageWriter::new(leaves_out_repeats), Vec::new());
            let pages = Vec::from_iter(jobs.chunks(400).flat_map(|jobs| writer.write(jobs.to_vec(), censor)));
            assert_eq!(pages.iter().flat_map(|page| &page.jobs).filter(|job| job.spec.is_some()).count(), specs);
            pages.into_iter().for_each(|page| read_page(page, &mut read).unwrap());
            assert!(read == expected);
        }
    }

    #[test]
    fn a_job_that_points_to_no_earlier_one_is_refused() {
        let page = v1::JobPage { jobs: vec![v1::Job::default()], same_spec_as: vec![0] };
        assert!(read_page(page, &mut Vec::new()).is_err());
    }
}
