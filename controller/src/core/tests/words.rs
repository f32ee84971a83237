//! Scenarios in the words of the commands.

use drover_model::api::{Requeue, SiteKind, Verb};
use drover_model::settings::Settings;
use jiff::tz::TimeZone;

use super::*;

pub const REQUEUE: Edit = Edit::Requeue(Requeue { attempt: 0, hold: false });

impl Cluster {
    fn settings<'a>(&self, words: impl Iterator<Item = &'a str>) -> Settings {
        Settings::read(words, self.now, &TimeZone::UTC).unwrap()
    }

    /// A job on one whole node. It takes `Array=0-9%2`, `Hold`, `KillOnInvalid`, and all that `scontrol update` does.
    pub fn try_sbatch(&mut self, words: &str) -> Result<Answer, Refusal> {
        let mut submission = Submission { key: self.jobs.len().to_string(), spec: spec(1), ..Submission::default() };
        let (settings, own): (Vec<&str>, _) =
            words.split_whitespace().partition(|word| word.contains('=') && !word.starts_with("Array="));
        for word in own {
            match word {
                "Hold" => submission.hold = true,
                "KillOnInvalid" => submission.spec.kill_on_invalid_dependency = Some(true),
                array => submission.array = Some(array.trim_start_matches("Array=").parse().unwrap()),
            }
        }
        let mut job = submission.clone().into_job(JobId(0), User { uid: 0, gid: 0, name: String::new() }, self.now);
        self.settings(settings.into_iter()).items.iter().for_each(|setting| job.set(setting, self.now).unwrap());
        submission.follow(job);
        self.apply(submitting(submission))
    }

    pub fn sbatch(&mut self, words: &str) -> String {
        match self.try_sbatch(words) {
            Ok(Answer::Submitted(submitted)) => submitted.job.to_string(),
            other => panic!("{words}: {other:?}"),
        }
    }

    pub fn change(&mut self, by: Actor, job: &str, edit: Edit) -> Result<Answer, Refusal> {
        let change = JobChange::new(job.parse().unwrap(), edit);
        self.apply(Event::ChangeJob { by, change, past: Precedents::default() })
    }

    pub fn update(&mut self, by: Actor, job: &str, words: &str) -> Result<Answer, Refusal> {
        self.change(by, job, Edit::Update(self.settings(words.split_whitespace())))
    }

    /// As `create partition NAME Key=value`.
    pub fn scontrol(&mut self, line: &str) -> Result<Answer, Refusal> {
        let words: Vec<&str> = line.split_whitespace().collect();
        let verb = match words[0] {
            "create" => Verb::Create,
            "update" => Verb::Update,
            _ => Verb::Delete,
        };
        let kind = match words[1] {
            "partition" => SiteKind::Partition,
            "reservation" => SiteKind::Reservation,
            _ => SiteKind::Node,
        };
        let settings = self.settings(words[3..].iter().copied());
        self.apply(Event::ChangeSite(SiteChange { verb, kind, name: words[2].into(), settings }))
    }

    pub fn reconfigure(&mut self, text: &str) {
        self.apply(Event::Reconfigure(Arc::new(Config::default().with_file(text).unwrap()))).unwrap();
    }

    /// The one job, live or ended, that `reference` names.
    pub fn job(&self, reference: &str) -> Job {
        let reference: JobRef = reference.parse().unwrap();
        let named: Vec<_> = self.jobs.values().filter(|job| reference.names(job)).collect();
        assert_eq!(named.len(), 1, "{reference} names {named:?}");
        Job::clone(self.core.state().jobs.get(named[0].id).unwrap_or(named[0]))
    }

    /// Its script exits with `code` if it has not been stopped, and its nodes are cleared.
    pub fn finish(&mut self, reference: &str, code: u8) {
        self.finish_job(&self.job(reference), code);
    }

    pub fn finish_job(&mut self, job: &Job, code: u8) {
        assert!(job.attempt.is_some(), "{} has not started", job.label());
        for share in job.occupied() {
            let node = share.node.split_number().1.parse().unwrap();
            match job.script_node() == Some(&share.node) && job.ending.is_none() {
                true => self.exit(node, job.attempt_id(), code),
                false => self.stopped(node, job.attempt_id()),
            }
        }
    }

    /// `1_0 R node1, 1_[1-2] Resources`: the live jobs, with a reason for those that are pending.
    pub fn squeue(&self) -> String {
        let mut jobs: Vec<&Job> = self.core.state().jobs.all().collect();
        jobs.sort_by_key(|job| (job.family(), job.array.as_ref().map(|array| array.indices.first())));
        let row = |job: &Job| match job.state() {
            JobState::Pending => format!("{} {}", job.label(), job.reason_name()),
            state => format!("{} {} {}", job.label(), state.abbreviation(), job.node_list()),
        };
        text::joined(jobs.into_iter().map(row), ", ")
    }

    /// The controller restarts at once, and the agents come back with what they run.
    pub fn restart_and_reconnect(&mut self) {
        self.restart(0);
        for node in 1..=3 {
            let launched = self.core.state().jobs.on(&name(node)).filter(|job| job.stage() != Stage::Prolog);
            let attempts: Vec<AttemptId> = launched.map(Job::attempt_id).collect();
            self.connect(node, "boot", &attempts);
        }
    }

    /// Lets time pass with a single tick.
    pub fn skip(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
        self.apply(Event::Tick).unwrap();
    }
}

#[track_caller]
pub fn assert_refused(answer: Result<Answer, Refusal>, words: &str) {
    assert!(answer.as_ref().is_err_and(|refusal| refusal.to_string().contains(words)), "{answer:?}");
}
