use super::*;

pub async fn old_jobs_go_with_all_that_only_they_use(url: &str) {
    let (store, epoch) = open(url).await;
    let over = |job, at| ended(job, at, Cause::Exited(Exit::SUCCESS));
    let with_script = |job: u64, script: &str| {
        let payload = Some(Payload { script: script.into(), ..Payload::default() });
        Receipt { payload, ..receipt(job, 1, &job.to_string()) }
    };
    let element = |index, id| part_of_array(index, running(id));
    let jobs = [
        element("0", 1),
        over(element("1", 2), 3000),
        over(running(3), 3000),
        over(running(4), 3000),
        over(running(5), 9000),
    ];
    let submissions =
        vec![with_script(1, "array"), with_script(3, "own"), with_script(4, "same"), with_script(5, "same")];
    store.commit(epoch, &Changes { submissions, ..saving(&jobs) }).await.unwrap();
    let counts = async || [count(url, "jobs").await, count(url, "attempts").await, count(url, "submissions").await];
    let prune = async || store.discard(epoch, &store.old_jobs(Timestamp(5000)).await.unwrap().unwrap()).await.unwrap();

    prune().await;
    assert_eq!((counts().await, store.old_jobs(Timestamp(5000)).await.unwrap()), ([3, 3, 2], None));
    store.commit(epoch, &saving(&[over(element("0", 1), 6000)])).await.unwrap();
    assert_eq!(store.old_jobs(Timestamp(5000)).await.unwrap(), None, "an array would go in part");
    store.commit(epoch, &saving(&[over(element("0", 1), 4000)])).await.unwrap();
    // It is requeued between being found and being deleted.
    let found = store.old_jobs(Timestamp(5000)).await.unwrap().unwrap();
    store.commit(epoch, &saving(&[element("1", 2)])).await.unwrap();
    store.discard(epoch, &found).await.unwrap();
    assert_eq!(counts().await, [3, 3, 2]);
    store.commit(epoch, &saving(&[over(element("1", 2), 4000)])).await.unwrap();
    prune().await;
    assert_eq!((counts().await, count(url, "steps").await), ([1, 1, 1], 0));

    let unused = store.unused_contents().await.unwrap();
    store.commit(epoch, &Changes { submissions: vec![with_script(6, "own")], ..saving(&[pending(6)]) }).await.unwrap();
    store.discard(epoch, &unused[0]).await.unwrap();
    assert_eq!(count(url, "contents").await, 3);
    assert_eq!(store.payload(JobId(6)).await.unwrap().script, b"own");
}
