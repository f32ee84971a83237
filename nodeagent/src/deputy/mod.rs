//! What the agent does for a user outside any job. A **deputy** does it: a process that runs as that user, and that can
//! hang on a file system or a directory service without harm.

mod errands;

use std::net::{IpAddr, TcpListener};
use std::process::Stdio;
use std::time::Duration;

use drover_model::checkup::{Checkup, CheckupRequest, Greeting};
use drover_model::output::{OutputPermit, OutputQuery, PERMIT_MARK};
use drover_model::{NodeName, Refusal, User};
use drover_proto::v1::deputy_server::Deputy;
use drover_proto::v1::errand::Kind;
use drover_proto::{Message, Wire, refused, v1};
use drover_transport::gateway::vouched_user;
use drover_transport::seats::Seats;
pub use errands::{read_part, run_errand};
use ring::signature::{ED25519, UnparsedPublicKey};
use tokio::io::AsyncWriteExt;
use tonic::{Request, Response, Status};

use crate::accounts;

const DEADLINE: Duration = Duration::from_secs(10);
const LIFETIME_OF_A_SPARE_PORT: Duration = Duration::from_secs(5);
const ERRANDS_PER_USER: usize = 32;

pub struct Deputies {
    pub node: NodeName,
    pub ip: IpAddr,
    pub credential_key: Vec<u8>,
    pub busy: Seats<u32>,
}

fn caller<T>(request: &Request<T>) -> Result<User, Status> {
    vouched_user(request.metadata())?.ok_or_else(|| Status::unauthenticated("this call must come from a user"))
}

impl Deputies {
    fn seat_for(&self, uid: u32) -> Result<impl Send + use<>, Status> {
        let too_many = || Status::resource_exhausted(format!("uid {uid} has too many calls open to {}", self.node));
        self.busy.take(uid, ERRANDS_PER_USER, || ()).ok_or_else(too_many)
    }

    fn check(&self, query: &OutputQuery, caller: &User) -> Result<OutputPermit, Status> {
        let (signed, deny) = (&query.permit, |why: &str| refused(Refusal::Denied(why.into())));
        let verified =
            UnparsedPublicKey::new(&ED25519, &self.credential_key).verify(&signed.credential, &signed.signature);
        let permit = verified.ok().and_then(|()| signed.credential.strip_prefix(PERMIT_MARK));
        match OutputPermit::from_bytes(permit.ok_or_else(|| deny("the controller did not sign this permit"))?)? {
            permit if permit.node != self.node => Err(deny("the permit is for another node")),
            permit if !caller.is(&permit.owner) => Err(deny("the permit is another user's")),
            permit => Ok(permit),
        }
    }
}

#[tonic::async_trait]
impl Deputy for Deputies {
    async fn check_up(&self, request: Request<v1::CheckupRequest>) -> Result<Response<v1::Checkup>, Status> {
        let (User { uid, gid, .. }, request) = (caller(&request)?, request.into_inner());
        CheckupRequest::from_wire(request.clone())?.check_limits().map_err(refused)?;
        let seat = self.seat_for(uid)?;
        // No account is asked for, since a user whom the node does not know is one of the things to find.
        let found = send(v1::Errand { uid, gid, groups: Vec::new(), kind: Some(Kind::CheckUp(request)) }).await?;
        let spare = TcpListener::bind((self.ip, 0)).ok();
        let spare_port = spare.as_ref().and_then(|spare| Some(spare.local_addr().ok()?.port()));
        tokio::spawn(async move {
            let _held = (seat, spare);
            tokio::time::sleep(LIFETIME_OF_A_SPARE_PORT).await
        });
        let greeting = Greeting::at(drover_transport::now());
        Ok(Response::new(Checkup { greeting, spare_port, ..Checkup::from_bytes(&found)? }.into_wire()))
    }

    async fn read_output(&self, request: Request<v1::OutputQuery>) -> Result<Response<v1::OutputChunk>, Status> {
        let (caller, query) = (caller(&request)?, OutputQuery::from_wire(request.into_inner())?);
        let OutputPermit { owner, path, .. } = self.check(&query, &caller)?;
        let (_seat, uid) = (self.seat_for(owner.uid)?, owner.uid);
        let chunk = match accounts::look_up(owner).await {
            Ok(account) => {
                let kind = Some(Kind::Read(v1::FilePart { path, offset: query.offset }));
                let read = send(v1::Errand { uid, gid: account.gid, groups: account.groups, kind }).await?;
                drover_model::output::OutputChunk::from_bytes(&read)?.into_wire()
            }
            Err(cause) => v1::OutputChunk { failure: cause.detail().map(String::from), ..Default::default() },
        };
        Ok(Response::new(chunk))
    }
}

async fn send(errand: v1::Errand) -> Result<Vec<u8>, Status> {
    let mut command = tokio::process::Command::new("/proc/self/exe");
    command.arg0("drover").arg("deputy").env_clear().current_dir("/").kill_on_drop(true);
    let mut deputy = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let answer = async {
        let mut input = deputy.stdin.take().ok_or(std::io::ErrorKind::BrokenPipe)?;
        input.write_all(&prost::Message::encode_to_vec(&errand)).await?;
        drop(input);
        deputy.wait_with_output().await
    };
    match tokio::time::timeout(DEADLINE, answer).await {
        Ok(Ok(output)) if output.status.success() => Ok(output.stdout),
        Ok(failed) => Err(Status::aborted(String::from_utf8_lossy(&failed?.stderr).trim())),
        Err(_) => Err(Status::aborted("a file system or the user directory does not answer")),
    }
}
