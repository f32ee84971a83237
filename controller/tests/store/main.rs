//! One suite for both databases. `tests/run` starts the Postgres server that `DROVER_TEST_POSTGRES` names.

use std::sync::Arc;
use std::time::Duration;

use drover_controller::core::{Changes, Receipt, Stored};
use drover_controller::store::{Epoch, Store, StoreError, Which, sqlite_url};
use drover_model::constraint::Constraint;
use drover_model::*;
use sqlx::{AnyConnection, AssertSqlSafe, Connection};

macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $test() {
                let dir = tempfile::tempdir().unwrap();
                super::$test(&super::sqlite_url(&dir.path().join("an odd?name #1%/state.db"))).await;
            })*
        }

        mod postgres {
            $(#[tokio::test]
            async fn $test() {
                super::$test(&super::new_postgres_database().await).await;
            })*
        }
    };
}

on_both_databases!(
    the_live_state_reads_back_after_a_restart,
    an_ended_job_leaves_the_live_state_and_keeps_its_history,
    a_key_belongs_to_its_user,
    a_payload_is_stored_once_and_whole,
    a_commit_that_fails_leaves_nothing,
    only_the_newest_epoch_commits,
    text_stays_text_in_the_columns_that_people_query,
    a_database_of_a_newer_release_is_refused,
    the_first_schema_still_opens,
);

async fn new_postgres_database() -> String {
    let server =
        std::env::var("DROVER_TEST_POSTGRES").expect("no Postgres server to test with: run this through tests/run");
    let name = format!("store_{}", drover_transport::daemon::unique_key().unwrap());
    execute(&format!("{server}/postgres"), &format!("CREATE DATABASE {name}")).await;
    format!("{server}/{name}")
}

async fn connect(url: &str) -> AnyConnection {
    sqlx::any::install_default_drivers();
    AnyConnection::connect(url).await.unwrap()
}

async fn execute(url: &str, sql: &str) {
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connect(url).await).await.unwrap();
}

async fn open(url: &str) -> (Store, Epoch) {
    let store = Store::open(url).await.unwrap();
    let epoch = store.lead("test").await.unwrap();
    (store, epoch)
}

fn node_name() -> NodeName {
    "node1".parse().unwrap()
}

fn pending(id: u64) -> Job {
    let request = Request {
        nodes: Some(NodeCount { min: 1, max: 2 }),
        memory: Some(Memory::PerCpu(Megabytes(5))),
        gpus: Some(Gpus::PerJob(1)),
        constraint: Some(Constraint::Any(vec!["ib".into(), "roce".into()])),
        ..Request::default()
    };
    let (time_limit, patience) = (Some(TimeLimit::Minutes(9)), Some(Duration::from_secs(90)));
    let spec = JobSpec {
        name: "job".into(),
        request,
        time_limit,
        patience,
        batch: Some(Batch::default()),
        ..JobSpec::default()
    };
    Job {
        id: JobId(id),
        owner: User { uid: 4_000_000_000, gid: 7, name: "ada".into() },
        spec: Arc::new(spec),
        submitted: Timestamp(1000),
        hold: Some(JobHold::User),
        restarts: 0,
        node_failures: 0,
        attempt: None,
        ending: None,
        reason: Reason::None,
    }
}

fn step(id: StepId, ending: Option<Ending>) -> Step {
    Step {
        id,
        name: "step".into(),
        key: "key".into(),
        started: Timestamp(2000),
        shares: vec![StepShare { node: node_name(), ranks: vec![0], cpus: 1, gpus: vec![1], done: ending.is_some() }],
        overlaps: false,
        reserves_gpus: true,
        exit: Exit::SUCCESS,
        stop: None,
        interrupted: false,
        ending,
    }
}

fn running(id: u64) -> Job {
    let shares =
        vec![Share { node: node_name(), tasks: 1, cpus: 1, memory: Megabytes(5), gpus: vec![1], cleared: false }];
    let steps = [StepId::Batch, StepId::Number(2), StepId::Number(10)].map(|id| step(id, None)).into();
    let faults = vec![Fault { node: node_name(), detail: "down".into(), noticed: Timestamp(2500), over: None }];
    Job {
        attempt: Some(Attempt { started: Timestamp(2000), shares, steps, faults, ..Attempt::default() }),
        ..pending(id)
    }
}

fn ended(mut job: Job, at: i64, cause: Cause) -> Job {
    let attempt = job.attempt.as_mut().unwrap();
    (attempt.shares[0].cleared, attempt.steps) = (true, Vec::new());
    Job { ending: Some(Ending { at: Timestamp(at), cause }), ..job }
}

fn drained_node() -> Node {
    let port = Port {
        id: PortId { device: "mlx5_0".into(), number: 1 },
        state: PortState::Active,
        physical_state: Some("LinkUp".into()),
        link_layer: LinkLayer::InfiniBand,
        megabits_per_second: Some(2500),
        width: None,
        interface: None,
        adapter: None,
        firmware: None,
    };
    Node {
        address: Some(([127, 0, 0, 1], 7818).into()),
        best_ports: vec![port],
        holds: vec![Hold::new(HoldOwner::Check(Check::Ports), "gone".into(), Timestamp(5))],
        presence: Presence::default(),
        ..Node::joined(node_name(), "00ff".into(), Timestamp(0))
    }
}

/// What the core gives the store when it has saved these jobs.
fn saving(jobs: &[Job]) -> Changes {
    let mut changes = Changes::default();
    for job in jobs.iter().cloned().map(Arc::new) {
        changes.steps.extend(job.steps().iter().map(|step| ((job.attempt_id(), step.id), step.clone())));
        changes.attempts.extend(job.attempt.as_ref().map(|_| (job.attempt_id(), job.clone())));
        changes.jobs.insert(job.id, job);
    }
    changes
}

fn receipt(job: u64, uid: u32, key: &str) -> Receipt {
    Receipt { job: JobId(job), uid, key: key.into(), payload: None }
}

fn sample() -> (Changes, Stored) {
    let jobs = vec![pending(1), running(2)];
    let nodes = [(node_name(), Arc::new(drained_node()))].into();
    let changes = Changes { submissions: vec![receipt(1, 1, "a"), receipt(2, 1, "b")], nodes, ..saving(&jobs) };
    (changes, Stored { last_job_id: 2, jobs, nodes: vec![drained_node()] })
}

async fn the_live_state_reads_back_after_a_restart(url: &str) {
    let (store, epoch) = open(url).await;
    assert_eq!(store.load().await.unwrap(), Stored::default());
    let (changes, stored) = sample();
    store.commit(epoch, &changes).await.unwrap();
    assert_eq!(open(url).await.0.load().await.unwrap(), stored);
}

async fn an_ended_job_leaves_the_live_state_and_keeps_its_history(url: &str) {
    let (store, epoch) = open(url).await;
    let first = ended(running(7), 3000, Cause::NodeFailure("gone".into()));
    let requeued = Job { restarts: 1, ..pending(7) };
    let changes = Changes { submissions: vec![receipt(7, 1, "a")], ..saving(&[first.clone(), requeued.clone()]) };
    store.commit(epoch, &changes).await.unwrap();
    assert_eq!(store.load().await.unwrap().jobs, [requeued]);

    let second = ended(Job { restarts: 1, ..running(7) }, 4000, Cause::Exited(Exit::code(3)));
    let last_step = step(StepId::Batch, second.ending.clone());
    let mut changes = saving(std::slice::from_ref(&second));
    changes.steps.insert((second.attempt_id(), StepId::Batch), last_step.clone());
    store.commit(epoch, &changes).await.unwrap();

    assert_eq!(store.load().await.unwrap(), Stored { last_job_id: 7, ..Stored::default() });
    assert_eq!(store.jobs_ended_since(Timestamp(4000)).await.unwrap(), [JobId(7)]);
    assert_eq!(store.jobs_ended_since(Timestamp(4001)).await.unwrap(), []);
    let history =
        store.records(&[JobId(7), JobId(8)], Which { ended_steps: true, earlier_attempts: true }).await.unwrap();
    let history: Vec<_> = history.into_iter().map(|record| (record.job, record.steps)).collect();
    assert_eq!(history, [(first, Vec::new()), (second, vec![last_step])]);
}

async fn a_key_belongs_to_its_user(url: &str) {
    let (store, epoch) = open(url).await;
    store.commit(epoch, &sample().0).await.unwrap();
    assert_eq!(store.job_with_key(1, "b").await.unwrap(), Some(JobId(2)));
    assert_eq!(store.job_with_key(2, "b").await.unwrap(), None);
    assert_eq!(store.job_with_key(1, "b\0").await.unwrap(), None);
}

async fn a_payload_is_stored_once_and_whole(url: &str) {
    let (store, epoch) = open(url).await;
    let payload = Payload { script: (0..=255).collect(), arguments: Vec::new(), environment: vec![0xff; 1 << 20] };
    let submissions =
        [(1, "a"), (2, "b")].map(|(job, key)| Receipt { payload: Some(payload.clone()), ..receipt(job, 1, key) });
    store.commit(epoch, &Changes { submissions: submissions.into(), ..Changes::default() }).await.unwrap();
    assert!(store.payload(JobId(2)).await.unwrap() == payload);
    assert!(matches!(store.payload(JobId(3)).await, Err(StoreError::NoPayload(_))));
    let rows: i64 =
        sqlx::query_scalar("SELECT count(*) FROM contents").fetch_one(&mut connect(url).await).await.unwrap();
    assert_eq!(rows, 3);
}

async fn a_commit_that_fails_leaves_nothing(url: &str) {
    let (store, epoch) = open(url).await;
    execute(url, "ALTER TABLE nodes RENAME TO hidden").await;
    assert!(matches!(store.commit(epoch, &sample().0).await, Err(StoreError::Database(_))));
    execute(url, "ALTER TABLE hidden RENAME TO nodes").await;
    store.lead_again("test").await.unwrap();
    assert_eq!(store.load().await.unwrap(), Stored::default());
}

async fn only_the_newest_epoch_commits(url: &str) {
    let (store, first) = open(url).await;
    let second = store.lead_again("test").await.unwrap();
    assert!(matches!(store.commit(first, &sample().0).await, Err(StoreError::Replaced)));
    let usurper = Store::open(url).await.unwrap();
    let third = usurper.lead("another").await.unwrap();
    assert!(matches!(store.commit(second, &sample().0).await, Err(StoreError::Replaced)));
    assert!(matches!(store.lead_again("test").await, Err(StoreError::Replaced)));
    assert_eq!(store.load().await.unwrap(), Stored::default());
    usurper.commit(third, &sample().0).await.unwrap();
}

async fn text_stays_text_in_the_columns_that_people_query(url: &str) {
    let (store, epoch) = open(url).await;
    let job = Job {
        spec: Arc::new(JobSpec { name: "'); DROP TABLE jobs; --\0é".into(), ..JobSpec::default() }),
        ..running(1)
    };
    store.commit(epoch, &saving(std::slice::from_ref(&job))).await.unwrap();
    let sql = "SELECT name, jobs.state, node_list, uid FROM jobs JOIN attempts ON job_id = id";
    let row: (String, String, String, i64) = sqlx::query_as(sql).fetch_one(&mut connect(url).await).await.unwrap();
    assert_eq!(row, ("'); DROP TABLE jobs; --\u{fffd}é".into(), "RUNNING".into(), "node1".into(), 4_000_000_000));
    assert_eq!(store.load().await.unwrap().jobs, [job]);
}

async fn a_database_of_a_newer_release_is_refused(url: &str) {
    open(url).await;
    execute(url, "UPDATE _sqlx_migrations SET version = 9999 WHERE version = 1").await;
    assert!(matches!(Store::open(url).await, Err(StoreError::Migration(_))));
}

/// The rows are those that the first schema wrote for `sample`. They are never edited: a renamed field must fail here.
async fn the_first_schema_still_opens(url: &str) {
    let (store, _) = open(url).await;
    execute(url, include_str!("schema-1.sql")).await;
    assert_eq!(store.load().await.unwrap(), sample().1);
}
