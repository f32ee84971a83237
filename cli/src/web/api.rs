//! The routes under `/api/v1`, which `dashboard/openapi.json` describes. Each is a few of the commands' own calls.

use std::time::Duration;

use drover_controller::{Desk, Guest};
use drover_model::api::{Edit, HistoryQuery, JobChange, JobFilter};
use drover_model::checkup::VERSION;
use drover_model::examination::FabricTest;
use drover_model::probe::Depth;
use drover_model::text::excerpt;
use drover_model::timeline::TimelineQuery;
use drover_model::{JobRef, JobState, Refusal};
use drover_transport::now;
use drover_transport::web::{Request, read_body};
use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::problem::Problem;
use super::query::Query;
use super::{submitting, token_of, usage};
use crate::client::Client;
use crate::drover::{events, fabric, health, why};
use crate::views;

const USUAL_LIMIT: u32 = 1000;
const HIGHEST_LIMIT: u32 = 100_000;
const USUAL_EVENTS: u32 = 50;
/// Of an array, or on a node.
const JOBS_SHOWN: usize = 200;
/// An array may have a million, and its page is asked for every second.
const PARTS_EXPLAINED: usize = 5000;

#[derive(Deserialize)]
struct SignIn {
    secret: String,
}

pub async fn answer(desk: &Desk, route: &str, request: Request) -> Result<(StatusCode, Value), Problem> {
    if (request.method(), route) == (&Method::POST, "session") {
        let SignIn { secret } = serde_json::from_slice(&read_body(request, 1024).await?).map_err(Problem::bad)?;
        return Ok((StatusCode::CREATED, json!({ "token": desk.sign_in(&secret)? })));
    }
    let guest = desk.admit(token_of(&request)?)?;
    let (client, method) = (Client::over(guest.line.clone()), request.method().clone());
    let (kind, name) = route.split_once('/').map_or((route, None), |(kind, name)| (kind, Some(decoded(name))));
    let known: &[&str] = match (&method, route) {
        (&Method::GET, "jobs") => &["state", "user", "partition", "search", "ended_within", "limit"],
        (_, "events") => &["limit"],
        (_, "usage") => &["hours", "parts"],
        _ => &[],
    };
    let query = Query::read(request.uri().query().unwrap_or_default(), known)?;
    let body = match (method, kind, name.as_deref()) {
        (Method::GET, "me", None) => me(&guest, &client).await?,
        (Method::GET, "cluster", None) => views::cluster(&client.cluster().await?, &client.statistics(false).await?),
        (Method::GET, "nodes", Some(name)) => node(&client, name).await?,
        (Method::GET, "jobs", None) => jobs(&client, &query).await?,
        (Method::POST, "jobs", None) => return Ok((StatusCode::CREATED, submitting::submit(&client, request).await?)),
        (Method::GET, "jobs", Some(id)) => job(&guest, &client, id.parse().map_err(Problem::bad)?).await?,
        (Method::DELETE, "jobs", Some(id)) => cancel(&client, id.parse().map_err(Problem::bad)?).await?,
        (Method::GET, "events", None) => timeline(&client, &query).await?,
        (Method::GET, "usage", None) => usage::by_account(&client, &query).await?,
        (Method::GET, "fabric", None) => last_fabric_test(desk, &guest)?,
        (Method::POST, "fabric", None) => {
            let test = FabricTest { nodes: Vec::new(), depth: Depth::Full, partners: fabric::PARTNERS };
            client.test_fabric(test, |_, _| {}).await?;
            last_fabric_test(desk, &guest)?
        }
        _ => return Err(Problem::no_route()),
    };
    Ok((StatusCode::OK, body))
}

/// The brackets of `12_[1-5]` come as `%5B` and `%5D`.
fn decoded(segment: &str) -> String {
    percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into()
}

async fn me(guest: &Guest, client: &Client) -> Result<Value, Problem> {
    let (user, cluster) = (guest.user(), client.site().await?.name);
    Ok(json!({
        "user": user.name,
        "uid": user.uid,
        "administrator": guest.is_administrator(),
        "cluster": cluster,
        "version": VERSION,
    }))
}

async fn node(client: &Client, name: &str) -> Result<Value, Problem> {
    let cluster = client.cluster().await?;
    let status = name.parse().ok().and_then(|name| cluster.node(&name));
    let status =
        status.ok_or_else(|| Problem(StatusCode::NOT_FOUND, format!("there is no node '{}'", excerpt(name))))?;
    let (nodes, most) = (vec![status.node.name.clone()], Some(JOBS_SHOWN as u32));
    let jobs = client.jobs(JobFilter { nodes, most, without_steps: true, ..JobFilter::default() }).await?;
    Ok(json!({
        "node": views::node(status),
        "health": health::of_node(&cluster, status),
        "why": why::of_node(client, &cluster, status).await?,
        "jobs": Value::from_iter(jobs.iter().map(views::job)),
    }))
}

async fn jobs(client: &Client, query: &Query) -> Result<Value, Problem> {
    let states = query.words("state").iter().map(|word| word.parse()).collect::<Result<Vec<JobState>, _>>();
    let (states, limit) =
        (states.map_err(Problem::bad)?, query.number("limit", 1..=HIGHEST_LIMIT)?.unwrap_or(USUAL_LIMIT));
    // Whoever asks for a state in which jobs end, and names no period, means the last day.
    let within =
        query.number("ended_within", 0..=u32::MAX)?.or(states.iter().any(|it| it.has_ended()).then_some(86_400));
    let filter = JobFilter {
        users: query.words("user"),
        partitions: query.words("partition"),
        search: query.words("search"),
        states,
        ended_since: within.map(|seconds| now() - Duration::from_secs(seconds.into())),
        most: Some(limit + 1),
        without_steps: true,
        ..JobFilter::default()
    };
    let (mut jobs, ended): (Vec<_>, Vec<_>) =
        client.jobs(filter).await?.into_iter().partition(|job| !job.state().has_ended());
    jobs.extend(ended.into_iter().rev());
    let shown = Value::from_iter(jobs.iter().take(limit as usize).map(views::job));
    Ok(json!({ "jobs": shown, "more": jobs.len() > limit as usize }))
}

async fn job(guest: &Guest, client: &Client, named: JobRef) -> Result<Value, Problem> {
    let parts = why::look_up(client, named.clone(), Some(PARTS_EXPLAINED as u32 + 1)).await?;
    let history =
        HistoryQuery { filter: JobFilter::naming(vec![named.clone()]), with_steps: true, with_earlier_attempts: true };
    let attempts = match parts.len() {
        0 => return Err(Refusal::UnknownJob.into()),
        1 => client.history(history).await?,
        _ => Vec::new(),
    };
    let mut why = why::of_job(client, &client.cluster().await?, named.clone(), &parts).await?;
    if parts.len() > PARTS_EXPLAINED {
        why["summary"] =
            format!("Only some of this array is explained here. `drover why {named}` counts all of it.").into();
    }
    Ok(json!({
        "jobs": Value::from_iter(parts.iter().take(JOBS_SHOWN).map(views::job)),
        "more": parts.len() > JOBS_SHOWN,
        "live": parts.iter().any(|part| !part.state().has_ended()),
        "may_cancel": parts.iter().all(|part| guest.may_cancel(part)),
        "attempts": Value::from_iter(attempts.iter().filter(|record| record.job.attempt.is_some()).map(views::attempt)),
        "why": why,
    }))
}

async fn cancel(client: &Client, named: JobRef) -> Result<Value, Problem> {
    match client.change_jobs(vec![JobChange::new(named.clone(), Edit::Cancel)]).await?.pop() {
        Some(refused) => Err(refused.refusal.into()),
        None => Ok(json!({ "id": named.to_string() })),
    }
}

async fn timeline(client: &Client, query: &Query) -> Result<Value, Problem> {
    let last = query.number("limit", 1..=HIGHEST_LIMIT)?.or(Some(USUAL_EVENTS));
    let page = client.timeline(TimelineQuery { last, ..TimelineQuery::default() }).await?;
    Ok(json!({ "events": events::list_json(&page.entries) }))
}

fn last_fabric_test(desk: &Desk, guest: &Guest) -> Result<Value, Problem> {
    let (ended, report) = desk.last_fabric_test(guest)?.unzip();
    Ok(json!({ "ended": ended.map(views::seconds), "report": report }))
}
