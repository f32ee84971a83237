//! Where the dashboard's visitors come in. With a pass they make the very calls that commands make, so they see and
//! may do the same.

use std::sync::{Arc, PoisonError};

use drover_model::api::Edit;
use drover_model::examination::Bulletin;
use drover_model::pass::PassKind;
use drover_model::{Job, Timestamp, User};
use drover_proto::refused;
use drover_transport::dial::Line;
use tokio::runtime;
use tonic::Status;
use tonic::body::Body;
use tonic::service::Routes;
use tower::ServiceExt;

use super::access::{Person, Policy};
use super::passes::Pass;
use super::{Api, metrics, mismatch};
use crate::core::State;

#[derive(Clone)]
pub struct Desk {
    pub(super) api: Api,
    pub(super) policy: Policy,
    pub(super) routes: Routes,
    /// The controller's, so that a busy dashboard holds up none of its connections to the database.
    pub(super) runtime: runtime::Handle,
}

pub struct Guest {
    person: Person,
    state: State,
    /// It leads to the controller's services, as this user.
    pub line: Line,
}

impl Guest {
    pub fn user(&self) -> &User {
        &self.person.user
    }

    pub fn is_administrator(&self) -> bool {
        self.person.is_administrator()
    }

    /// For whether to offer it. The call itself is checked as any other.
    pub fn may_cancel(&self, job: &Job) -> bool {
        self.person.may_manage(&self.state, job, &Edit::Cancel).is_ok()
    }
}

impl Desk {
    /// Trades a link's secret for a token.
    pub fn sign_in(&self, secret: &str) -> Result<String, Status> {
        self.api.follow_link(secret)
    }

    fn holder_of(&self, token: &str) -> Result<(Pass, Person), Status> {
        let pass = Pass::unseal(token, &self.api.authority.pass_key);
        let pass = pass.ok_or_else(|| Status::unauthenticated("this is not a whole token of this cluster"))?;
        self.policy.holder_of(&self.api.engine.snapshot()?, &pass).map(|person| (pass, person))
    }

    pub fn admit(&self, token: &str) -> Result<Guest, Status> {
        let (pass, person) = self.holder_of(token)?;
        if pass.kind != PassKind::Api {
            return Err(Status::permission_denied("this token is for the metrics alone"));
        }
        let (routes, runtime) = (self.routes.clone(), self.runtime.clone());
        let call = move |mut request: http::Request<Body>| {
            request.extensions_mut().insert(pass.clone());
            let answer = runtime.spawn(routes.clone().oneshot(request));
            async { Ok(answer.await.map_or_else(|_| mismatch().into_http(), |Ok(response)| response)) }
        };
        Ok(Guest { person, state: self.api.engine.snapshot()?, line: Line::new(tower::service_fn(call)) })
    }

    /// In Prometheus's text format.
    pub async fn metrics(&self, token: &str) -> Result<String, Status> {
        let (_, person) = self.holder_of(token)?;
        person.may_administer("read the metrics").map_err(refused)?;
        let (api, state) = (self.api.clone(), self.api.engine.snapshot()?);
        self.runtime.spawn_blocking(move || metrics::page(&api, &state, &person)).await.map_err(|_| mismatch())
    }

    /// The last `drover fabric test` since this controller started, and when it ended.
    pub fn last_fabric_test(&self, guest: &Guest) -> Result<Option<(Timestamp, Arc<Bulletin>)>, Status> {
        guest.person.may_administer("see the fabric test").map_err(refused)?;
        Ok(self.api.engine.examiner.last_test.lock().unwrap_or_else(PoisonError::into_inner).clone())
    }
}
