//! `sbatch`: submits a script.

mod files;
mod options;
mod script;

use std::ffi::OsString;
use std::io::Read;
use std::path::Path;

use drover_model::api::{JobFilter, Submission};
use drover_model::variables::pack;
use drover_model::{Batch, Cause, Job, JobId, JobRef, Payload};
pub use options::SYNTAX;
pub use options::outline;
use script::{Places, Script};

use super::job_options::{Command, JobOptions, current_umask, path_text, try_out, with_chosen_status};
use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::output::{complain, print};

pub const DEFAULT_OUTPUT: &str = "slurm-%j.out";
const DEFAULT_ARRAY_OUTPUT: &str = "slurm-%A_%a.out";

pub async fn run(arguments: &[OsString]) -> Outcome {
    with_chosen_status(submit_and_tell(arguments).await)
}

async fn submit_and_tell(arguments: &[OsString]) -> Outcome {
    let (submission, options, places) = read(arguments, std::env::vars_os(), std::io::stdin())?;
    let client = Client::new()?;
    let cluster = options.named_cluster(&client).await?;
    if options.test_only {
        return try_out(Command::Sbatch, &client, submission).await.map_err(|failure| places.locate(failure));
    }
    let job = submit(&client, submission).await.map_err(|failure| places.locate(failure))?;
    match (options.batch.parsable, cluster) {
        _ if options.quiet => {}
        (true, None) => print(format!("{job}\n"))?,
        (true, Some(cluster)) => print(format!("{job};{cluster}\n"))?,
        (false, None) => print(format!("Submitted batch job {job}\n"))?,
        (false, Some(cluster)) => print(format!("Submitted batch job {job} on cluster {cluster}\n"))?,
    }
    match (options.batch.wait, &options.batch.array) {
        (false, _) => Ok(0),
        (true, None) => Ok(final_status(&client.watch(job).until_ended().await?)),
        (true, Some(_)) => wait_for_array(&client.never_giving_up(), job).await,
    }
}

/// The submission that sbatch makes of these arguments in this environment, with `input` for its standard input.
pub fn prepare(
    arguments: &[OsString],
    environment: impl Iterator<Item = (OsString, OsString)>,
    input: impl Read,
) -> Result<(Submission, JobOptions), Failure> {
    match read(arguments, environment, input)? {
        (_, options, _) if options.test_only => Err(Failure::new("--test-only is for sbatch itself")),
        (submission, options, _) => Ok((submission, options)),
    }
}

pub async fn submit(client: &Client, submission: Submission) -> Result<JobId, Failure> {
    let submitted = client.submit(submission).await.map_err(|error| Command::Sbatch.refusal(error))?;
    for warning in submitted.warning.iter().flat_map(|text| text.lines()) {
        complain(format_args!("sbatch: warning: {}", drover_model::text::printable(warning)));
    }
    Ok(submitted.job)
}

/// The status for a command that has waited for `job`. It also says what went wrong, where the job's output may not.
pub fn final_status(job: &Job) -> u8 {
    let lack = (job.cause() == Some(&Cause::OutOfMemory)).then_some("a process needed more memory than was asked for");
    if let Some(detail) = job.cause().and_then(Cause::detail).or(lack) {
        Failure::new(format!("job {} ended as {}: {detail}", job.label(), job.state().name())).report("sbatch");
    }
    exit_status(job)
}

pub fn exit_status(job: &Job) -> u8 {
    match job.cause() {
        Some(Cause::Exited(exit)) if exit.signal == 0 => exit.code,
        _ => 1,
    }
}

/// Gives the highest status among the elements.
async fn wait_for_array(client: &Client, array: JobId) -> Outcome {
    let whole = JobFilter::naming(vec![JobRef::whole(array)]);
    let mut awaited = array;
    loop {
        client.watch(awaited).until_ended().await?;
        let elements = client.jobs(whole.clone()).await?;
        match elements.iter().rfind(|element| !element.state().has_ended()) {
            Some(element) => awaited = element.id,
            None => return Ok(elements.iter().map(final_status).max().unwrap_or(1)),
        }
    }
}

fn read(
    arguments: &[OsString],
    environment: impl Iterator<Item = (OsString, OsString)>,
    input: impl Read,
) -> Result<(Submission, JobOptions, Places), Failure> {
    let command_line = SYNTAX.parse(arguments)?;
    let mut first_look = JobOptions::default();
    command_line.check_not_heterogeneous()?;
    let variables = SYNTAX.parse_environment()?;
    variables.apply_to(&mut first_look)?;
    command_line.apply_to(&mut first_look)?;
    let file =
        command_line.operands.first().map(|name| files::find_script(Path::new(name), first_look.chdir.as_deref()));
    let (script, default_name) = match (&first_look.batch.wrap, &file) {
        (Some(_), Some(_)) => return Err(Failure::new("Script arguments not permitted with --wrap option")),
        (Some(text), None) => (Script::wrapping(text), "wrap".into()),
        (None, Some(file)) => (Script::from_file(file)?, file.file_name().unwrap_or_default().to_string_lossy()),
        (None, None) => (Script::read(input, "standard input")?, "sbatch".into()),
    };

    let mut options = JobOptions::default();
    options.batch.ignore_pbs = first_look.batch.ignore_pbs;
    let mut remarks = script.apply_directives(&SYNTAX, &mut options)?;
    options.take(&SYNTAX, &remarks.given, &command_line)?;
    remarks.places.overrule(&variables);
    remarks.places.overrule(&command_line);
    remarks.warnings.iter().for_each(|warning| options.warn(warning));

    let mut spec = options.complete_spec(&default_name)?;
    spec.command = file.as_deref().map(path_text).transpose()?;
    spec.batch = Some(batch(&options));
    let saved = options.batch.export_file.as_deref().map(files::saved_variables).transpose()?;
    let payload = Payload {
        script: script.text,
        arguments: pack(command_line.operands.iter().skip(1).map(|argument| argument.as_encoded_bytes())),
        environment: options.exported_with(environment, saved.unwrap_or_default()),
    };
    Ok((options.submission(spec, Some(payload))?, options, remarks.places))
}

fn batch(options: &JobOptions) -> Batch {
    let stream = |named: &Option<String>, default: &str| match named.as_deref().unwrap_or(default) {
        name if name.eq_ignore_ascii_case("none") => "/dev/null".to_owned(),
        name => name.to_owned(),
    };
    let stdout =
        stream(&options.output, if options.batch.array.is_some() { DEFAULT_ARRAY_OUTPUT } else { DEFAULT_OUTPUT });
    Batch {
        stdin: stream(&options.input, "none"),
        stderr: stream(&options.error, &stdout),
        stdout,
        append: options.append,
        umask: current_umask(),
        logs_in: options.logs_in(),
    }
}
