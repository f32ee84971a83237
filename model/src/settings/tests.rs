use proptest::prelude::*;

use super::*;
use crate::{Batch, Job, JobId, JobRef, JobSpec, License, Reservation, User};

const NOW: Timestamp = Timestamp(1_800_000_000_000);
const VALUE: &str =
    r"[+-]?([0-9]{1,12}|now\+[0-9]{1,12}|node\[1-[0-9]\]|[a-cé:,_&|-]{0,6}|gpu:[0-9]|[0-9]-[0-9]{2}:00|)";

fn read(words: &str) -> Result<Settings, Refusal> {
    Settings::read(words.split_whitespace(), NOW, &TimeZone::UTC)
}

fn reserve(changes: &[&str]) -> Reservation {
    let mut reservation = Reservation::default();
    changes.iter().for_each(|words| drop(reservation.set(&read(words).unwrap(), NOW).unwrap()));
    reservation
}

fn any_key(keys: &'static str) -> impl Strategy<Value = &'static str> {
    prop::sample::select(Vec::from_iter(keys.split_whitespace()))
}

#[test]
fn a_key_may_be_cut_short_while_it_stays_the_only_one() {
    assert_eq!(
        ["timel", "NAME", "dep"].map(|key| canonical(key, JOB_KEYS)),
        ["TimeLimit", "Name", "Dependency"].map(Ok)
    );
    assert!(canonical("Time", JOB_KEYS).is_err() && canonical("é", JOB_KEYS).is_err());
}

#[test]
fn moving_a_reservation_keeps_its_length() {
    let moved = reserve(&["StartTime=now Duration=30", "Duration+=5", "StartTime=now+1hour"]);
    assert_eq!([moved.start, moved.end].map(|at| at.since(NOW).as_secs() / 60), [60, 95]);
}

#[test]
fn a_list_of_users_lets_in_or_shuts_out() {
    let cases: [(&[&str], [bool; 2]); 4] = [
        (&["Users=ada"], [true, false]),
        (&["Users=ada", "Users+=2", "Users-=ada"], [false, true]),
        (&["Users=-ada"], [false, true]),
        (&["Users=-ada", "Users-=bob"], [false, false]),
    ];
    for (changes, expected) in cases {
        let admits = |(uid, name): (u32, &str)| reserve(changes).admits(&User { uid, gid: 0, name: name.into() }, None);
        assert_eq!([(1, "ada"), (2, "bob")].map(admits), expected, "{changes:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, ..crate::seeded() })]

    #[test]
    fn only_a_setting_with_a_sign_changes_a_job_twice(key in any_key(JOB_KEYS), value in VALUE) {
        let spec = JobSpec { batch: Some(Batch::default()), time_limit: "10".parse().ok(), ..JobSpec::default() };
        let mut job = Job::new(JobId(1), User { uid: 1, gid: 1, name: "ada".into() }, spec, NOW);
        if let Ok(settings) = read(&format!("{key}={value}"))
            && job.set(&settings.items[0], NOW).is_ok()
            && !settings.is_relative()
        {
            let once = job.clone();
            prop_assert_eq!((job.set(&settings.items[0], NOW), job), (Ok(()), once));
        }
    }

    #[test]
    fn a_reservations_lists_stay_sorted(changes in prop::collection::vec((any_key(RESERVATION_KEYS), VALUE), 1..6)) {
        let mut reservation = Reservation::default();
        for settings in changes.iter().filter_map(|(key, value)| read(&format!("{key}={value}")).ok()) {
            let mut changed = reservation.clone();
            if changed.set(&settings, NOW).is_ok() {
                reservation = changed;
            }
        }
        prop_assert!(reservation.nodes.is_sorted_by(|a, b| a < b) && reservation.flags.is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn licences_and_references_that_are_accepted_read_back(
        licences in "([ab@é]{0,2}([:*][0-9]{0,11})?[,; ]?){0,4}",
        references in r"([0-9]{0,20}(_(\*|[0-9]|\[[0-9](-[0-9]{2}(:[0-3])?)?(,7)?(%2)?\]))?[, ]?){0,3}",
    ) {
        if let Ok(list) = License::list(&licences) {
            prop_assert_eq!(License::list(&crate::text::joined(&list, ",")), Ok(list));
        }
        if let Ok(list) = JobRef::list(&references) {
            prop_assert_eq!(JobRef::list(&crate::text::joined(&list, ",")), Ok(list));
        }
    }
}
