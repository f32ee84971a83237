//! `sshare`: the fair-share tree.

use std::collections::HashMap;
use std::ffi::OsString;

use drover_model::accounts::{Resource, Tres};
use drover_model::sharing::FairShare;
use drover_model::text::joined;
use serde_json::{Value as Json, json};

use super::accounting::ruled::{BLANK, Field, Style, Styled, Value, catalogue, columns, field, figure, optional, text};
use super::json::{self, Notation};
use super::people::user_name;
use crate::client::Client;
use crate::failure::Outcome;
use crate::options::values::{own_uid, some_words};
use crate::options::{Syntax, opt, set};
use crate::output::print;

#[derive(Default)]
struct Options {
    accounts: Vec<String>,
    users: Vec<String>,
    has_all_users: bool,
    has_only_users: bool,
    is_long: bool,
    with_partitions: bool,
    lists_fields: bool,
    is_verbose: bool,
    format: Vec<String>,
    cluster: Option<String>,
    notation: Option<Notation>,
    style: Style,
}

impl Styled for Options {
    fn style(&mut self) -> &mut Style {
        &mut self.style
    }
}

const SYNTAX: Syntax<Options> = Syntax {
    usage: "sshare [OPTION...]",
    options: &[
        &[
            opt("-A, --accounts=LIST", "only these accounts and their users", |o, v| {
                o.accounts.extend(some_words(&v.to_lowercase())?);
                Ok(())
            }),
            opt("-a, --all", "all users, and not only the caller", |o, _| set(&mut o.has_all_users, true)),
            opt("-u, --users=LIST", "these users, by name or uid", |o, v| {
                o.users.extend(some_words(v)?);
                set(&mut o.has_all_users, v == "-1")
            }),
            opt("-U, --Users", "no rows for accounts", |o, _| set(&mut o.has_only_users, true)),
            opt("-l, --long", "more fields", |o, _| set(&mut o.is_long, true)),
            opt("-m, --partition", "also the associations' partitions", |o, _| set(&mut o.with_partitions, true)),
            opt("-o, --format=LIST", "these fields, each as NAME or NAME%WIDTH", |o, v| {
                o.format.push(v.into());
                Ok(())
            }),
            opt("-e, --helpformat", "list the fields", |o, _| set(&mut o.lists_fields, true)),
            opt("-M, --clusters=NAME", "this cluster's name", |o, v| set(&mut o.cluster, Some(v.into()))),
            opt("--json[=SCHEMA]", "everything, as JSON", |o, v| Notation::Json.choose(&mut o.notation, v)),
            opt("--yaml[=SCHEMA]", "everything, as YAML", |o, v| Notation::Yaml.choose(&mut o.notation, v)),
            opt("-v, --verbose", "say who was asked for", |o, _| set(&mut o.is_verbose, true)),
        ],
        Options::STYLE_OPTIONS,
    ],
    unimplemented: &[],
    variables: "SLURM_CLUSTERS=cluster",
    stops_at_operand: false,
    misuse_status: 1,
};

pub fn outline() -> clap::Command {
    SYNTAX.outline()
}

struct Row {
    share: FairShare,
    /// How many of the accounts above it are shown.
    depth: usize,
    cluster: String,
}

/// In the order in which abbreviations are tried.
const FIELDS: &[Field<Row>] = &[
    field("Account", -20, |r| text(format!("{}{}", " ".repeat(r.depth), r.share.account))),
    field("Cluster", 10, |r| text(&r.cluster)),
    field("EffectvUsage", 13, |r| fraction(Some(r.share.part_of_parents_usage))),
    field("FairShare", 10, |r| fraction(r.share.factor)),
    field("LevelFS", 10, |r| fraction(r.share.level)),
    field("ID", 6, |r| figure(r.share.id)),
    field("NormShares", 11, |r| fraction(Some(r.share.part_of_shares))),
    field("NormUsage", 11, |r| fraction(r.share.parent.as_ref().map(|_| r.share.part_of_all_usage))),
    field("Partition", 12, |r| optional(r.share.partition.as_ref())),
    field("RawShares", 10, |r| match r.share.shares {
        _ if r.share.parent.is_none() => BLANK,
        shares => shares.map_or_else(|| text("parent"), figure),
    }),
    field("RawUsage", 11, |r| figure(r.share.usage as u64)),
    field("User", 10, |r| optional(r.share.user.as_ref())),
    field("GrpTRESMins", 30, |r| amounts(&r.share.most_minutes, false)),
    field("GrpTRESRaw", 30, |r| amounts(&r.share.used_minutes, true)),
    field("TRESRunMins", 30, |r| amounts(&r.share.promised_minutes, true)),
];

fn fraction(value: Option<f64>) -> Value {
    value.map_or(BLANK, |value| figure(format!("{value:.6}")))
}

/// In Slurm's order. A tally has the resources that every job holds even while they are at zero.
fn listed(amounts: &Tres, is_tally: bool) -> Vec<(Resource, u64)> {
    let first = [Resource::Cpu, Resource::Memory, Resource::Node, Resource::Billing];
    let of_all = first.iter().filter_map(|it| Some((it.clone(), amounts.get(it).or(is_tally.then_some(0))?)));
    let others = amounts.iter().filter(|(resource, _)| !first.contains(resource));
    of_all.chain(others.map(|(resource, amount)| (resource.clone(), amount))).collect()
}

fn amounts(amounts: &Tres, is_tally: bool) -> Value {
    text(joined(listed(amounts, is_tally).into_iter().map(|(resource, amount)| format!("{resource}={amount}")), ","))
}

fn document(Row { share, cluster, .. }: &Row) -> Json {
    let number = |value: Option<f64>| match value {
        Some(value) if value.is_infinite() => json::infinite(),
        value => value.map_or_else(json::unset, json::set),
    };
    let amounts = |amounts: &Tres, is_tally, times: u64| {
        let item = |(resource, amount): (Resource, u64)| json!({"name": resource.to_string(), "value": json::set(amount.saturating_mul(times))});
        Json::from_iter(listed(amounts, is_tally).into_iter().map(item))
    };
    json!({
        "id": share.id,
        "cluster": cluster,
        "name": share.user.as_ref().unwrap_or(&share.account),
        "parent": json::or_empty(share.parent.as_ref()),
        "partition": json::or_empty(share.partition.as_ref()),
        "type": [if share.user.is_some() { "USER" } else { "ASSOCIATION" }],
        "shares": json::number(share.shares),
        "shares_normalized": number(Some(share.part_of_shares)),
        "usage": share.usage as u64,
        "usage_normalized": number(Some(share.part_of_all_usage)),
        "effective_usage": number(Some(share.part_of_parents_usage)),
        "fairshare": {"factor": number(share.factor), "level": number(share.level)},
        "tres": {
            "group_minutes": amounts(&share.most_minutes, false, 1),
            "usage": amounts(&share.used_minutes, true, 60),
            "run_seconds": amounts(&share.promised_minutes, true, 60),
        },
    })
}

impl Options {
    fn format(&self) -> String {
        let partition = if self.with_partitions { "Partition," } else { "" };
        let usage = match self.is_long {
            true => "NormUsage,EffectvUsage,FairShare,LevelFS,GrpTRESMins,TRESRunMins",
            false => "EffectvUsage,FairShare",
        };
        match self.format.is_empty() {
            true => format!("Account,User,{partition}RawShares,NormShares,RawUsage,{usage}"),
            false => self.format.join(","),
        }
    }

    fn admits(&self, share: &FairShare) -> bool {
        let is_wanted = |user| self.has_all_users || self.users.contains(user);
        (self.accounts.is_empty() || self.accounts.contains(&share.account))
            && share.user.as_ref().map_or(!self.has_only_users, is_wanted)
    }
}

pub async fn run(arguments: &[OsString]) -> Outcome {
    let mut options = Options::default();
    SYNTAX.refuse_operands(&SYNTAX.read(arguments, &mut options)?)?;
    if options.lists_fields {
        return print(catalogue(FIELDS)).map(|()| 0);
    }
    let columns = columns(FIELDS, &options.format())?;
    if options.users.is_empty() {
        options.users.push(own_uid());
    }
    for user in &mut options.users {
        *user = user.parse().map_or_else(|_| user.clone(), user_name);
    }
    if options.is_verbose {
        let list = |names: &[String], is_all| if is_all { "all".into() } else { names.join("\n\t: ") };
        crate::output::complain(format_args!("Users requested:\n\t: {}", list(&options.users, options.has_all_users)));
        crate::output::complain(format_args!(
            "Accounts requested:\n\t: {}",
            list(&options.accounts, options.accounts.is_empty())
        ));
    }
    let client = Client::new()?;
    let cluster = client.check_clusters(options.cluster.as_deref().unwrap_or("all")).await?;
    let (mut rows, mut depths) = (Vec::new(), HashMap::<String, usize>::new());
    for share in client.fair_shares().await?.into_iter().filter(|share| options.admits(share)) {
        let depth = share.parent.as_ref().and_then(|parent| depths.get(parent)).map_or(0, |above| above + 1);
        depths.extend(share.user.is_none().then(|| (share.account.clone(), depth)));
        rows.push(Row { share, depth, cluster: cluster.clone() });
    }
    let shown = match options.notation {
        Some(notation) => {
            let total: u64 = rows.iter().filter_map(|row| row.share.shares).map(u64::from).sum();
            let body = json!({"shares": {"shares": Json::from_iter(rows.iter().map(document)), "total_shares": total}});
            notation.document(&cluster, "sshare", body)
        }
        None => options.style.render(&columns, &rows),
    };
    print(shown).map(|()| 0)
}
