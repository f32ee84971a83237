//! srun's own options.

use drover_model::SpellingError;
use drover_model::text::whole_number;

use crate::options::values::yes_or_no;
use crate::options::{Bad, Syntax, hint, opt, set};
use crate::slurm::allocation::{IMMEDIATE, seconds};
use crate::slurm::job_options::{
    BINDING, CPU_BINDING, HINTS, Interrupt, JobOptions, LAUNCH, SHARED, SHARED_UNIMPLEMENTED, variables,
};

pub const SYNTAX: Syntax<JobOptions> = Syntax {
    usage: "srun [OPTION...] PROGRAM [ARGUMENT...]",
    options: &[
        SHARED,
        LAUNCH,
        BINDING,
        CPU_BINDING,
        HINTS,
        &[
            opt("--bcast[=PATH]", "copy the program to the nodes, and run the copy", |o, v| {
                set(&mut o.step.bcast, Some(v.into()))
            }),
            opt("-X, --disable-status", "pass the first Ctrl-C on to the tasks", |o, _| {
                set(&mut o.step.on_interrupt, Interrupt::PassOn)
            }),
            opt("--epilog=PROGRAM", "run this here after the step", |o, v| set(&mut o.step.epilog, hook(v))),
            opt("--exact", "leave the job's other CPUs to other steps", |o, _| set(&mut o.step.exact, true)),
            opt("--external-launcher", "for the daemons of mpirun, which take no CPUs", |o, _| {
                o.spec.request.overcommit = true;
                set(&mut o.step.overlap, true)
            }),
            IMMEDIATE,
            opt("--jobid=JOB", "run within this job", |o, v| set(&mut o.step.job, Some(v.parse()?))),
            opt("-K, --kill-on-bad-exit[=0|1]", "end the step when a task fails", |o, v| {
                set(&mut o.step.kill_on_bad_exit, Some(v.is_empty() || yes_or_no(v)?))
            }),
            opt("-l, --label", "put the rank before each line", |o, _| set(&mut o.step.label, true)),
            opt("--mpi=auto|none|pmi2|pmix|list", "how the ranks of an MPI program find each other", |o, v| match v {
                "list" => set(&mut o.step.lists_mpi, true),
                _ => set(&mut o.step.mpi, Some(v.parse()?)),
            }),
            opt("--multi-prog", "PROGRAM is a file that gives each rank its own", |o, _| {
                set(&mut o.step.multi_prog, true)
            }),
            opt("--overlap", "share CPUs with other steps", |o, _| set(&mut o.step.overlap, true)),
            opt("-E, --preserve-env", "keep the job's counts of nodes and tasks in the environment", |o, _| {
                set(&mut o.step.preserve_env, true)
            }),
            opt("--prolog=PROGRAM", "run this here before the step", |o, v| set(&mut o.step.prolog, hook(v))),
            opt("--pty[=0]", "give the first task this terminal", |o, v| match v {
                "" | "0" => set(&mut o.step.pty, true),
                _ => Err(Bad::Value("only the terminal on standard input is implemented in Drover".into())),
            }),
            opt("--quit-on-interrupt", "end the step on the first Ctrl-C", |o, _| {
                set(&mut o.step.on_interrupt, Interrupt::Quit)
            }),
            opt("-r, --relative=N", "pass over the job's first N nodes", |o, v| {
                set(&mut o.step.relative, Some(whole_number(v).ok_or_else(|| SpellingError::new(v, "a number"))?))
            }),
            opt("--task-epilog=PROGRAM", "run this after each task", |o, v| set(&mut o.step.task_epilog, hook(v))),
            opt("--task-prolog=PROGRAM", "run this before each task", |o, v| set(&mut o.step.task_prolog, hook(v))),
            opt("-u, --unbuffered", "pass output on as it is written", |o, _| set(&mut o.step.unbuffered, true)),
            opt("-W, --wait=SECONDS", "kill the other tasks so long after the first ends", |o, v| {
                set(&mut o.step.wait, Some(seconds(v)?).filter(|wait| !wait.is_zero()))
            }),
            opt("--whole", "take all of the job's CPUs on the step's nodes", |o, _| set(&mut o.step.whole, true)),
            hint("--accel-bind=TYPE"),
            hint("--compress[=TYPE]"),
            hint("--msg-timeout=SECONDS"),
            hint("--slurmd-debug=LEVEL"),
            hint("-T, --threads=N"),
        ],
    ],
    unimplemented: &[SHARED_UNIMPLEMENTED, "bcast-exclude het-group no-allocate/Z send-libs"],
    variables: variables::SRUN,
    stops_at_operand: true,
    misuse_status: 255,
};

pub fn outline() -> clap::Command {
    SYNTAX.outline()
}

fn hook(text: &str) -> Option<String> {
    (!text.is_empty() && !text.eq_ignore_ascii_case("none")).then(|| text.into())
}
