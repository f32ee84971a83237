//! `sprio`: the parts of waiting jobs' priorities.

use std::ffi::OsString;
use std::time::Duration;

use drover_model::api::{Cluster, JobFilter};
use drover_model::insight::Merits;
use drover_model::text::{excerpt, items, joined};
use drover_model::time::clock_seconds;
use drover_model::{Job, JobRef, JobState};
use serde_json::{Value, json};

use super::listing::{Columns, Listing};
use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::options::values::words;
use crate::options::{Bad, Syntax, opt, set};
use crate::output::print;
use crate::table::{Cell, Field, Format, field, number, ranked, text};

#[derive(Default)]
struct Own {
    filter: JobFilter,
    is_normalised: bool,
    shows_weights: bool,
}

type Options = Listing<Own>;

const SYNTAX: Syntax<Options> = Syntax {
    usage: "sprio [OPTION...]",
    options: &[
        Options::OPTIONS,
        &[
            opt("-j, --jobs[=LIST]", "only these jobs", |o, v| only_jobs(o, v).map_err(Bad::Other)),
            opt("-n, --norm", "each part as a fraction of its weight", |o, _| set(&mut o.own.is_normalised, true)),
            opt("-p, --partition=LIST", "only jobs in these partitions", |o, v| {
                set(&mut o.own.filter.partitions, words(v))
            }),
            opt("--sibling", "the same as --federation", |_, _| Ok(())),
            opt("-u, --user=LIST", "only jobs of these users", |o, v| set(&mut o.own.filter.users, words(v))),
            opt("-w, --weights", "the most that each part can be", |o, _| set(&mut o.own.shows_weights, true)),
        ],
    ],
    unimplemented: &[],
    variables: "SLURM_CLUSTERS=clusters SPRIO_FORMAT=format",
    stops_at_operand: false,
    misuse_status: 1,
};

pub fn outline() -> clap::Command {
    SYNTAX.outline()
}

fn only_jobs(options: &mut Options, list: &str) -> Result<(), Failure> {
    let read = |item: &str| item.parse().map_err(|_| Failure::new(format!("Invalid job id: {}", excerpt(item))));
    options.own.filter.jobs = items(list).map(read).collect::<Result<Vec<JobRef>, _>>()?;
    Ok(())
}

/// Without a job, it is the row of the weights.
struct Row {
    job: Option<Job>,
    merits: Merits,
    /// Age has no most, so it is measured against the oldest job that is listed.
    weights: Merits,
}

impl Row {
    fn of_job(&self, cell: impl Fn(&Job) -> Cell) -> Cell {
        self.job.as_ref().map_or_else(|| text(""), cell)
    }

    fn seconds(&self, part: fn(&Merits) -> Duration) -> Cell {
        number(part(&self.merits).as_secs())
    }

    fn fraction(&self, part: fn(&Merits) -> f64) -> Cell {
        let fraction = if part(&self.weights) > 0.0 { part(&self.merits) / part(&self.weights) } else { 0.0 };
        ranked((fraction * 1e7) as i64, format!("{fraction:.7}"))
    }

    fn notes(&self) -> Vec<&'static str> {
        let notes = [("head", self.merits.holds_on), ("backlog", self.merits.is_crowding)];
        notes.into_iter().filter(|note| note.1).map(|note| note.0).collect()
    }
}

const FIELDS: &[Field<Row>] = &[
    field("i JobID", "JOBID", |r| r.job.as_ref().map_or_else(|| text("Weights"), |job| ranked(job.id.0, job.label()))),
    field("r Partition", "PARTITION", |r| r.of_job(|job| text(job.partition()))),
    field("u User", "USER", |r| r.of_job(|job| text(&job.owner.name))),
    field("o Account", "ACCOUNT", |r| r.of_job(|job| text(job.spec.account.as_deref().unwrap_or_default()))),
    field("n QOSName", "QOSNAME", |r| r.of_job(|job| text(job.spec.qos()))),
    field("Y Priority", "PRIORITY", |r| r.of_job(|job| number(job.priority()))),
    field("y", "PRIORITY", |r| {
        r.of_job(|job| ranked(job.priority(), format!("{:.14}", f64::from(job.priority()) / f64::from(u32::MAX))))
    }),
    field("S Site", "SITE", |_| number(0)),
    field("R Tier", "TIER", |r| r.of_job(|_| number(r.merits.tier))),
    field("Q QOS", "QOS", |r| r.of_job(|_| number(r.merits.qos))),
    field("q", "QOS", |r| r.fraction(|it| it.qos.into())),
    field("B Assoc", "ASSOC", |r| r.of_job(|_| number(r.merits.association))),
    field("b", "ASSOC", |r| r.fraction(|it| it.association.into())),
    field("Z Points", "POINTS", |r| r.of_job(|_| r.seconds(Merits::points))),
    field("A Age", "AGE", |r| r.of_job(|_| r.seconds(|it| it.age))),
    field("a", "AGE", |r| r.fraction(|it| it.age.as_secs_f64())),
    field("F FairShare", "FAIRSHARE", |r| r.seconds(|it| it.fair_share)),
    field("f", "FAIRSHARE", |r| r.fraction(|it| it.fair_share.as_secs_f64())),
    field("H Short", "SHORT", |r| r.seconds(|it| it.head_start)),
    field("h", "SHORT", |r| r.fraction(|it| it.head_start.as_secs_f64())),
    field("J JobSize", "JOBSIZE", |r| r.seconds(|it| it.size)),
    field("j", "JOBSIZE", |r| r.fraction(|it| it.size.as_secs_f64())),
    field("P PartitionFactor", "PARTITION", |r| r.seconds(|it| it.partition)),
    field("p", "PARTITION", |r| r.fraction(|it| it.partition.as_secs_f64())),
    field("N Nice", "NICE", |r| r.of_job(|job| number(job.spec.nice))),
    field("T t TRES", "TRES", |_| text("")),
    field("X Note", "NOTE", |r| text(r.notes().join(","))),
];

const COLUMNS: Columns<Row> = Columns {
    command: "sprio",
    subject: "job",
    fields: FIELDS,
    all: "%i|%r|%u|%o|%n|%Y|%R|%Q|%B|%Z|%A|%F|%H|%J|%P|%N|%X",
};

fn usual_format(options: &Options) -> Format {
    let parts = |letters: &str| {
        let letters = if options.own.is_normalised { letters.to_lowercase() } else { letters.into() };
        joined(letters.chars().map(|letter| format!("%.10{letter}")), " ")
    };
    Format::Letters(match options.long {
        true => format!("%.15i %9r %.8u %.8o %.10Y %.5R %.10n {} %.10Z {} %.11N %X", parts("QB"), parts("AFHJP")),
        false => format!("%.15i %9r %.10Y {} %.10Z {} %.6N %X", parts("Q"), parts("AFHJP")),
    })
}

fn weights(site: &Cluster) -> Merits {
    let weight = |name: &str| {
        let setting = site.settings.iter().find(|it| it.name.strip_prefix("PriorityWeight") == Some(name));
        Duration::from_secs(setting.and_then(|it| clock_seconds(it.value.as_ref()?)).unwrap_or(0))
    };
    let [fair_share, head_start, size, partition] = ["FairShare", "ShortJob", "JobSize", "Partition"].map(weight);
    Merits { fair_share, head_start, size, partition, ..Merits::default() }
}

fn document(row: &Row) -> Value {
    let (job, merits) = (row.job.as_ref(), &row.merits);
    json!({
        "job_id": job.map(|job| job.id),
        "user": job.map(|job| &job.owner.name),
        "partition": job.map(Job::partition),
        "priority": job.map(Job::priority),
        "nice": job.map(|job| job.spec.nice),
        "tier": merits.tier,
        "qos": merits.qos,
        "association": merits.association,
        "notes": row.notes(),
        "points": {
            "total": merits.points().as_secs(),
            "age": merits.age.as_secs(),
            "fair_share": merits.fair_share.as_secs(),
            "short_job": merits.head_start.as_secs(),
            "size": merits.size.as_secs(),
            "partition": merits.partition.as_secs(),
        },
    })
}

async fn rows(client: &Client, own: &Own, mut weights: Merits) -> Result<Vec<Row>, Failure> {
    if own.shows_weights {
        return Ok(vec![Row { job: None, merits: weights.clone(), weights }]);
    }
    let filter = JobFilter { states: vec![JobState::Pending], with_merits: true, ..own.filter.clone() };
    let jobs = client.jobs(filter).await?;
    let ranked = Vec::from_iter(jobs.into_iter().filter_map(|mut job| Some((*job.merits.take()?, job))));
    for (merits, _) in &ranked {
        weights.age = weights.age.max(merits.age);
        (weights.qos, weights.association) = (weights.qos.max(merits.qos), weights.association.max(merits.association));
    }
    Ok(ranked.into_iter().map(|(merits, job)| Row { job: Some(job), merits, weights: weights.clone() }).collect())
}

pub async fn run(arguments: &[OsString]) -> Outcome {
    let (mut options, rest) = Options::read(&SYNTAX, arguments)?;
    // The list of -j is optional, so after a blank it arrives as an operand.
    let (lists, others) = rest.operands.split_at(rest.operands.len().min(rest.has("jobs").into()));
    SYNTAX.refuse_operands(others)?;
    lists.iter().try_for_each(|list| only_jobs(&mut options, &list.to_string_lossy()))?;
    let format = options.format.clone().or(options.inherited_format.clone()).unwrap_or_else(|| usual_format(&options));
    let (layout, order) = (COLUMNS.layout(&format)?, COLUMNS.order(options.sort.as_deref().unwrap_or("i")));
    if !order.unknown.is_empty() {
        return Ok(1);
    }
    // Unlike squeue's, its long form has no date.
    options.long = false;
    let client = Client::new()?;
    let site = client.site().await?;
    if !options.own.filter.jobs.is_empty() && rows(&client, &options.own, weights(&site)).await?.is_empty() {
        return print("Unable to find jobs matching user/id(s) specified\n").map(|()| 1);
    }
    let page = async |client: &Client| {
        let mut rows = rows(client, &options.own, weights(&site)).await?;
        order.sort(&mut rows);
        Ok(match options.notation {
            Some(notation) => {
                notation.document(&site.name, "sprio", json!({"jobs": Value::from_iter(rows.iter().map(document))}))
            }
            None => layout.render(&rows, !options.no_header),
        })
    };
    options.show(("sprio", "sprio: error"), page).await
}
