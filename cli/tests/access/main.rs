//! Every RPC, called over real sockets and TLS by every kind of caller.

mod limits;
mod nodes;
mod raw;
mod scene;
mod table;

use std::collections::BTreeSet;

use drover_model::api::JobRefusal;
use drover_proto::{Wire, refused, v1};
use prost::Message as _;
use scene::{JOB_NAME, SECRET, Scene, Who};
use table::{Row, TABLE, Trace};
use tonic::{Code, Status};

#[test]
fn every_rpc_has_a_row() {
    let declared: BTreeSet<String> = raw::DECLARED.iter().map(|rpc| rpc.name.clone()).collect();
    let listed: BTreeSet<String> = TABLE.iter().map(|row| row.rpc.into()).collect();
    assert_eq!(Vec::from_iter(declared.symmetric_difference(&listed)), [""; 0], "table.rs and the .proto files differ");
}

/// The one RPC that puts its refusals into its answer gives the first as an error.
async fn outcome(scene: &Scene, who: Who, rpc: &str, request: Vec<u8>) -> Result<Vec<u8>, Status> {
    let reply = scene.call(who, rpc, request).await?;
    if rpc == "Controller/ChangeJobs" {
        let refusals = Vec::<JobRefusal>::from_wire(v1::JobRefusals::decode(&reply[..]).unwrap().refusals).unwrap();
        refusals.into_iter().try_for_each(|it| Err(refused(it.refusal)))?;
    }
    Ok(reply)
}

fn holds(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

/// What is amiss with one call.
async fn faults(scene: &Scene, row: &Row, who: Who, hides_jobs: bool) -> Vec<String> {
    let earlier = scene.deeds().await.len();
    let outcome = outcome(scene, who, row.rpc, (row.request)(scene, who)).await;
    let is_in_the_dark = hides_jobs && [Who::User, Who::OperatorOnNode, Who::Double].contains(&who);
    let mut faults = Vec::new();
    let is_meant = row.served.contains(&who) && !(is_in_the_dark && row.rpc == "Controller/WatchJob");
    let is_refusal = |status: &Status| match status.code() {
        Code::PermissionDenied | Code::Unauthenticated => true,
        Code::NotFound => is_in_the_dark,
        // An agent does not even finish the handshake.
        _ => who == Who::Stranger && scene::is_for_an_agent(row.rpc) && std::error::Error::source(status).is_some(),
    };
    match &outcome {
        Ok(_) if !is_meant => faults.push("it was served".into()),
        Err(status) if is_meant || !is_refusal(status) => faults.push(format!("it failed: {status}")),
        _ => {}
    }

    let said = outcome.unwrap_or_else(|status| status.message().into());
    if holds(&said, SECRET) && ![Who::Owner, Who::Administrator].contains(&who) {
        faults.push("it gave away a script, an environment or a command line".into());
    }
    if is_in_the_dark && (holds(&said, JOB_NAME) || holds(&said, &Who::Owner.user().name)) {
        faults.push("it told of another user or their job".into());
    }

    if is_meant && !is_in_the_dark && ["Controller/ListJobs", "Controller/History"].contains(&row.rpc) {
        faults.extend((!holds(&said, JOB_NAME)).then(|| "it left out the owner's jobs".into()));
        faults.extend((who == Who::Owner && !holds(&said, SECRET)).then(|| "it left out their command line".into()));
    }

    let deeds = scene.deeds().await.split_off(earlier);
    let recorded = Vec::from_iter(deeds.iter().map(|deed| (deed.user.name.clone(), deed.action.as_str())));
    let expected = match row.trace {
        Trace::Recorded(action) if is_meant && who != Who::Owner => vec![(who.user().name, action)],
        _ => Vec::new(),
    };
    faults.extend((recorded != expected).then(|| format!("the audit record has {recorded:?}, not {expected:?}")));
    faults
}

async fn walk_the_table(settings: &str) {
    let (scene, mut all) = (Scene::set(settings).await, Vec::new());
    for (row, number) in TABLE.iter().zip(1..) {
        for who in Who::ALL {
            let faults = faults(&scene, row, *who, !settings.is_empty()).await;
            all.extend(faults.into_iter().map(|fault| format!("row {number}, {} as {who:?}: {fault}\n", row.rpc)));
        }
    }
    assert!(all.is_empty(), "\n{}", all.concat());
}

#[tokio::test]
async fn each_rpc_serves_and_records_whom_its_row_says() {
    walk_the_table("").await;
}

#[tokio::test]
async fn with_private_data_no_rpc_tells_a_user_of_another() {
    walk_the_table("private_data = ['jobs', 'usage', 'users', 'accounts', 'reservations', 'events']").await;
}

/// So that an RPC which changes the cluster cannot simply be listed as unrecorded.
#[test]
fn what_only_the_powerful_may_do_is_recorded_unless_it_only_reads() {
    for row in TABLE.iter().filter(|row| row.served.contains(&Who::Administrator) && !row.served.contains(&Who::Owner))
    {
        let only_reads = ["Controller/Read", "Controller/List"].iter().any(|start| row.rpc.starts_with(start));
        assert!(only_reads || matches!(row.trace, Trace::Recorded(_)), "{} leaves no record", row.rpc);
    }
}
