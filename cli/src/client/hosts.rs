//! The calls about hosts, their tokens, and passes.

use drover_model::pass::{IssuedPass, PassRequest};
use drover_model::roster::{HostChange, HostListing};
use drover_proto::{Wire, v1};

use super::{CallError, Client, decode};

impl Client {
    pub async fn pass(&self, wanted: PassRequest) -> Result<IssuedPass, CallError> {
        let request: v1::PassRequest = wanted.into_wire();
        decode(self.ask(true, request, async |mut stub, request| stub.create_pass(request).await).await?)
    }

    pub async fn hosts(&self) -> Result<HostListing, CallError> {
        decode(self.ask(true, (), async |mut stub, ()| stub.list_hosts(()).await).await?)
    }

    /// Gives what the administrator should know.
    pub async fn change_hosts(&self, change: HostChange) -> Result<Vec<String>, CallError> {
        let request: v1::HostChange = change.into_wire();
        Ok(self.ask(false, request, async |mut stub, request| stub.change_hosts(request).await).await?.warnings)
    }
}
