//! The one connection that writes, and how the engine keeps hold of it.
//!
//! A connection that is dropped goes back to its pool by a task of its own. An engine that waited for that task would
//! stand in line behind the heartbeats of thousands of links, twice for each submission.

use std::sync::{Arc, Mutex, PoisonError};

use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyConnection, AnyPool};

use super::{Store, StoreError};

pub(super) type Kept = Arc<Mutex<Option<PoolConnection<Any>>>>;

impl Store {
    /// It keeps the connection from one call to the next, so other stores can write only after `give_back_writer`.
    pub fn keeping_the_writer(self) -> Store {
        Store { kept: Some(Kept::default()), ..self }
    }

    pub async fn give_back_writer(&self) {
        if let Some(mut connection) = self.take_kept() {
            connection.return_to_pool().await;
        }
    }

    pub(super) async fn with_writer<T>(
        &self,
        work: impl AsyncFnOnce(&mut AnyConnection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let mut connection = match self.take_kept() {
            Some(connection) => connection,
            None => self.writer().acquire().await?,
        };
        let outcome = work(&mut connection).await?;
        if let Some(kept) = &self.kept {
            *kept.lock().unwrap_or_else(PoisonError::into_inner) = Some(connection);
        }
        Ok(outcome)
    }

    /// The pool has no connection but the one that may be kept here, so that goes back first.
    pub(super) fn writer(&self) -> AnyPool {
        drop(self.take_kept());
        self.database.pools().writer.clone()
    }

    fn take_kept(&self) -> Option<PoolConnection<Any>> {
        self.kept.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}
