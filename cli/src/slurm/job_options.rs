//! The options that sbatch and srun share, so that both read each of them alike.

use std::ffi::OsString;
use std::path::Path;

use drover_model::text::{excerpt, whole_number};
use drover_model::time::parse_duration;
use drover_model::variables::pack;
use drover_model::{Distribution, Gpus, JobSpec, Memory, NodeCount, SpellingError, hostlist};
use nix::sys::stat::{Mode, umask};

use crate::failure::Failure;
use crate::options::values::{count, words};
use crate::options::{Bad, Opt, opt, set};
use crate::output::complain;

/// What the options of either command have set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobOptions {
    pub spec: JobSpec,
    pub name: Option<String>,
    pub chdir: Option<String>,
    pub input: Option<String>,
    pub output: Option<String>,
    pub error: Option<String>,
    pub append: Option<bool>,
    pub export: Option<String>,
    pub hold: bool,
    pub quiet: bool,
    pub batch: BatchOptions,
    pub step: StepOptions,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BatchOptions {
    pub wrap: Option<String>,
    pub parsable: bool,
    pub ignore_pbs: bool,
    pub wait: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepOptions {
    pub job: Option<drover_model::JobId>,
    pub distribution: Distribution,
    pub label: bool,
    pub unbuffered: bool,
    pub kill_on_bad_exit: bool,
    pub exact: bool,
    pub overlap: bool,
    pub immediate: Option<std::time::Duration>,
}

pub const SHARED: &[Opt<JobOptions>] = &[
    opt("-A, --account=NAME", "the account to record the job under", |o, v| set(&mut o.spec.account, Some(v.into()))),
    opt("-D, --chdir=DIR", "the directory to run in", |o, v| set(&mut o.chdir, Some(v.into()))),
    opt("--comment=TEXT", "a note to keep with the job", |o, v| set(&mut o.spec.comment, Some(v.into()))),
    opt("-C, --constraint=LIST", "features that the nodes need: a&b or a|b", |o, v| {
        set(&mut o.spec.request.constraint, Some(v.parse()?))
    }),
    opt("-c, --cpus-per-task=N", "CPUs for each task", |o, v| set(&mut o.spec.request.cpus_per_task, Some(count(v)?))),
    opt("-e, --error=FILE", "where standard error goes", |o, v| set(&mut o.error, Some(file(v)?))),
    opt("-x, --exclude=NODES", "nodes to stay off", |o, v| set(&mut o.spec.request.excluded, hostlist::expand(v)?)),
    opt("--exclusive", "share no node with another job", |o, _| set(&mut o.spec.request.exclusive, true)),
    opt("--export=LIST", "ALL, NONE, or the variables to pass on", |o, v| set(&mut o.export, Some(v.into()))),
    opt("-G, --gpus=N", "GPUs in all", |o, v| set(&mut o.spec.request.gpus, Some(Gpus::PerJob(gpu_count(v)?)))),
    opt("--gpus-per-node=N", "GPUs on each node", |o, v| {
        set(&mut o.spec.request.gpus, Some(Gpus::PerNode(gpu_count(v)?)))
    }),
    opt("--gres=gpu:N", "GPUs on each node", |o, v| set(&mut o.spec.request.gpus, Some(Gpus::PerNode(gres(v)?)))),
    opt("-H, --hold", "queue the job held", |o, _| set(&mut o.hold, true)),
    opt("-i, --input=FILE", "where standard input comes from", |o, v| set(&mut o.input, Some(file(v)?))),
    opt("-J, --job-name=NAME", "the name of the job", |o, v| set(&mut o.name, Some(v.into()))),
    opt("--mem=SIZE", "memory on each node; 0 is all of it", |o, v| {
        set(&mut o.spec.request.memory, Some(Memory::PerNode(v.parse()?)))
    }),
    opt("--mem-per-cpu=SIZE", "memory for each CPU", |o, v| {
        set(&mut o.spec.request.memory, Some(Memory::PerCpu(v.parse()?)))
    }),
    opt("-k, --no-kill[=off]", "go on when a node other than the first fails", |o, v| {
        set(&mut o.spec.no_kill, no_kill(v)?)
    }),
    opt("-w, --nodelist=NODES", "nodes that must be among those used", |o, v| {
        set(&mut o.spec.request.required, hostlist::expand(v)?)
    }),
    opt("-N, --nodes=MIN[-MAX]", "how many nodes", |o, v| set(&mut o.spec.request.nodes, Some(v.parse()?))),
    opt("-n, --ntasks=N", "how many tasks", |o, v| set(&mut o.spec.request.tasks, Some(count(v)?))),
    opt("--ntasks-per-node=N", "tasks on each node", |o, v| set(&mut o.spec.request.tasks_per_node, Some(count(v)?))),
    opt("--open-mode=append|truncate", "how to open output files", |o, v| set(&mut o.append, Some(appends(v)?))),
    opt("-o, --output=FILE", "where standard output goes", |o, v| set(&mut o.output, Some(file(v)?))),
    opt("-p, --partition=NAME", "the partition to run in", |o, v| set(&mut o.spec.partition, v.into())),
    opt("--patience=DURATION", "how long to wait for a silent node, as 90s", |o, v| {
        set(&mut o.spec.patience, Some(parse_duration(v)?))
    }),
    opt("-Q, --quiet", "print only errors", |o, _| set(&mut o.quiet, true)),
    opt("--tasks-per-node=N", "an older name of --ntasks-per-node", |o, v| {
        set(&mut o.spec.request.tasks_per_node, Some(count(v)?))
    }),
    opt("-t, --time=LIMIT", "M, M:S, H:M:S, D-H, D-H:M or D-H:M:S", |o, v| {
        set(&mut o.spec.time_limit, Some(v.parse()?))
    }),
];

pub const SHARED_UNIMPLEMENTED: &str = "acctg-freq bb bbf begin/b cluster-constraint clusters/M container \
    container-id contiguous core-spec/S cores-per-socket cpu-freq cpus-per-gpu deadline delay-boot dependency/d extra \
    extra-node-info/B gid gpu-bind gpu-freq gpus-per-socket gpus-per-task gres-flags hint licenses/L mail-type \
    mail-user mcs-label mem-bind mem-per-gpu mincpus network nice nodefile/F ntasks-per-core ntasks-per-gpu \
    ntasks-per-socket overcommit/O oversubscribe/s power prefer priority profile propagate qos/q reboot reservation \
    signal sockets-per-node spread-job switches test-only thread-spec threads-per-core time-min tmp tres-bind \
    tres-per-task uid use-min-nodes verbose/v wckey";

fn file(text: &str) -> Result<String, SpellingError> {
    if text.is_empty() { Err(SpellingError::new(text, "a file name")) } else { Ok(text.into()) }
}

fn gpu_count(text: &str) -> Result<u32, SpellingError> {
    whole_number(text)
        .ok_or_else(|| SpellingError::new(text, "a number of GPUs (their types are not implemented in Drover)"))
}

fn gres(text: &str) -> Result<u32, Bad> {
    let count = match text.strip_prefix("gres:").unwrap_or(text) {
        "none" => Some(0),
        "gpu" => Some(1),
        other => other.strip_prefix("gpu:").and_then(whole_number),
    };
    let unknown =
        || format!("Invalid generic resource (gres) specification: '{}' is not gpu or gpu:COUNT", excerpt(text));
    count.ok_or_else(|| Bad::Other(Failure::new(unknown())))
}

fn no_kill(text: &str) -> Result<bool, SpellingError> {
    match text {
        "" | "set" => Ok(true),
        "off" | "no" => Ok(false),
        _ => Err(SpellingError::new(text, "off")),
    }
}

fn appends(text: &str) -> Result<bool, SpellingError> {
    match text.to_lowercase().as_str() {
        "a" | "append" => Ok(true),
        "t" | "truncate" => Ok(false),
        _ => Err(SpellingError::new(text, "append or truncate")),
    }
}

/// One source of options may not give both. Between sources, the later wins as usual.
pub fn check_memory_options<'a>(long_names: impl Iterator<Item = &'a str>) -> Result<(), Failure> {
    let names: Vec<&str> = long_names.collect();
    match names.contains(&"mem") && names.contains(&"mem-per-cpu") {
        true => Err(Failure::new("--mem and --mem-per-cpu are mutually exclusive")),
        false => Ok(()),
    }
}

fn current_dir() -> Result<String, Failure> {
    let dir =
        std::env::current_dir().map_err(|error| Failure::new(error).within("cannot find the current directory"))?;
    path_text(&dir)
}

pub fn path_text(path: &Path) -> Result<String, Failure> {
    let path = std::path::absolute(path)?;
    path.to_str()
        .map(String::from)
        .ok_or_else(|| Failure::new(format!("the path {} is not valid UTF-8", path.display())))
}

pub fn current_umask() -> u32 {
    let mask = umask(Mode::empty());
    umask(mask);
    mask.bits()
}

impl JobOptions {
    /// Adds what comes from the circumstances of the call. `command` is the caller's name, for warnings.
    pub fn complete_spec(&self, command: &str, default_name: &str) -> Result<JobSpec, Failure> {
        let mut spec = self.spec.clone();
        spec.name = self.name.clone().unwrap_or_else(|| default_name.into());
        spec.submit_dir = current_dir()?;
        spec.work_dir = self.chdir.as_ref().map_or_else(current_dir, |dir| path_text(Path::new(dir)))?;
        spec.submit_host = nix::unistd::gethostname()?.to_string_lossy().into();
        if let (Some(nodes), Some(tasks)) = (&mut spec.request.nodes, spec.request.tasks)
            && tasks < nodes.min
        {
            complain(format_args!(
                "{command}: Warning: can't run {tasks} processes on {} nodes, setting nnodes to {tasks}",
                nodes.min
            ));
            *nodes = NodeCount { min: tasks, max: tasks };
        }
        Ok(spec)
    }

    /// What `--export` lets through of `environment`, packed. `SLURM_*` variables always pass.
    pub fn exported(&self, environment: impl Iterator<Item = (OsString, OsString)>) -> Vec<u8> {
        let items = words(self.export.as_deref().unwrap_or("ALL"));
        let exports_all = items.iter().any(|item| item.eq_ignore_ascii_case("all"));
        let passes = |name: &OsString| {
            exports_all
                || name.as_encoded_bytes().starts_with(b"SLURM_")
                || items.iter().any(|item| name == item.as_str())
        };
        let kept = environment
            .filter(|(name, _)| passes(name))
            .map(|(name, value)| [name, value].join("=".as_ref()).into_encoded_bytes());
        pack(kept.chain(items.iter().filter(|item| item.contains('=')).map(|item| item.clone().into_bytes())))
    }
}
