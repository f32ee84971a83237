//! `drover fabric test`: its progress, and then its report.

use std::time::Duration;

use drover_model::examination::{Bulletin, FabricTest};
use drover_model::{Refusal, hostlist};
use drover_proto::{Wire, refused, v1};
use tokio::sync::watch;
use tonic::Status;

use super::access::Person;
use super::listing::stream;
use super::{Api, Stream, mismatch};
use crate::core::Occasion;
use crate::examiner::examine;

const MAX_PARTNERS: u32 = 1000;
const NEWS_INTERVAL: Duration = Duration::from_millis(100);
const ITEMS_IN_A_BULLETIN: usize = 500;

impl Api {
    pub(super) async fn run_fabric_test(
        &self,
        mut test: FabricTest,
        by: Person,
    ) -> Result<Stream<v1::Bulletin>, Status> {
        if !(1..=MAX_PARTNERS).contains(&test.partners) {
            return Err(refused(Refusal::invalid(format!("A port meets 1 to {MAX_PARTNERS} partners"))));
        }
        let state = self.engine.snapshot()?;
        test.nodes.iter().try_for_each(|name| state.known_node(name).map(drop)).map_err(refused)?;
        if test.nodes.is_empty() {
            test.nodes = state.nodes().map(|node| node.name.clone()).collect();
        }
        test.nodes.sort();
        test.nodes.dedup();
        self.engine.record(by.deed("test fabric", hostlist::compress(&test.nodes), "")).await?;

        let (engine, (progress, latest)) = (self.engine.clone(), watch::channel((0, 0)));
        let tell = move |done: usize, planned: usize| _ = progress.send_replace((done as u32, planned as u32));
        let examination = tokio::spawn(async move {
            let report = examine(&engine, test, Occasion::ByHand(by.user.name), tell).await?;
            let latest = Some((crate::now(), report.clone().into()));
            *engine.examiner.last_test.lock().unwrap_or_else(std::sync::PoisonError::into_inner) = latest;
            Ok::<_, Status>(report)
        });
        Ok(stream(async move |news| {
            while !examination.is_finished() {
                let (done, planned) = *latest.borrow();
                news.send(Bulletin { done, planned, ..Bulletin::default() }.into_wire()).await?;
                tokio::time::sleep(NEWS_INTERVAL).await;
            }
            let Bulletin { pairs, ports, absences, .. } = examination.await.map_err(|_| mismatch())??;
            for pairs in pairs.chunks(ITEMS_IN_A_BULLETIN) {
                news.send(Bulletin { pairs: pairs.into(), ..Bulletin::default() }.into_wire()).await?;
            }
            for ports in ports.chunks(ITEMS_IN_A_BULLETIN) {
                news.send(Bulletin { ports: ports.into(), ..Bulletin::default() }.into_wire()).await?;
            }
            news.send(Bulletin { absences, ..Bulletin::default() }.into_wire()).await
        }))
    }
}
