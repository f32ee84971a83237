//! What a user asks for when submitting a job.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::constraint::Constraint;
use crate::mail::{Mail, MailEvent, check_address};
use crate::sparse::sparse;
use crate::{License, Refusal, Request, TimeLimit, Timestamp, limits};

sparse! {
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct JobSpec {
        pub name: String,
        /// With commas if several will do, and empty in a submission that wants the default.
        pub partition: String,
        pub account: Option<String>,
        pub comment: Option<String>,
        pub request: Request,
        /// `None` until it is known which partition's default applies.
        pub time_limit: Option<TimeLimit>,
        /// The job gave no time limit, so `MaxWall` may shorten the one that it has. The controller sets it.
        pub has_usual_time: bool,
        pub no_requeue: bool,
        /// `--requeue`, which matters where the site has turned requeueing off.
        pub asks_for_requeue: bool,
        /// The job goes on when it loses a node other than its first.
        pub no_kill: bool,
        /// How long to wait for a silent node, if not as long as the site would.
        pub patience: Option<Duration>,
        /// How long its RDMA traffic may stop, if not as long as the site allows. Zero stands for any time.
        pub hang_time: Option<Duration>,
        /// Without it, the partition decides.
        pub requeue_on_hang: Option<bool>,
        pub work_dir: String,
        pub submit_dir: String,
        pub submit_host: String,
        /// The script's path, or the program that `srun` runs.
        pub command: Option<String>,
        /// Without this or `allocation`, it is a job that `srun` made for itself.
        pub batch: Option<Batch>,
        pub allocation: Option<Allocation>,
        pub qos: Option<String>,
        pub wckey: Option<String>,
        pub admin_comment: Option<String>,
        pub extra: Option<String>,
        /// Features to have if nodes with them are free.
        pub prefer: Option<Constraint>,
        pub switches: Option<crate::switches::SwitchLimit>,
        pub licenses: Vec<License>,
        pub reservation: Option<String>,
        /// The job does not start before this.
        pub begin: Option<Timestamp>,
        /// The job is given up once it could no longer end by this.
        pub deadline: Option<Timestamp>,
        /// The time limit may be cut down to this, if the job then starts sooner.
        pub time_min: Option<TimeLimit>,
        pub warning: Option<Warning>,
        pub mail: Mail,
        pub nice: i32,
        /// Set by hand, in place of the one that follows from the job's id.
        pub priority: Option<u32>,
        /// That of the place which `priority` stands for, if the job's owner chose it. The controller sets it.
        pub favour: Option<crate::sharing::Favour>,
        /// The least that it will be billed. The controller sets it.
        pub billing: Option<crate::sharing::Billing>,
        /// Without it, the site decides.
        pub kill_on_invalid_dependency: Option<bool>,
        /// The command line that made the job.
        pub submit_line: String,
        /// The session that it was made in.
        pub submit_session: u32,
        /// For listings: how many of the largest nodes in its partitions its CPUs would take. The controller sets it.
        pub nodes_for_cpus: u32,
    }
}

/// A job that `salloc` made. No step's end is its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Allocation {
    /// It lasts as long as its `salloc`.
    Attended,
    /// `--no-shell`
    Detached,
}

/// `--signal`: a signal some time before the time limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    pub signal: u8,
    pub before: Duration,
    /// It goes to the batch shell, and not to the steps.
    pub is_for_shell: bool,
}

sparse! {
    /// How to run a batch script. The three streams are file name patterns.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct Batch {
        pub stdin: String,
        pub stdout: String,
        pub stderr: String,
        /// `--open-mode`. Without it, the first attempt truncates and later ones append.
        pub append: Option<bool>,
        pub umask: u32,
        /// Start from the environment of a login on the node.
        pub logs_in: bool,
    }
}

/// The bulky and private parts of a batch job, which only the database and the job's first node hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Payload {
    pub script: Vec<u8>,
    /// Each argument ends in a NUL.
    pub arguments: Vec<u8>,
    /// Each `NAME=value` ends in a NUL.
    pub environment: Vec<u8>,
}

impl JobSpec {
    /// That of a job which names none.
    pub const USUAL_QOS: &str = "normal";

    pub fn qos(&self) -> &str {
        self.qos.as_deref().unwrap_or(JobSpec::USUAL_QOS)
    }

    pub fn partitions(&self) -> impl Iterator<Item = &str> {
        self.partition.split(',')
    }

    pub fn check_limits(&self) -> Result<(), Refusal> {
        let streams = self.batch.iter().flat_map(|batch| [&batch.stdin, &batch.stdout, &batch.stderr]);
        for path in [&self.work_dir, &self.submit_dir]
            .into_iter()
            .chain(&self.command)
            .chain([&self.submit_line])
            .chain(streams)
        {
            limits::check_text("path", path, limits::PATH)?;
        }
        let texts = [
            ("job name", Some(&self.name)),
            ("partition name", Some(&self.partition)),
            ("host name", Some(&self.submit_host)),
            ("account", self.account.as_ref()),
            ("comment", self.comment.as_ref()),
            ("administrator's comment", self.admin_comment.as_ref()),
            ("extra text", self.extra.as_ref()),
            ("QOS", self.qos.as_ref()),
            ("wckey", self.wckey.as_ref()),
            ("reservation name", self.reservation.as_ref()),
        ];
        for (what, text) in texts {
            limits::check_text(what, text.map_or("", String::as_str), limits::TEXT)?;
        }
        limits::check_count("licences", self.licenses.len(), limits::LICENSES)?;
        limits::check_count("kinds of mail", self.mail.events.len(), MailEvent::COUNT)?;
        self.request.check_limits()?;
        self.mail.user.as_deref().map_or(Ok(()), check_address)?;
        self.patience.map_or(Ok(()), |patience| crate::config::check_patience(patience).map_err(Refusal::Invalid))
    }
}

impl Payload {
    pub fn check_limits(&self) -> Result<(), Refusal> {
        limits::check_size("script", self.script.len(), limits::SCRIPT)?;
        limits::check_size("list of arguments", self.arguments.len(), limits::ENVIRONMENT)?;
        limits::check_size("environment", self.environment.len(), limits::ENVIRONMENT)
    }
}
