//! `sbatch`: submits a script.

mod script;

use std::ffi::OsString;
use std::path::Path;

use drover_model::api::Submission;
use drover_model::variables::pack;
use drover_model::{Batch, Cause, Job, JobId, Payload};
use script::Script;

use super::job_options::{JobOptions, SHARED, SHARED_UNIMPLEMENTED, check_memory_options, current_umask, path_text};
use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::options::{Syntax, opt, set};
use crate::output::{complain, print};

pub const DEFAULT_OUTPUT: &str = "slurm-%j.out";

const SYNTAX: Syntax<JobOptions> = Syntax {
    usage: "sbatch [OPTION...] [SCRIPT [ARGUMENT...]]",
    options: &[
        SHARED,
        &[
            opt("--no-requeue", "never run the job a second time", |o, _| set(&mut o.spec.no_requeue, true)),
            opt("--parsable", "print only the job's id", |o, _| set(&mut o.batch.parsable, true)),
            opt("--requeue", "run the job again after a node fails (the default)", |o, _| {
                set(&mut o.spec.no_requeue, false)
            }),
            opt("-W, --wait", "wait for the job, and exit with its status", |o, _| set(&mut o.batch.wait, true)),
            opt("--wrap=COMMAND", "run this shell text in place of a script", |o, v| {
                set(&mut o.batch.wrap, Some(v.into()))
            }),
        ],
    ],
    unimplemented: &[
        SHARED_UNIMPLEMENTED,
        "array/a batch distribution/m export-file get-user-env ignore-pbs kill-on-invalid-dep wait-all-nodes",
    ],
    variables: "SBATCH_ACCOUNT=account SBATCH_ARRAY_INX=array SBATCH_CLUSTERS=clusters SBATCH_CONSTRAINT=constraint \
        SBATCH_ERROR=error SBATCH_EXCLUSIVE=exclusive SBATCH_EXPORT=export SBATCH_GPUS=gpus \
        SBATCH_GPUS_PER_NODE=gpus-per-node SBATCH_GPUS_PER_TASK=gpus-per-task SBATCH_GRES=gres SBATCH_INPUT=input \
        SBATCH_JOB_NAME=job-name SBATCH_MEM_PER_CPU=mem-per-cpu SBATCH_MEM_PER_NODE=mem SBATCH_NO_REQUEUE=no-requeue \
        SBATCH_OPEN_MODE=open-mode SBATCH_OUTPUT=output SBATCH_PARTITION=partition SBATCH_QOS=qos \
        SBATCH_REQUEUE=requeue SBATCH_RESERVATION=reservation SBATCH_SIGNAL=signal SBATCH_TIMELIMIT=time \
        SBATCH_WAIT=wait",
    stops_at_operand: true,
    misuse_status: 255,
};

pub async fn run(arguments: &[OsString]) -> Outcome {
    let (submission, options) = read(arguments, std::env::vars_os())?;
    let client = Client::new()?;
    let job = submit(&client, submission).await?;
    if options.batch.parsable {
        print(format!("{job}\n"))?;
    } else if !options.quiet {
        print(format!("Submitted batch job {job}\n"))?;
    }
    if options.batch.wait { Ok(final_status(&client.watch(job).until_ended().await?)) } else { Ok(0) }
}

/// The submission that sbatch makes of these arguments in this environment.
pub fn prepare(
    arguments: &[OsString],
    environment: impl Iterator<Item = (OsString, OsString)>,
) -> Result<Submission, Failure> {
    read(arguments, environment).map(|(submission, _)| submission)
}

pub async fn submit(client: &Client, submission: Submission) -> Result<JobId, Failure> {
    let submitted =
        client.submit(submission).await.map_err(|error| Failure::new(error).within("Batch job submission failed"))?;
    submitted.warning.iter().for_each(|warning| complain(format_args!("sbatch: warning: {warning}")));
    Ok(submitted.job)
}

/// The status for a command that has waited for `job`. It also says what went wrong, where the job's output may not.
pub fn final_status(job: &Job) -> u8 {
    if let Some(detail) = job.cause().and_then(Cause::detail) {
        Failure::new(format!("job {} ended as {}: {detail}", job.id, job.state().name())).report("sbatch");
    }
    match job.cause() {
        Some(Cause::Exited(exit)) if exit.signal == 0 => exit.code,
        _ => 1,
    }
}

fn read(
    arguments: &[OsString],
    environment: impl Iterator<Item = (OsString, OsString)>,
) -> Result<(Submission, JobOptions), Failure> {
    let command_line = SYNTAX.parse(arguments)?;
    let mut first_look = JobOptions::default();
    command_line.apply_to(&mut first_look)?;
    let (file, script_arguments) =
        command_line.operands.split_first().map_or((None, &[][..]), |(file, rest)| (Some(Path::new(file)), rest));
    let (script, default_name) = match (&first_look.batch.wrap, file) {
        (Some(_), Some(_)) => return Err(Failure::new("Script arguments not permitted with --wrap option")),
        (Some(text), None) => (Script::wrapping(text), "wrap".into()),
        (None, Some(file)) => (Script::from_file(file)?, file.file_name().unwrap_or_default().to_string_lossy()),
        (None, None) => (Script::read(std::io::stdin(), "standard input")?, "sbatch".into()),
    };

    // The command line beats the environment, which beats the script.
    let mut options = JobOptions::default();
    script.apply_directives(&SYNTAX, &mut options)?;
    for given in [&SYNTAX.parse_environment()?, &command_line] {
        check_memory_options(given.long_names())?;
        given.apply_to(&mut options)?;
    }

    let mut spec = options.complete_spec("sbatch", &default_name)?;
    let stdout = options.output.clone().unwrap_or_else(|| DEFAULT_OUTPUT.into());
    spec.command = file.map(path_text).transpose()?;
    spec.batch = Some(Batch {
        stdin: options.input.clone().unwrap_or_else(|| "/dev/null".into()),
        stderr: options.error.clone().unwrap_or_else(|| stdout.clone()),
        stdout,
        append: options.append,
        umask: current_umask(),
        logs_in: false,
    });
    let arguments = pack(script_arguments.iter().map(|argument| argument.as_encoded_bytes()));
    let payload = Payload { script: script.text, arguments, environment: options.exported(environment) };
    payload.check_limits()?;
    let key = drover_transport::daemon::unique_key()?;
    Ok((Submission { key, spec, payload: Some(payload), hold: options.hold, array: None, dependency: None }, options))
}
