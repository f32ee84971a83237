//! `sreport`: who has used how much of the cluster, in a period.

mod consumers;
mod fields;
mod order;
mod sheet;
mod sizes;
mod utilization;

use std::ffi::OsString;

use drover_model::accounts::Resource;
use drover_model::text::excerpt;
use order::{Kind, Order};
use sheet::Unit;

use super::accounting::ruled::{Parsable, Style, Styled};
use super::json::Notation;
use super::keywords::among;
use super::prompt::Prompt;
use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::options::{Syntax, VERSION, opt, set, values};
use crate::output::print;

#[derive(Default)]
struct Options {
    style: Style,
    unit: Unit,
    /// `None` for CPUs, under the titles that Slurm had before it tracked anything else.
    counted: Option<Counted>,
    clusters: Option<String>,
    notation: Option<Notation>,
    has_quit: bool,
}

enum Counted {
    All,
    Named(Vec<Resource>),
}

impl Styled for Options {
    fn style(&mut self) -> &mut Style {
        &mut self.style
    }
}

const SYNTAX: Syntax<Options> = Syntax {
    usage: "sreport [OPTION...] REPORT [Start=TIME] [End=TIME] [Format=FIELDS] [KEY=VALUE...]

Reports:
  cluster Utilization
  cluster AccountUtilizationByUser|AccountUtilizationByQOS [Accounts=] [Users=] [QOS=] [Tree]
  cluster UserUtilizationByAccount [Accounts=] [Users=]
  cluster UserUtilizationByWckey|WCKeyUtilizationByUser [Wckeys=] [Users=]
  user TopUsage [Accounts=] [Users=] [TopCount=] [Group]
  job SizesByAccount|SizesByWckey|SizesByAccountAndWckey [Grouping=] [PrintJobCount] [FlatView] [AcctAsParent]
      [Accounts=] [Users=] [Wckeys=] [GID=] [Jobs=] [Nodes=] [Partitions=]
  reservation Utilization [Names=] [Nodes=]

The period is yesterday, unless it is given",
    options: &[
        Options::STYLE_OPTIONS,
        &[
            opt("-t, --time=UNIT", "Seconds, Minutes, Hours, Percent, SecPer, MinPer or HourPer", |o, v| {
                set(&mut o.unit, v.parse()?)
            }),
            opt("-T, --tres=NAMES", "what to count, such as cpu,gres/gpu, or ALL", |o, v| {
                let is_all = v.eq_ignore_ascii_case("all");
                set(&mut o.counted, Some(if is_all { Counted::All } else { Counted::Named(values::list(v)?) }))
            }),
            opt("--json", "the report, in seconds", |o, _| set(&mut o.notation, Some(Notation::Json))),
            opt("-M, --cluster=NAME", "must be this cluster", |o, v| set(&mut o.clusters, Some(v.into()))),
            opt("-a, --all_clusters", "all clusters (there is only this one)", |_, _| Ok(())),
            opt("--federation", "the same as --all_clusters", |_, _| Ok(())),
            opt("--local", "this cluster alone", |_, _| Ok(())),
            opt("-Q, --quiet", "no messages but errors, as always", |_, _| Ok(())),
        ],
    ],
    unimplemented: &["verbose/v"],
    variables: "SREPORT_CLUSTER=cluster SREPORT_TRES=tres",
    stops_at_operand: false,
    misuse_status: 1,
};

pub fn outline() -> clap::Command {
    SYNTAX.outline()
}

pub async fn run(arguments: &[OsString]) -> Outcome {
    let mut options = Options::default();
    let words = SYNTAX.read(arguments, &mut options)?;
    let words: Vec<String> = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let client = Client::new()?;
    match words.is_empty() {
        true => obey_input(&client, &mut options).await,
        false => obey(&client, &mut options, &words).await.map(|()| 0),
    }
}

async fn obey_input(client: &Client, options: &mut Options) -> Outcome {
    let (mut prompt, mut status) = (Prompt::new("sreport"), 0);
    while !options.has_quit && prompt.advance()? {
        let outcome = async { obey(client, options, &prompt.words()?).await }.await;
        status = outcome.map_or_else(|failure| failure.report("sreport"), |()| status);
    }
    Ok(status)
}

async fn obey(client: &Client, options: &mut Options, words: &[String]) -> Result<(), Failure> {
    const COMMANDS: &str =
        "CLuster Job REServation User Exit Help Nonparsable Parsable parsable2 QUIEt QUIT Time VERSion";
    let Some((typed, rest)) = words.split_first() else { return Ok(()) };
    match among(typed, COMMANDS).as_deref() {
        Some(subject @ ("cluster" | "job" | "reservation" | "user")) => {
            print(report(client, options, Order::read(subject, rest, drover_transport::now())?).await?)?;
        }
        Some("exit" | "quit") => options.has_quit = true,
        Some("help") => print(format!("Usage: {}\n", SYNTAX.usage))?,
        Some("nonparsable") => options.style.parsable = None,
        Some("parsable") => options.style.parsable = Some(Parsable::AfterFields),
        Some("parsable2") => options.style.parsable = Some(Parsable::BetweenFields),
        Some("time") => options.unit = rest.first().map_or("", String::as_str).parse()?,
        Some("version") => print(VERSION)?,
        Some(_) => {}
        None => return Err(Failure::new(format!("invalid keyword: {}", excerpt(typed)))),
    }
    Ok(())
}

async fn report(client: &Client, options: &Options, order: Order) -> Result<String, Failure> {
    let cluster = client.check_clusters(order.clusters.as_ref().or(options.clusters.as_ref()).map_or("all", |it| it));
    let cluster = cluster.await?;
    let usage = client.usage(order.query()).await?;
    let scope = sheet::Scope::new(&cluster, &order, &usage, options);
    let sheet = match order.kind {
        Kind::Utilization => utilization::of_cluster(&scope)?,
        Kind::Reservations => utilization::of_reservations(&scope)?,
        Kind::AccountsByUser | Kind::AccountsByQos => consumers::tree(&scope),
        Kind::UsersByAccount | Kind::UsersByWckey | Kind::TopUsers => consumers::ranking(&scope),
        Kind::WckeysByUser => consumers::wckeys(&scope),
        Kind::SizesByAccount | Kind::SizesByWckey | Kind::SizesByBoth => sizes::sheet(&scope, options)?,
    };
    sheet.render(&scope, options)
}
