//! One of the controllers on a Postgres database leads, and the others stand by.
//!
//! The leader may act for a tenure from before each beat. A standby takes over once it has seen the same beat for as
//! long. So no two act at once, and no clocks are compared. Commits do not rely on this: they check the epoch.

mod deafness;
mod tenure;

use std::time::Duration;

use anyhow::ensure;
pub use deafness::{Deafness, notice_deafness};
use drover_model::lease::Uptime;
use drover_transport::uptime;
pub use tenure::Tenure;
use tenure::Term;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::store::{Claim, Desk, Leadership, StoreError};

const BEAT: Duration = Duration::from_millis(500);
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
const LEAST_TENURE: Duration = Duration::from_secs(3);
const MOST_TENURE: Duration = Duration::from_secs(30);
/// For two clocks that do not run at quite the same rate.
const SLACK: Duration = Duration::from_millis(100);
/// After this a connection counts as dead.
const DEADLINE: Duration = Duration::from_secs(10);

/// A slow database makes takeovers slower, and does not stop the service.
fn next_tenure(last: Duration, latency: Duration) -> Duration {
    (latency * 4).max(last.mul_f64(0.8)).clamp(LEAST_TENURE, MOST_TENURE)
}

pub struct Candidate {
    url: String,
    claim: Claim,
    desk: Option<Desk>,
    /// And since when.
    seen: Option<(Leadership, Uptime)>,
    tenure: Duration,
    term: watch::Sender<Term>,
    last_complaint: Option<String>,
}

impl Candidate {
    /// Gives the fingerprint of the authority that the last leader had, too.
    pub async fn enter(url: &str, holder: &str, seat: String) -> Result<(Candidate, String), StoreError> {
        let mut desk = Desk::open(url).await?;
        let authority = desk.read().await?.claim.authority;
        let candidate = Candidate {
            url: url.into(),
            claim: Claim { holder: holder.into(), seat, authority: String::new() },
            desk: Some(desk),
            seen: None,
            tenure: LEAST_TENURE,
            term: watch::Sender::new(Term { until: Uptime::default(), outages: 0 }),
            last_complaint: None,
        };
        Ok((candidate, authority))
    }

    pub fn tenure(&self) -> Tenure {
        Tenure(self.term.subscribe())
    }

    /// Says whether it now leads. `replaces` is the authority that may be replaced by its own.
    pub async fn stand(&mut self, authority: &str, replaces: &str) -> anyhow::Result<bool> {
        self.claim.authority = authority.into();
        let Some(leadership) = self.at_desk(async |desk| desk.read().await).await? else { return Ok(false) };
        let Claim { holder, seat, authority: theirs } = &leadership.claim;
        ensure!(["", authority, replaces].contains(&theirs.as_str()), crate::ca::FOREIGN);
        self.seen.take_if(|(seen, _)| *seen != leadership);
        let since = self.seen.get_or_insert((leadership.clone(), uptime())).1;
        // Whoever had this very state directory has exited, or its lock would not be this process's.
        let is_vacant = holder.is_empty() || *seat == self.claim.seat;
        if !is_vacant && uptime().since(since) < leadership.tenure {
            return Ok(false);
        }
        let (claim, tenure, began) = (self.claim.clone(), self.tenure, uptime());
        let has_won = self.at_desk(async |desk| desk.take_over(&leadership, &claim, tenure).await).await? == Some(true);
        if has_won {
            self.extend_term(began);
        }
        Ok(has_won)
    }

    pub async fn stand_by(&mut self, authority: &str, replaces: &str) -> anyhow::Result<()> {
        while !self.stand(authority, replaces).await? {
            sleep(if self.desk.is_some() { LOOK_INTERVAL } else { BEAT }).await;
        }
        Ok(())
    }

    /// It ends when another controller has taken over.
    pub async fn keep_leading(&mut self) -> StoreError {
        loop {
            let (holder, tenure, began) = (self.claim.holder.clone(), self.tenure, uptime());
            // A shorter tenure counts for the standbys even if its answer never comes.
            self.term.send_modify(|term| term.until = term.until.min(began + (tenure - SLACK)));
            match self.at_desk(async |desk| desk.beat(&holder, tenure).await).await {
                Ok(Some(())) => self.extend_term(began),
                Ok(None) => {}
                Err(_) => {
                    self.term.send_modify(|term| term.until = Uptime::default());
                    return StoreError::Replaced;
                }
            }
            sleep(BEAT.saturating_sub(uptime().since(began))).await;
        }
    }

    /// Lets a standby take over at once.
    pub async fn resign(mut self) {
        self.term.send_modify(|term| term.until = Uptime::default());
        let holder = self.claim.holder.clone();
        timeout(2 * BEAT, self.at_desk(async |desk| desk.resign(&holder).await)).await.ok();
    }

    fn extend_term(&mut self, began: Uptime) {
        self.term.send_modify(|term| term.until = began + (self.tenure - SLACK));
        self.tenure = next_tenure(self.tenure, uptime().since(began));
    }

    /// `None` after a failure that may pass.
    async fn at_desk<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut Desk) -> Result<T, StoreError>,
    ) -> Result<Option<T>, StoreError> {
        let (desk, url) = (self.desk.take(), &self.url);
        let was_connected = desk.is_some();
        let attempt = async {
            let mut desk = match desk {
                Some(desk) => desk,
                None => Desk::open(url).await?,
            };
            work(&mut desk).await.map(|outcome| (desk, outcome))
        };
        match timeout(DEADLINE, attempt).await.unwrap_or(Err(StoreError::Timeout)) {
            Ok((desk, outcome)) => {
                (self.desk, self.last_complaint) = (Some(desk), None);
                Ok(Some(outcome))
            }
            Err(error @ (StoreError::Replaced | StoreError::Newer(_))) => Err(error),
            Err(error) => {
                // A leader that lost the database too gets a whole tenure to come back.
                self.seen = None;
                self.term.send_modify(|term| term.outages += u32::from(was_connected));
                if self.last_complaint.replace(error.to_string()) != Some(error.to_string()) {
                    tracing::error!("cannot reach the database: {error}");
                }
                Ok(None)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tenure_follows_a_slow_database_and_comes_back() {
        let slow = next_tenure(LEAST_TENURE, Duration::from_secs(4));
        assert_eq!((slow, next_tenure(slow, DEADLINE)), (Duration::from_secs(16), MOST_TENURE));
        assert_eq!((0..8).fold(slow, |last, _| next_tenure(last, Duration::from_millis(5))), LEAST_TENURE);
    }
}
