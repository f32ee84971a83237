//! The options that only sbatch has.

use drover_model::SpellingError;
use drover_model::text::whole_number;

use crate::options::values::yes_or_no;
use crate::options::{Bad, Opt, Syntax, opt, set};
use crate::slurm::job_options::{BINDING, HINTS, JobOptions, LAUNCH, SHARED, SHARED_UNIMPLEMENTED, variables};

pub const SYNTAX: Syntax<JobOptions> = Syntax {
    usage: "sbatch [OPTION...] [SCRIPT [ARGUMENT...]]",
    options: &[SHARED, LAUNCH, BINDING, HINTS, OWN],
    unimplemented: &[SHARED_UNIMPLEMENTED, "batch"],
    variables: variables::SBATCH,
    stops_at_operand: true,
    misuse_status: 255,
};

pub fn outline() -> clap::Command {
    SYNTAX.outline()
}

const OWN: &[Opt<JobOptions>] = &[
    opt("-a, --array=INDICES[%N]", "a job for each index, as 0-15:4 or 1,5-9%2", |o, v| {
        let refusal = |error| Bad::Other(o.command.refusal(format!("Invalid job array specification: {error}")));
        set(&mut o.batch.array, Some(v).filter(|v| !v.is_empty()).map(str::parse).transpose().map_err(refusal)?)
    }),
    opt("--export-file=FILE|FD", "pass on these variables, each ended by a NUL", |o, v| {
        set(&mut o.batch.export_file, Some(v.into()))
    }),
    opt("--get-user-env[=L]", "start from the environment of a login", |o, v| {
        let seconds = v.strip_suffix(['L', 'l', 'S', 's']).unwrap_or(v);
        match seconds.is_empty() || whole_number::<u32>(seconds).is_some() {
            true => set(&mut o.get_user_env, true),
            false => Err(SpellingError::new(v, "a number of seconds, L or S").into()),
        }
    }),
    opt("--ignore-pbs", "pass over #PBS and #BSUB lines", |o, _| set(&mut o.batch.ignore_pbs, true)),
    opt("--kill-on-invalid-dep=yes|no", "cancel the job if its dependency can never be met", |o, v| {
        set(&mut o.spec.kill_on_invalid_dependency, Some(yes_or_no(v)?))
    }),
    opt("--no-requeue", "never run the job a second time", |o, _| requeue(o, false)),
    opt("--on-hang=flag|requeue", "what to do once the job's RDMA traffic has stopped", |o, v| {
        set(&mut o.spec.requeue_on_hang, Some(drover_model::hang::on_hang(v).map_err(Bad::Value)?))
    }),
    opt("--parsable", "print only the job's id", |o, _| set(&mut o.batch.parsable, true)),
    opt("--requeue", "let the job run again, as after a node fails", |o, _| requeue(o, true)),
    opt("-W, --wait", "wait for the job, and exit with its status", |o, _| set(&mut o.batch.wait, true)),
    opt("--wrap=COMMAND", "run this shell text in place of a script", |o, v| set(&mut o.batch.wrap, Some(v.into()))),
];

fn requeue(options: &mut JobOptions, is_wanted: bool) -> Result<(), Bad> {
    options.spec.no_requeue = !is_wanted;
    set(&mut options.spec.asks_for_requeue, is_wanted)
}
