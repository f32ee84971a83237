//! Submitting through the API. sbatch's own code reads the script, but in a process without rights: its options can name
//! files, which the controller must not open for a caller.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use drover_model::api::{Submission, Submitted};
use drover_proto::{MAX_MESSAGE, Message};
use drover_transport::web::{Request, read_body};
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use super::problem::Problem;
use crate::client::{Client, check_cluster_names};
use crate::failure::{Failure, Outcome};
use crate::output::write_out;
use crate::slurm::job_options::path_text;
use crate::slurm::people::is_root;
use crate::slurm::sbatch;

const NOBODY: u32 = 65_534;
const DEADLINE: Duration = Duration::from_secs(5);
static READERS: Semaphore = Semaphore::const_new(8);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Order {
    script: String,
    directory: String,
    #[serde(default)]
    options: Vec<String>,
    /// Without it, the job gets that of a login.
    environment: Option<BTreeMap<String, String>>,
    /// An order that is repeated with it makes no second job.
    key: Option<String>,
}

pub async fn submit(client: &Client, request: Request) -> Result<Value, Problem> {
    let order = read_body(request, MAX_MESSAGE).await?;
    let (cluster, _seat) = (client.site().await?.name, READERS.acquire().await);
    let output = tokio::time::timeout(DEADLINE, have_prepared(&order, &cluster)).await;
    let output = output.map_err(|_| Problem::bad("a file that the options name does not answer"))?;
    let output =
        output.map_err(|error| Problem(StatusCode::SERVICE_UNAVAILABLE, format!("cannot read a script: {error}")))?;
    let said = String::from_utf8_lossy(&output.stderr);
    let said = said.lines().map(|line| line.splitn(3, ": ").last().unwrap_or(line));
    if !output.status.success() {
        return Err(Problem::bad(Vec::from_iter(said).join("\n")));
    }
    // What `--help` prints is no submission.
    let submission = Submission::from_bytes(&output.stdout).map_err(|_| Problem::bad("the options submit nothing"))?;
    let Submitted { job, warning } = client.submit(submission).await?;
    let warnings = Vec::from_iter(said.chain(warning.iter().flat_map(|text| text.lines())));
    Ok(json!({ "id": job.to_string(), "warnings": warnings }))
}

async fn have_prepared(order: &[u8], cluster: &str) -> std::io::Result<std::process::Output> {
    let mut command = tokio::process::Command::new("/proc/self/exe");
    command.arg0("drover").args(["prepare", "--", cluster]).env_clear().current_dir("/").kill_on_drop(true);
    let mut reader = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    reader.stdin.take().ok_or(std::io::ErrorKind::BrokenPipe)?.write_all(order).await?;
    reader.wait_with_output().await
}

/// `drover prepare`: an order on standard input becomes a submission on standard output.
pub fn prepare(cluster: &str) -> Outcome {
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    if is_root() {
        nix::unistd::setgroups(&[])?;
        nix::unistd::setgid(NOBODY.into()).and_then(|()| nix::unistd::setuid(NOBODY.into()))?;
    }
    // An option may name a file without an end.
    nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_DATA, 1 << 29, 1 << 29).ok();
    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    let Order { script, directory, options, environment, key } = serde_json::from_slice(&bytes)?;
    if !directory.starts_with('/') {
        return Err(Failure::new("the directory must be an absolute path"));
    }
    let is_odd =
        |(name, value): &(&String, &String)| name.is_empty() || name.contains(['=', '\0']) || value.contains('\0');
    if let Some((name, _)) = environment.iter().flatten().find(is_odd) {
        return Err(Failure::new(format!("'{}' cannot be passed as a variable", drover_model::text::excerpt(name))));
    }
    // This process's limits are nothing to the job.
    let own = ["--propagate=NONE".to_owned()].into_iter().chain(environment.is_none().then(|| "--get-user-env".into()));
    let arguments = Vec::from_iter(own.chain(options.iter().cloned()).map(OsString::from));
    let variables = environment.into_iter().flatten().map(|(name, value)| (name.into(), value.into()));
    let (mut submission, read) = sbatch::prepare(&arguments, variables, script.as_bytes())?;
    read.clusters.iter().try_for_each(|list| check_cluster_names(list, cluster))?;
    if submission.spec.command.is_some() {
        return Err(Failure::new("the options name a script; its text belongs in `script`"));
    }
    // The directory need not be there on this host, so this process is not in it.
    submission.spec.work_dir = match &read.chdir {
        Some(dir) => path_text(&Path::new(&directory).join(dir))?,
        None => directory.clone(),
    };
    submission.spec.submit_dir = directory;
    submission.spec.submit_line = Vec::from_iter(["sbatch".into()].into_iter().chain(options)).join(" ");
    submission.key = key.map_or(submission.key, |key| format!("api-{key}"));
    write_out(&submission.into_bytes()).map(|_| 0)
}
