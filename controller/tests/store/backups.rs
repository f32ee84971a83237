use std::path::Path;

use drover_controller::store::{self, Backup, Restored, Wishes, back_up};

use super::*;

async fn restore(file: &Path, url: &str, replaces: bool, next_job_id: Option<u64>) -> Result<Restored, String> {
    let wishes = Wishes { replaces, next_job_id: next_job_id.map(JobId), scratch_dir: file.parent().unwrap() };
    Backup::open(file).await.unwrap().restore(url, wishes).await.map_err(|error| error.to_string())
}

pub async fn a_backup_comes_back_whole_with_its_jobs_held(url: &str) {
    let dir = tempfile::tempdir().unwrap();
    let (old, file) = (stored_database(dir.path(), 10).await, dir.path().join("a backup"));
    let files = [("key".to_owned(), vec![0, 255])];
    assert_eq!(back_up(&old, &file, &files).await.unwrap(), 5);
    assert_eq!(Backup::open(&file).await.unwrap().files, files);
    assert!(matches!(Store::open(&sqlite_url(&file)).await, Err(StoreError::IsBackup)));
    assert_eq!(restore(&file, url, false, None).await, Ok(Restored { held_jobs: 8, next_job_id: JobId(2_000_000) }));

    let (before, after) = (open(&old).await.0, open(url).await.0);
    let (expected, skipped_ids) = (before.load().await.unwrap(), vec![JobId(6)..=JobId(1_999_999)]);
    let held = |job: &Job| {
        let mut job = Job { hold: job.hold.or(Some(JobHold::Administrator)), is_restored: true, ..job.clone() };
        job.attempt.iter_mut().flat_map(|it| [&mut it.next_step, &mut it.signals_sent]).for_each(|it| *it += 100_000);
        job
    };
    let jobs = expected.jobs.iter().map(held).collect();
    assert_eq!(after.load().await.unwrap(), Stored { jobs, last_job_id: 1_999_999, skipped_ids, ..expected });
    assert!(after.payload(JobId(1)).await.unwrap() == before.payload(JobId(1)).await.unwrap());
    for table in ["attempts", "steps", "audit", "tokens", "availability"] {
        assert_eq!(count(url, table).await, count(&old, table).await, "{table}");
    }
}

pub async fn a_restore_gives_no_job_id_again(url: &str) {
    let dir = tempfile::tempdir().unwrap();
    let (file, (store, epoch)) = (dir.path().join("backup"), open(url).await);
    store.commit(epoch, &sample().0).await.unwrap();
    back_up(url, &file, &[]).await.unwrap();
    store.commit(epoch, &saving(&[pending(40)])).await.unwrap();

    assert!(restore(&file, url, false, None).await.unwrap_err().contains("--force"));
    assert!(restore(&file, url, true, Some(40)).await.unwrap_err().contains("up to 40"));
    assert_eq!(count(url, "jobs").await, 3);
    assert_eq!(restore(&file, url, true, None).await.unwrap().next_job_id, JobId(41));
    assert_eq!(restore(&file, url, true, Some(500)).await.unwrap().next_job_id, JobId(500));
    // A database that was begun afresh says nothing of the ids that the lost one gave out.
    execute(url, "UPDATE jobs SET submitted_at = 9000000000000").await;
    assert_eq!(restore(&file, url, true, None).await.unwrap().next_job_id, JobId(2_000_000));
}

pub async fn a_copy_goes_only_into_an_empty_database(url: &str) {
    let dir = tempfile::tempdir().unwrap();
    let source = sqlite_url(&dir.path().join("source.db"));
    assert!(matches!(store::copy(&source, url).await, Err(StoreError::File(..))));
    let (store, epoch) = open(&source).await;
    let many = Vec::from_iter((1..=450).map(running));
    store.commit(epoch, &saving(&many)).await.unwrap();
    assert_eq!(store::copy(&source, url).await.unwrap(), 450);
    assert_eq!(open(url).await.0.load().await.unwrap().jobs, many);
    assert!(store::copy(&source, url).await.unwrap_err().to_string().contains("not empty"));
}
