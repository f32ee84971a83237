//! Runs the simulation. `DROVER_SIM_SEEDS=17..18` replays one seed.

use std::num::NonZero;
use std::panic::catch_unwind;

use drover_sim::{Sabotage, Summary, run};

const ALL_OF_THESE_HAPPEN: &str = "jobs, requeues, elements, dependents, licensed, limited, preemptions, suspensions, holds, \
    reboots, controller crashes, controller pauses, takeovers, failed commits, stale commits, long outages, partitions, \
    one-way partitions, lost messages, late messages, repeated messages, clock jumps, power cuts, agent crashes, \
    agent restarts, agent pauses, dead ports, vouches, lapses, fences";

#[test]
fn the_promises_hold_under_faults() {
    let seeds = std::env::var("DROVER_SIM_SEEDS").unwrap_or("0..300".into());
    let (first, end) = seeds.split_once("..").expect("DROVER_SIM_SEEDS is FIRST..END");
    let seeds: std::ops::Range<u64> = first.parse().unwrap()..end.parse().unwrap();
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
    let run_share = |thread: usize| {
        let mut outcome = (Summary::default(), Vec::new());
        for seed in seeds.clone().skip(thread).step_by(threads) {
            match catch_unwind(|| run(seed, None)) {
                Ok(summary) => outcome.0 = outcome.0.and(summary),
                Err(_) => outcome.1.push(format!("DROVER_SIM_SEEDS={seed}..{}", seed + 1)),
            }
        }
        outcome
    };
    let (summaries, failures): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
        let shares = Vec::from_iter((0..threads).map(|thread| scope.spawn(move || run_share(thread))));
        shares.into_iter().map(|share| share.join().unwrap()).unzip()
    });
    let counts = summaries.into_iter().fold(Summary::default(), Summary::and).counts;
    println!("seeds {seeds:?}: {counts:#?}");
    assert!(failures.concat().is_empty(), "replay with {}", failures.concat().join(" or "));

    let idle =
        Vec::from_iter(ALL_OF_THESE_HAPPEN.split(", ").filter(|what| counts.get(what).is_none_or(|it| *it == 0)));
    assert!(seeds.count() < 100 || idle.is_empty(), "the runs had no {idle:?}");
}

#[test]
fn a_seed_decides_everything() {
    assert_eq!(run(1, None), run(1, None));
    assert_ne!(run(1, None).digest, run(2, None).digest);
}

/// Some seed must break one of the promises that the fault endangers, and keep it without the fault.
fn is_caught(sabotage: Sabotage, complaints: &[&str]) {
    let complains = |seed: &u64| {
        let panic = catch_unwind(|| run(*seed, Some(sabotage))).err().and_then(|panic| panic.downcast::<String>().ok());
        panic.is_some_and(|text| complaints.iter().any(|complaint| text.contains(complaint)))
    };
    let seed = (0..300).find(complains).expect("no seed caught it");
    println!("seed {seed} catches {sabotage:?}");
    run(seed, None);
}

#[test]
fn a_reply_before_its_commit_is_caught() {
    is_caught(Sabotage::ReplyBeforeCommit, &["was acknowledged and lost"]);
}

#[test]
fn an_ignored_attempt_number_is_caught() {
    is_caught(Sabotage::IgnoredAttemptNumber, &["has been cleared of it", "an exit that its script had not"]);
}

#[test]
fn an_unchecked_epoch_is_caught() {
    is_caught(Sabotage::UncheckedEpoch, &["given out twice", "made two jobs", "has been cleared of it"]);
}

#[test]
fn a_witness_that_vouches_for_anyone_is_caught() {
    is_caught(Sabotage::CarelessWitness, &["has been cleared of it"]);
}
