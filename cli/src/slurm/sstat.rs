//! `sstat`: what the tasks of running steps have used so far.

use std::ffi::OsString;

use drover_model::api::JobFilter;
use drover_model::tasks::Process;
use drover_model::text::joined;
use drover_model::{Job, JobId, NodeName, NodeTraffic, Step, StepId, Usage};

use super::accounting::rdma;
use super::accounting::ruled::{self, Field, Style, Styled, field, text};
use super::accounting::units::Units;
use super::accounting::usage::{self, StepRow};
use super::selector::Selector;
use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::options::{Bad, Syntax, add, opt, set};
use crate::output::{complain, print};

const PID_FORMAT: &str = "JobID,Nodelist,Pids";
const RDMA_FORMAT: &str = "JobID,Nodelist,RDMASent,RDMAReceived,RDMAFlags";
const DEFAULT_FORMAT: &str = "JobID,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,MaxRSSNode,MaxRSSTask,\
    AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,AveCPUFreq,\
    ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ConsumedEnergy,MaxDiskRead,MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,\
    MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,\
    TRESUsageInMaxTask,TRESUsageInMin,TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutAve,\
    TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutMin,TRESUsageOutMinNode,TRESUsageOutMinTask,\
    TRESUsageOutTot";

#[derive(Default)]
struct Options {
    selectors: Vec<Selector>,
    formats: Vec<String>,
    style: Style,
    units: Units,
    all_steps: bool,
    by_node: bool,
    whole_jobs: bool,
    list_fields: bool,
    verbose: bool,
}

impl Styled for Options {
    fn style(&mut self) -> &mut Style {
        &mut self.style
    }
}

const SYNTAX: Syntax<Options> = Syntax {
    usage: "sstat [OPTION...] [-j] JOB[.STEP],...",
    options: &[
        Options::STYLE_OPTIONS,
        &[
            opt("-a, --allsteps", "every running step of a job, not only its first", |o, _| {
                set(&mut o.all_steps, true)
            }),
            opt("--fields=FIELDS", "the same as --format", |o, v| add(&mut o.formats, vec![v.into()])),
            opt("-o, --format=FIELDS", "columns, as JobID,MaxRSS%12", |o, v| add(&mut o.formats, vec![v.into()])),
            opt("-e, --helpformat", "list the fields", |o, _| set(&mut o.list_fields, true)),
            opt("-j, --jobs=LIST", "the jobs or steps to measure", |o, v| {
                add(&mut o.selectors, selectors(v).map_err(Bad::Other)?)
            }),
            opt("--noconvert", "amounts in bytes", |o, _| set(&mut o.units, Units::Original)),
            opt("-i, --pidformat", "the process ids on each node", |o, _| {
                o.by_node = true;
                add(&mut o.formats, vec![PID_FORMAT.into()])
            }),
            opt("--rdma", "the RDMA bytes of the whole job on each node", |o, _| set(&mut o.whole_jobs, true)),
            opt("-v, --verbose", "say which steps are measured", |o, _| set(&mut o.verbose, true)),
        ],
    ],
    unimplemented: &[],
    variables: "",
    stops_at_operand: false,
    misuse_status: 1,
};

pub fn outline() -> clap::Command {
    SYNTAX.outline()
}

fn selectors(list: &str) -> Result<Vec<Selector>, Failure> {
    Selector::list(list).map_err(|error| Failure::new(error).within("Bad job/step specified").led_by("sstat: fatal"))
}

struct Row {
    job: JobId,
    /// `None` for the job as a whole.
    step: Option<Step>,
    rdma: Vec<NodeTraffic>,
    usage: Usage,
    nodes: String,
    processes: Vec<Process>,
    units: Units,
}

impl StepRow for Row {
    const TRAFFIC_WIDTH: i32 = 12;

    fn step(&self) -> Option<&Step> {
        self.step.as_ref()
    }

    fn usage(&self) -> Option<&Usage> {
        Some(&self.usage).filter(|usage| usage.tasks > 0)
    }

    fn rdma(&self) -> &[NodeTraffic] {
        &self.rdma
    }

    fn units(&self) -> Units {
        self.units
    }

    fn traffic(&self, bytes: u64) -> String {
        self.units.count(bytes)
    }
}

fn fields() -> Vec<Field<Row>> {
    let own: [Field<Row>; 3] = [
        field("JobID", -12, |r| text(r.step.iter().fold(r.job.to_string(), |job, step| format!("{job}.{}", step.id)))),
        field("Nodelist", 20, |r| text(&r.nodes)),
        field("Pids", 20, |r| text(joined(r.processes.iter().map(|process| process.pid), ","))),
    ];
    ruled::sorted(own.into_iter().chain(usage::fields()).chain(rdma::fields()))
}

pub async fn run(arguments: &[OsString]) -> Outcome {
    let (mut options, fields) = (Options::default(), fields());
    for operand in SYNTAX.read(arguments, &mut options)? {
        options.selectors.extend(selectors(&operand.to_string_lossy())?);
    }
    if options.list_fields {
        return print(ruled::catalogue(&fields)).map(|()| 0);
    }
    if options.selectors.is_empty() {
        return Err(Failure::new("You didn't give me any jobs to stat."));
    }
    let usual = if options.whole_jobs { RDMA_FORMAT } else { DEFAULT_FORMAT };
    let format = if options.formats.is_empty() { usual.into() } else { options.formats.join(",") };
    let columns = ruled::columns(&fields, &format)?;

    let client = Client::new()?;
    let jobs = client.jobs(JobFilter::naming(Selector::jobs(&options.selectors))).await?;
    let (mut rows, mut status) = (Vec::new(), 0);
    for selector in &options.selectors {
        if options.whole_jobs {
            match options.measure_jobs(&client, selector, &jobs).await {
                Ok(measured) => rows.extend(measured),
                Err(failure) => status = failure.within(format_args!("JobId={selector}")).report("sstat"),
            }
            continue;
        }
        // As in Slurm, it is no failure that there is nothing to measure.
        let steps = options.steps(selector, &jobs).inspect_err(|why| complain(format_args!("sstat: error: {why}")));
        for (job, step) in steps.unwrap_or_default() {
            match options.measure(&client, job, step).await {
                Ok(measured) => rows.extend(measured),
                Err(failure) => status = failure.within(format_args!("StepId={job}.{}", step.id)).report("sstat"),
            }
        }
    }
    print(options.style.render(&columns, &rows)).map(|()| status)
}

impl Options {
    /// Without a step or `--allsteps`, a job stands for the first of its `srun` steps that still runs.
    fn steps<'a>(&self, selector: &Selector, jobs: &'a [Job]) -> Result<Vec<(JobId, &'a Step)>, String> {
        let jobs: Vec<&Job> = jobs.iter().filter(|job| selector.job.names(job)).collect();
        let running = jobs.iter().flat_map(|job| job.steps().iter().map(|step| (job.id, step)));
        let mut steps: Vec<_> = running.filter(|(_, step)| selector.includes(step.id)).collect();
        let has_any = !steps.is_empty();
        steps.sort_by_key(|(job, step)| (*job, step.id));
        if selector.step.is_none() && !self.all_steps {
            steps.retain(|(_, step)| step.id != StepId::Batch);
            steps.dedup_by_key(|(job, _)| *job);
        }
        let job = &selector.job;
        match steps.is_empty() {
            false => Ok(steps),
            true if jobs.is_empty() => Err(format!("couldn't get steps for job {job}: Invalid job id specified")),
            true if selector.step.is_some() => Err(format!("StepId={selector} not found running.")),
            true if has_any => Err(format!("No steps running for job {job}; its script is {job}.batch")),
            true => Err(format!("No steps running for job {job}")),
        }
    }

    async fn measure(&self, client: &Client, job: JobId, step: &Step) -> Result<Vec<Row>, Failure> {
        if self.verbose {
            complain(format_args!("sstat: measuring StepId={job}.{} on {}", step.id, step.node_list()));
        }
        let measured = client.measure(job, Some(step.id)).await?;
        let (usage, units) = (measured.usage, self.units);
        let row = |nodes, processes, rdma| Row { job, step: Some(step.clone()), rdma, usage, nodes, processes, units };
        let on_node = |(node, processes): (NodeName, _)| {
            row(node.to_string(), processes, measured.traffic.iter().filter(|it| it.node == node).cloned().collect())
        };
        Ok(match self.by_node {
            true => measured.processes.into_iter().map(on_node).collect(),
            false => {
                vec![row(step.node_list(), measured.processes.into_values().flatten().collect(), measured.traffic)]
            }
        })
    }

    /// For `--rdma`: a row for each node.
    async fn measure_jobs(&self, client: &Client, selector: &Selector, jobs: &[Job]) -> Result<Vec<Row>, Failure> {
        if selector.step.is_some() {
            return Err(Failure::new("--rdma is for whole jobs; for a step, give --format=RDMAByNode"));
        }
        let mut rows = Vec::new();
        for job in jobs.iter().filter(|job| selector.job.names(job) && job.occupied().next().is_some()) {
            let traffic = client.measure(job.id, None).await?.traffic;
            rows.extend(job.shares().iter().map(|share| Row {
                job: job.id,
                step: None,
                rdma: traffic.iter().filter(|it| it.node == share.node).cloned().collect(),
                usage: Usage::default(),
                nodes: share.node.to_string(),
                processes: Vec::new(),
                units: self.units,
            }));
        }
        if rows.is_empty() {
            Err(Failure::new("the job is not running; sacct has ended jobs' bytes"))
        } else {
            Ok(rows)
        }
    }
}
