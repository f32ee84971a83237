//! Finding jobs by the columns beside their records.

use super::*;

fn numbers(ids: Vec<JobId>) -> Vec<u64> {
    ids.into_iter().map(|id| id.0).collect()
}

pub async fn parts_of_an_array_are_found_by_their_indices(url: &str) {
    let (store, epoch) = open(url).await;
    let cancelled = Job { ending: Some(Ending { at: Timestamp(5000), cause: Cause::Cancelled(0) }), ..pending(4) };
    let jobs = [
        part_of_array("50-99", pending(1)),
        part_of_array("0", ended(running(2), 3000, Cause::Exited(Exit::SUCCESS))),
        part_of_array("1", running(3)),
        part_of_array("2-49", cancelled),
        pending(5),
    ];
    // The array was one record at first.
    store.commit(epoch, &saving(&[part_of_array("0-99", pending(1))])).await.unwrap();
    store.commit(epoch, &saving(&jobs)).await.unwrap();

    let cases: [(&str, &[u64]); 7] = [
        ("1", &[1, 2, 3, 4]),
        ("1_0", &[2]),
        ("1_2,1_49", &[4]),
        ("1_[1-50]", &[1, 3, 4]),
        ("1_99,3,5", &[1, 3, 5]),
        ("1_100,5_0,6", &[]),
        (&vec!["1_7"; 999].join(","), &[4]),
    ];
    for (list, expected) in cases {
        assert_eq!(numbers(store.ids_named(&JobRef::list(list).unwrap()).await.unwrap()), expected, "{list}");
    }
    let mut outcomes = store.outcomes(&[JobRef::whole(JobId(1))]).await.unwrap();
    outcomes.sort_by_key(|outcome| outcome.id);
    assert_eq!(outcomes, jobs.iter().filter_map(Outcome::of).collect::<Vec<_>>());
}

pub async fn ended_jobs_are_found_by_name_user_and_time(url: &str) {
    let (store, epoch) = open(url).await;
    let job = |id: u64, name: &str, uid, user: &str| {
        let mut job = ended(running(id), 1000 * id as i64, Cause::TimeLimit);
        (job.owner, job.submitted) = (User { uid, gid: 0, name: user.into() }, Timestamp(id as i64));
        Arc::make_mut(&mut job.spec).name = name.into();
        job
    };
    let jobs = [job(1, "Fit", 7, "ada"), job(2, "it's", 8, "bob"), job(3, "Über", 7, "ada"), running(4)];
    store.commit(epoch, &saving(&jobs)).await.unwrap();

    let texts = |list: &str| list.split(',').map(String::from).collect();
    let named = |list| JobFilter { names: texts(list), ..JobFilter::default() };
    let owned = |list| JobFilter { users: texts(list), ..JobFilter::default() };
    let cases: [(i64, JobFilter, &[u64]); 7] = [
        (0, named("fIT,it's"), &[1, 2]),
        (1001, named("Fit,job"), &[]),
        (0, owned("ada"), &[1, 3]),
        (2000, owned("7,bob"), &[2, 3]),
        (0, JobFilter { submitted_until: Some(Timestamp(2)), ..JobFilter::default() }, &[1, 2]),
        // These are left to the filter itself.
        (0, named("Über"), &[1, 2, 3]),
        (0, owned("a\0"), &[1, 2, 3]),
    ];
    for (since, filter, expected) in cases {
        assert_eq!(numbers(store.jobs_ended_since(Timestamp(since), &filter).await.unwrap()), expected, "{filter:?}");
    }
}
