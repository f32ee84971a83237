//! What one machine cannot stage. The rest is in `tests/e2e/test_doctor.py` and `test_quick_start.py`.

use drover_model::checkup::{Checkup, Greeting, VERBS_LIBRARY, VERSION};
use drover_model::{Node, Port, Timestamp};
use tonic::Status;

use super::Level;
use super::checks::diagnose;
use super::rounds::{Facts, Patient, Reading, Visit};

fn reading(version: &str, now: i64, between: (i64, i64)) -> Reading {
    let greeting = Greeting { version: version.into(), now: Timestamp(now) };
    Reading { greeting, between: (Timestamp(between.0), Timestamp(between.1)) }
}

fn visit(reading: Reading) -> Visit {
    Visit { checkup: Checkup::default(), reading, is_spare_port_closed: false }
}

fn findings(check: &str, controller: Reading, visits: Vec<Result<Visit, Status>>) -> Vec<String> {
    let patients = visits.into_iter().zip(1..).map(|(visit, number)| {
        let node = Node::joined(format!("n{number}").parse().unwrap(), String::new(), Timestamp(0));
        let ports = if number == 1 { vec![Port::default()] } else { Vec::new() };
        Patient { node: Node { ports, ..node }, visit: Some(visit) }
    });
    let (addresses, users, shared_dir, no_marker) = Default::default();
    let facts =
        Facts { controller: Some(controller), patients: patients.collect(), addresses, users, shared_dir, no_marker };
    diagnose(&facts).into_iter().filter(|it| it.check == check && it.level > Level::Ok).map(|it| it.text).collect()
}

#[test]
fn a_slow_answer_is_no_wrong_clock() {
    let nodes = [(69_000, (0, 9000)), (60_000, (0, 9000)), (0, (0, 10)), (66_000, (0, 10))];
    let visits = nodes.map(|(now, between)| Ok(visit(reading(VERSION, now, between))));
    assert_eq!(
        findings("clocks", reading(VERSION, 60_000, (0, 10)), visits.into()),
        ["this machine is 1m behind the controller", "n3: 1m behind the controller", "n4: 6s ahead of the controller"]
    );
}

#[test]
fn nodes_with_another_version_are_named_also_if_they_cannot_say_which() {
    let with = |version| Ok(visit(reading(version, 0, (0, 0))));
    let visits = vec![with(VERSION), with("9.9.9"), with("9.9.9"), Err(Status::unimplemented(""))];
    assert_eq!(
        findings("versions", reading(VERSION, 0, (0, 0)), visits),
        ["n[2-3]: 9.9.9", "n4: a version too old to say which"]
            .map(|it| format!("{it}, and the controller has {VERSION}"))
    );
}

#[test]
fn only_a_node_with_ports_needs_the_verbs_library() {
    let lacking = || {
        let checkup = Checkup { missing_libraries: vec![VERBS_LIBRARY.into()], ..Checkup::default() };
        Ok(Visit { checkup, ..visit(reading(VERSION, 0, (0, 0))) })
    };
    let found = findings("libraries", reading(VERSION, 0, (0, 0)), vec![lacking(), lacking()]);
    assert_eq!(found, ["n1: no libibverbs.so.1, so nothing can use RDMA"]);
}
