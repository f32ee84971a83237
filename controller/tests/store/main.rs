//! One suite for both databases. `tests/run` starts the Postgres server that `DROVER_TEST_POSTGRES` names.

mod accounts;
mod audit;
mod backups;
mod pruning;
mod samples;
mod schemas;
mod searches;
mod timeline;

use std::sync::Arc;
use std::time::Duration;

use crate::audit::*;
use crate::timeline::*;
use accounts::*;
use backups::*;
use drover_controller::core::{Changes, Outcome, Receipt, Site, Stored};
use drover_controller::store::{Epoch, Store, StoreError, Which, sqlite_url};
use drover_model::api::{JobFilter, SiteKind};
use drover_model::config::{Amendment, Config};
use drover_model::*;
use pruning::*;
use samples::*;
use schemas::*;
use searches::*;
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
    all_that_a_job_waits_for_reads_back,
    a_large_commit_reads_back_whole_and_in_order,
    the_site_reads_back_in_its_order_and_is_replaced_whole,
    an_ended_job_leaves_the_live_state_and_keeps_its_history,
    parts_of_an_array_are_found_by_their_indices,
    ended_jobs_are_found_by_name_user_and_time,
    the_timeline_is_searched_by_each_filter,
    a_long_timeline_is_paged_followed_and_trimmed,
    deeds_are_searched_by_each_filter_and_paged,
    accounts_read_back_after_each_change,
    a_key_belongs_to_its_user,
    a_payload_is_stored_once_and_whole,
    a_commit_that_fails_leaves_nothing,
    only_the_newest_epoch_commits,
    a_store_that_keeps_the_writer_leaves_no_task_to_wait_for,
    text_stays_text_in_the_columns_that_people_query,
    a_database_of_a_newer_release_is_refused_untouched,
    every_earlier_schema_opens_whole,
    a_backup_comes_back_whole_with_its_jobs_held,
    a_restore_gives_no_job_id_again,
    a_copy_goes_only_into_an_empty_database,
    old_jobs_go_with_all_that_only_they_use,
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

async fn count(url: &str, table: &str) -> i64 {
    let sql = AssertSqlSafe(format!("SELECT count(*) FROM {table}"));
    sqlx::query_scalar(sql).fetch_one(&mut connect(url).await).await.unwrap()
}

async fn open(url: &str) -> (Store, Epoch) {
    let store = Store::open(url).await.unwrap();
    let epoch = store.lead("test").await.unwrap();
    (store, epoch)
}

async fn the_live_state_reads_back_after_a_restart(url: &str) {
    let (store, epoch) = open(url).await;
    assert_eq!(store.load().await.unwrap(), Stored::default());
    let (changes, stored) = sample();
    store.commit(epoch, &changes).await.unwrap();
    assert_eq!(open(url).await.0.load().await.unwrap(), stored);
}

async fn a_store_that_keeps_the_writer_leaves_no_task_to_wait_for(url: &str) {
    let (other, epoch) = open(url).await;
    let store = other.clone().ahead_of_readers().keeping_the_writer();
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    assert_eq!(store.job_with_key(1, "key").await.unwrap(), None);
    let before = tasks();
    store.commit(epoch, &Changes { submissions: vec![receipt(1, 1, "key")], ..saving(&[pending(1)]) }).await.unwrap();
    assert_eq!(tasks(), before);
    store.give_back_writer().await;
    assert_eq!(tasks(), before);

    other.commit(epoch, &saving(&[pending(2)])).await.unwrap();
    assert_eq!(store.job_with_key(1, "key").await.unwrap(), Some(JobId(1)));
    assert_eq!(store.live_jobs().await.unwrap(), [JobId(1), JobId(2)]);
}

/// It takes statements of every size, and more pages than are read at once.
async fn a_large_commit_reads_back_whole_and_in_order(url: &str) {
    const COUNT: u64 = 20 * 128 + 16 + 4 + 1;
    let ((store, epoch), key) = (open(url).await, |id: u64| format!("key{id}"));
    let submissions = (1..=COUNT).map(|id| receipt(id, id as u32 % 3, &key(id))).collect();
    store.commit(epoch, &Changes { submissions, ..saving(&Vec::from_iter((1..=COUNT).map(pending))) }).await.unwrap();
    let jobs = Vec::from_iter((1..=COUNT).map(|id| if id % 7 == 0 { pending(id) } else { running(id) }));
    store.commit(epoch, &saving(&jobs)).await.unwrap();
    assert!(store.load().await.unwrap().jobs == jobs);

    let keys = Vec::from_iter((1..=75).map(key));
    let found = store.jobs_with_keys(&Vec::from_iter(keys.iter().map(|key| (1, key.as_str())))).await.unwrap();
    assert_eq!(found, Vec::from_iter((1..=75).map(|id| (id % 3 == 1).then_some(JobId(id)))));
}

async fn all_that_a_job_waits_for_reads_back(url: &str) {
    let (store, epoch) = open(url).await;
    let mut waiting = part_of_array("3,10-90:20", pending(1));
    let mut dependency: dependency::Dependency = "afterok:5_2?after:6+3?singleton".parse().unwrap();
    (dependency.terms[0].saw_failure, dependency.terms[1].standing) = (true, dependency::Standing::DueAt(Timestamp(9)));
    (waiting.dependency, waiting.deferred_until) = (Some(dependency), Some(Timestamp(7000)));
    let spec = Arc::make_mut(&mut waiting.spec);
    (spec.licenses, spec.prefer) = (License::list("solver:2").unwrap(), "[a|b]&c".parse().ok());
    (spec.deadline, spec.reservation, spec.nice) = (Some(Timestamp(9000)), Some("r".into()), -5);
    let mut suspended = part_of_array("2", running(2));
    let attempt = suspended.attempt.as_mut().unwrap();
    (attempt.suspended_since, attempt.suspended_for) = (Some(Timestamp(3000)), Duration::from_millis(1500));

    let jobs = [waiting, suspended];
    store.commit(epoch, &saving(&jobs)).await.unwrap();
    assert_eq!(open(url).await.0.load().await.unwrap().jobs, jobs);
}

async fn the_site_reads_back_in_its_order_and_is_replaced_whole(url: &str) {
    let (store, epoch) = open(url).await;
    let amendment = |key, value| Amendment::new(&Config::default(), SiteKind::Partition, "p", key, value).unwrap();
    let reservation = |name: &str| Reservation { name: name.into(), nodes: vec![node_name()], ..Default::default() };
    let first = Site {
        amendments: vec![amendment("Exists", "yes"), amendment("State", "DOWN"), amendment("MaxTime", "5")],
        reservations: vec![reservation("B"), reservation("a")],
    };
    for site in [first, Site { amendments: Vec::new(), reservations: vec![reservation("a")] }] {
        store.commit(epoch, &Changes { site: Some(Arc::new(site.clone())), ..Changes::default() }).await.unwrap();
        assert_eq!(store.load().await.unwrap().site, site);
    }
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
    assert_eq!(store.jobs_ended_since(Timestamp(4000), &JobFilter::default()).await.unwrap(), [JobId(7)]);
    assert_eq!(store.jobs_ended_since(Timestamp(4001), &JobFilter::default()).await.unwrap(), []);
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
    assert_eq!(count(url, "contents").await, 3);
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
    // On Postgres its session has been ended too.
    store.reconnect().unwrap();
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
