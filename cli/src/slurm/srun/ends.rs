//! Where the tasks' streams begin and end: in srun's own, or in files that srun or the tasks open.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use drover_model::api::Grant;
use drover_model::filename::{self, Subject, varies_by_task};
use drover_model::tasks::{Program, Route};
use drover_model::text::whole_number;

use crate::failure::Failure;
use crate::slurm::job_options::JobOptions;
use crate::slurm::task_streams::Writer;

pub struct Ends<'a> {
    pub options: &'a JobOptions,
    pub grant: &'a Grant,
}

impl Ends<'_> {
    /// Input, output and errors.
    pub fn routes(&self) -> [Route; 3] {
        if self.options.step.pty {
            return [(); 3].map(|()| Route::SrunForRank(0));
        }
        // Labels are srun's work, so labelled output passes through it even where each task has its own file.
        let labels = self.options.step.label;
        [
            self.route(self.options.input.as_deref(), false),
            self.route(self.output(false), labels),
            self.route(self.output(true), labels),
        ]
    }

    fn output(&self, is_stderr: bool) -> Option<&str> {
        self.options.error.as_deref().filter(|_| is_stderr).or(self.options.output.as_deref())
    }

    fn route(&self, option: Option<&str>, needs_srun: bool) -> Route {
        let Some(text) = option else { return Route::Srun };
        match whole_number(text).filter(|rank| *rank < self.grant.step.tasks()) {
            Some(rank) => Route::SrunForRank(rank),
            None if text.eq_ignore_ascii_case("none") => Route::File("/dev/null".into()),
            None if varies_by_task(text) && !needs_srun => Route::File(text.into()),
            None => Route::Srun,
        }
    }

    pub fn appends(&self) -> bool {
        self.options.append.unwrap_or(self.grant.job.restarts > 0)
    }

    pub fn input_file(&self, program: &Program) -> Option<PathBuf> {
        self.file(program, self.options.input.as_deref(), &program.stdin, 0, 0)
    }

    pub fn open_outputs(&self, program: &Program) -> Result<Writer, Failure> {
        let (step, wishes) = (&self.grant.step, &self.options.step);
        let ranks = step
            .shares
            .iter()
            .enumerate()
            .flat_map(|(index, share)| share.ranks.iter().map(move |rank| (*rank, index)));
        let node_of: HashMap<u32, usize> = ranks.collect();
        let mut writer = Writer::new(step, wishes.label && !wishes.pty, wishes.unbuffered || wishes.pty)?;
        writer.redirect(self.appends(), |rank, is_stderr| {
            let route = if is_stderr { &program.stderr } else { &program.stdout };
            self.file(program, self.output(is_stderr), route, *node_of.get(&rank)?, rank)
        })?;
        Ok(writer)
    }

    /// The file that srun itself opens for a rank, or `None` if the option leaves the stream to srun's own or the task.
    fn file(
        &self,
        program: &Program,
        option: Option<&str>,
        route: &Route,
        node_index: usize,
        rank: u32,
    ) -> Option<PathBuf> {
        let pattern = option.filter(|pattern| *route == Route::Srun && !pattern.eq_ignore_ascii_case("all"))?;
        let Grant { job, step, .. } = self.grant;
        let node = step.shares.get(node_index)?.node.as_str();
        let subject = Subject { step: step.id, node, node_index: node_index as u32, rank, ..job.subject() };
        Some(Path::new(&program.work_dir).join(filename::expand(pattern, &subject)))
    }
}
