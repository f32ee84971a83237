//! A node's certificate is good for that node alone.

use drover_model::link::{Action, AttemptReport, Command, Progress, Report, ToAgent};
use drover_model::{AttemptId, Cause, Ending, JobState, Timestamp};
use drover_proto::{Message, Wire, v1};
use prost::Message as _;

use crate::scene::*;

#[tokio::test]
async fn a_node_reports_neither_for_another_node_nor_for_a_job_elsewhere() {
    let scene = Scene::set("").await;
    let (real, job) =
        (async || scene.cluster().await.unwrap().node(&name("real")).unwrap().clone(), scene.job(RUNNING).await);
    let before = real().await;
    let reporting = |job| {
        let trouble = Some(Ending { at: Timestamp(0), cause: Cause::NodeFailure("real: has burnt down".into()) });
        let progress = Progress { trouble, is_node_unfit: true, stopped: true, ..Progress::default() };
        let report = AttemptReport { attempt: AttemptId { job, number: 0 }, progress, sent: Timestamp(0), check: None };
        v1::FromAgent { report: Report::Attempt(report).into_wire(), asked: None }.encode_to_vec()
    };
    let mut link =
        scene.open(Who::Node, "Link/Open", vec![inventory(), reporting(RUNNING), reporting(HELD)]).await.unwrap();
    let mut acknowledged = 0;
    while acknowledged < 2 {
        if let ToAgent::Order(order) = ToAgent::from_bytes(&link.message().await.unwrap().unwrap()).unwrap() {
            assert_eq!(order.action, Action::Tell(Command::Release));
            acknowledged += 1;
        }
    }
    assert_eq!(scene.job(RUNNING).await.attempt, job.attempt);
    assert_eq!(
        [scene.job(RUNNING).await.state(), scene.job(HELD).await.state()],
        [JobState::Running, JobState::Pending]
    );
    let after = real().await;
    assert_eq!(
        (after.node.resources, after.node.address, after.node.holds),
        (before.node.resources, before.node.address, vec![])
    );
    assert_eq!(scene.cluster().await.unwrap().node(&name("other")).unwrap().node.resources.cpus, 1);
}
