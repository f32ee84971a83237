//! `scontrol`: shows and changes jobs and nodes.

mod show;
mod update;

use std::ffi::OsString;

use drover_model::api::Edit;
use drover_model::text::excerpt;

use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::options::{Syntax, opt, set};
use crate::output::print;

const USAGE: &str = "scontrol [OPTION...] COMMAND

  show job [ID] | node [NODES] | partition [NAME] | config
  show hostnames [NODES] | hostlist NAMES | hostlistsorted NAMES
  update JobId=ID [JobName= Comment= TimeLimit=[+|-] Partition= Requeue=]
  update NodeName=NODES State=DRAIN|DOWN Reason=TEXT
  update NodeName=NODES State=RESUME [Force=yes]
  hold | uhold | release | requeue | requeuehold JOB...
  ping";

const UNIMPLEMENTED_COMMANDS: &str = "cancel_reboot completing create delete listpids notify pidinfo reboot reconfig \
    reconfigure resume setdebug setdebugflags shutdown suspend takeover token top wait_job write";

/// The one setting is whether each record is a single line.
const SYNTAX: Syntax<bool> = Syntax {
    usage: USAGE,
    options: &[&[
        opt("-a, --all", "all partitions (none is ever hidden)", |_, _| Ok(())),
        opt("-o, --oneliner", "each record on one line", |oneliner, _| set(oneliner, true)),
    ]],
    unimplemented: &["clusters/M details/d federation future/F hide json local quiet/Q sibling uid/u verbose/v yaml"],
    variables: "",
    stops_at_operand: false,
    misuse_status: 1,
};

pub async fn run(arguments: &[OsString]) -> Outcome {
    let mut oneliner = false;
    let operands = SYNTAX.read(arguments, &mut oneliner)?;
    let words: Vec<&str> = operands
        .iter()
        .map(|word| word.to_str())
        .collect::<Option<_>>()
        .ok_or(Failure::new("an argument is not valid UTF-8"))?;
    let (command, rest) = words.split_first().ok_or(Failure::new("no command given; `scontrol --help` lists them"))?;
    let client = Client::new()?;
    match command.to_lowercase().as_str() {
        "show" => show::run(&client, rest, oneliner).await,
        "update" => update::run(&client, rest).await.map_err(|failure| failure.led_by("slurm_update error")),
        "hold" => update::each_job(&client, rest, |_| Ok(Edit::Hold)).await,
        "uhold" => update::each_job(&client, rest, |_| Ok(Edit::UserHold)).await,
        "release" => update::each_job(&client, rest, |_| Ok(Edit::Release)).await,
        "requeue" => update::each_job(&client, rest, |job| Ok(update::requeue(job, false))).await,
        "requeuehold" => update::each_job(&client, rest, |job| Ok(update::requeue(job, true))).await,
        "ping" => print(format!("Slurmctld(primary) at {} is UP\n", client.cluster().await?.listen)).map(|()| 0),
        known if UNIMPLEMENTED_COMMANDS.split_whitespace().any(|command| command == known) => {
            Err(Failure::new(format!("'{known}' is not implemented in Drover")))
        }
        _ => Err(Failure::new(format!("invalid keyword: {}", excerpt(command)))),
    }
}
