//! `drover doctor`: what makes first days miserable, and how to put each right.

mod checks;
mod rounds;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Duration;

use console::style;
use drover_model::config::CONTROLLER_PORT;
use drover_model::text::{counted, printable};
use drover_model::{Refusal, hostlist};
use serde::Serialize;

use crate::client::{CallError, Client};
use crate::failure::{Failure, Outcome};
use crate::output::print;

const PATIENCE: Duration = Duration::from_secs(6);

#[derive(clap::Args)]
pub struct Arguments {
    /// Only these nodes, such as node[1-4]
    nodes: Vec<String>,
    /// The directory that should be shared [default: your home, or for root /home]
    #[arg(long, value_name = "DIR")]
    shared: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    /// Many jobs do without it.
    Warning,
    Problem,
}

#[derive(Debug, Serialize)]
struct Diagnosis {
    check: &'static str,
    level: Level,
    text: String,
    /// Sentences, and indented lines to type or to copy.
    remedy: Vec<String>,
}

pub async fn run(Arguments { nodes, shared, json }: Arguments) -> Outcome {
    let client = Client::new()?.with_patience(PATIENCE);
    let diagnoses = match client.cluster().await {
        Ok(cluster) => {
            let chosen = hostlist::expand_set(&nodes.join(","))?;
            if let Some(unknown) = chosen.iter().find(|name| cluster.node(name).is_none()) {
                return Err(Failure::from(Refusal::unknown_node(unknown)));
            }
            checks::diagnose(&rounds::make(&client, cluster, &chosen, shared).await?)
        }
        Err(error) => vec![without_a_controller(&client, &error)],
    };
    print(if json { format!("{:#}\n", serde_json::json!(diagnoses)) } else { report(&diagnoses) })?;
    Ok(diagnoses.iter().any(|it| it.level == Level::Problem).into())
}

fn without_a_controller(client: &Client, error: &CallError) -> Diagnosis {
    let (text, remedy) = match (client.missing_socket(), error) {
        (Some(cause), _) => (
            format!("no daemon of Drover's runs on this machine ({cause})"),
            "Run `drover setup` on the first machine, and the `drover join` that it prints on the others.\n\
             For a cluster from `drover local up`, source its DIR/env."
                .into(),
        ),
        (None, CallError::Refused(status)) => (
            format!("it refuses you: {}", status.message()),
            "A user needs the same name and uid on every host, and a daemon that is not root serves only its own user."
                .into(),
        ),
        (None, CallError::Unreachable(cause) | CallError::Unanswered(cause)) => (
            format!("it cannot be reached: {cause}"),
            format!(
                "See that the daemons run, here and on the controller's host:\n  systemctl status 'drover-*'\n\
                 Open its port there:\n{}",
                checks::opening(CONTROLLER_PORT)
            ),
        ),
    };
    Diagnosis::new("controller", Level::Problem, text, &remedy)
}

impl Diagnosis {
    fn new(check: &'static str, level: Level, text: impl Into<String>, remedy: &str) -> Diagnosis {
        Diagnosis { check, level, text: text.into(), remedy: remedy.lines().map(String::from).collect() }
    }
}

fn report(diagnoses: &[Diagnosis]) -> String {
    let mut page = String::new();
    for Diagnosis { check, level, text, remedy } in diagnoses {
        let word = match level {
            Level::Ok => style("ok     ").green(),
            Level::Warning => style("warning").yellow(),
            Level::Problem => style("PROBLEM").red().bold(),
        };
        page += &format!("{word}  {check}: {}\n", printable(text));
        page.extend(remedy.iter().map(|line| format!("{:9}{}\n", "", printable(line))));
    }
    let count = |level, noun| counted(diagnoses.iter().filter(|it| it.level == level).count() as u64, noun);
    format!("{page}\n{} and {}.\n", count(Level::Problem, "problem"), count(Level::Warning, "warning"))
}
