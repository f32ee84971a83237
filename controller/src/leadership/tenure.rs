//! For how long this controller is certain that no other leads.

use std::time::Duration;

use drover_model::lease::Uptime;
use drover_transport::uptime;
use tokio::sync::watch;

#[derive(Clone, Copy)]
pub(super) struct Term {
    pub until: Uptime,
    /// How often the connection to the database has been lost.
    pub outages: u32,
}

#[derive(Clone)]
pub struct Tenure(pub(super) watch::Receiver<Term>);

impl Tenure {
    /// On SQLite, where the lock on the file keeps any other out.
    pub fn for_life() -> Tenure {
        Tenure(watch::channel(Term { until: Uptime(Duration::MAX), outages: 0 }).1)
    }

    pub fn is_held(&self) -> bool {
        uptime() < self.0.borrow().until
    }

    pub fn outages(&self) -> u32 {
        self.0.borrow().outages
    }

    pub async fn held(&self) {
        self.once(|term| uptime() < term.until).await
    }

    pub async fn outage_after(&self, known: u32) {
        self.once(|term| term.outages != known).await
    }

    pub async fn lapsed(&self) {
        while self.is_held() {
            let left = self.0.borrow().until.since(uptime());
            tokio::time::sleep(left.min(Duration::from_secs(3600))).await;
        }
    }

    async fn once(&self, holds: impl FnMut(&Term) -> bool) {
        if self.0.clone().wait_for(holds).await.is_err() {
            std::future::pending().await
        }
    }
}
