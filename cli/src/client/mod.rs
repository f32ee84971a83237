//! Calls to the controller, through this host's gateway. They wait out a restart.

mod calls;
mod deputy;
mod fabric;
mod hosts;
mod visit;
mod watch;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use calls::check_cluster_names;
use drover_model::variables;
use drover_proto::Wire;
use drover_proto::v1::controller_client::ControllerClient;
use drover_transport::dial::Line;
use drover_transport::gateway::was_undelivered;
use drover_transport::turns::was_one_too_many;
use drover_transport::{daemon, describe, dial, is_transient};
use tokio::time::{Instant, sleep, timeout};
use tonic::{Code, Response, Status, Streaming};
pub use visit::NodeCall;
pub use watch::JobWatch;

use crate::failure::Failure;

/// Overrides `PATIENCE`, in seconds.
const PATIENCE_VARIABLE: &str = "DROVER_TIMEOUT";
const PATIENCE: Duration = Duration::from_secs(20);
/// A command waits this many times as long for a controller that is merely busy with its user's other commands.
const PATIENCE_IN_LINE: u32 = 15;
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Debug)]
pub enum CallError {
    Refused(Status),
    /// Nothing was delivered, so nothing has changed.
    Unreachable(String),
    /// The request may have been carried out.
    Unanswered(String),
}

impl CallError {
    pub fn is_busy(&self) -> bool {
        matches!(self, CallError::Refused(status) if status.code() == Code::ResourceExhausted)
    }
}

/// Programs match the first words to tell "ask again" from a refusal.
impl std::fmt::Display for CallError {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            CallError::Refused(status) => f.write_str(status.message()),
            CallError::Unreachable(cause) => write!(f, "Unable to contact slurm controller (connect failure): {cause}"),
            CallError::Unanswered(cause) => {
                write!(f, "Socket timed out on send/recv operation; the outcome is unknown: {cause}")
            }
        }
    }
}

impl std::error::Error for CallError {}

type Stub = ControllerClient<Line>;

#[derive(Clone)]
pub struct Client {
    /// `None` within the controller's own process.
    socket: Option<PathBuf>,
    channel: Line,
    patience: Duration,
    /// Set for commands that run inside a job, which wait for as long as the controller is away.
    never_gives_up: bool,
}

impl Client {
    pub fn new() -> Result<Client, Failure> {
        let socket = std::env::var_os(variables::GATEWAY).filter(|path| !path.is_empty());
        let mut client = Client::at(&socket.map_or_else(daemon::default_gateway, PathBuf::from));
        if let Ok(text) = std::env::var(PATIENCE_VARIABLE) {
            let seconds = text.parse::<u32>().ok().filter(|seconds| *seconds > 0);
            let seconds =
                seconds.ok_or_else(|| Failure::new(format!("{PATIENCE_VARIABLE} must be a number of seconds")))?;
            client.patience = Duration::from_secs(seconds.into());
        }
        Ok(client)
    }

    pub fn at(socket: &Path) -> Client {
        Client { socket: Some(socket.into()), ..Client::over(Line::new(dial::gateway(socket))) }
    }

    pub fn over(channel: Line) -> Client {
        Client { socket: None, channel, patience: PATIENCE, never_gives_up: false }
    }

    pub fn with_patience(self, patience: Duration) -> Client {
        Client { patience, ..self }
    }

    /// The gateway's socket and what is wrong with it, if it is not there.
    pub fn missing_socket(&self) -> Option<String> {
        let socket = self.socket.as_ref()?;
        socket.metadata().err().map(|error| format!("{}: {error}", socket.display()))
    }

    pub fn never_giving_up(self) -> Client {
        Client { never_gives_up: true, ..self }
    }

    fn stub(&self) -> Stub {
        ControllerClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX)
    }

    async fn in_time<T>(&self, call: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
        timeout(self.patience, call).await.unwrap_or_else(|_| Err(Status::deadline_exceeded("no answer")))
    }

    /// Repeats a call that failed on the way. One that is not `repeatable` is repeated only while it reached nobody.
    async fn persist<T, F>(&self, repeatable: bool, call: impl Fn(Stub) -> F) -> Result<T, CallError>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let (began, mut pause, mut may_have_arrived) = (Instant::now(), Duration::from_millis(10), false);
        loop {
            let status = match call(self.stub()).await {
                Err(status) if is_transient(&status) => status,
                outcome => return outcome.map_err(CallError::Refused),
            };
            may_have_arrived |= !was_undelivered(&status);
            // A daemon that stops leaves its socket behind, so without one there is no cluster to wait for.
            let no_socket = self.missing_socket();
            let patience = self.patience * if was_one_too_many(&status) { PATIENCE_IN_LINE } else { 1 };
            let is_out_of_time = !self.never_gives_up && began.elapsed() >= patience;
            if no_socket.is_some() || is_out_of_time || (may_have_arrived && !repeatable) {
                let cause = match no_socket {
                    Some(cause) => format!("{cause}. Is a cluster running, and {} set?", variables::GATEWAY),
                    None => describe(&status),
                };
                return Err(if may_have_arrived {
                    CallError::Unanswered(cause)
                } else {
                    CallError::Unreachable(cause)
                });
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn ask<Q: Clone, W, F>(
        &self,
        repeatable: bool,
        request: Q,
        call: impl Fn(Stub, Q) -> F,
    ) -> Result<W, CallError>
    where
        F: Future<Output = Result<Response<W>, Status>>,
    {
        Ok(self.persist(repeatable, |stub| self.in_time(call(stub, request.clone()))).await?.into_inner())
    }

    async fn pages<Q: Clone, P, F>(&self, request: Q, call: impl Fn(Stub, Q) -> F) -> Result<Vec<P>, CallError>
    where
        F: Future<Output = Result<Response<Streaming<P>>, Status>>,
    {
        let keep = |page, pages: &mut Vec<P>| {
            pages.push(page);
            Ok(())
        };
        self.read_pages(request, call, keep).await
    }

    /// Reads each page as it comes. A listing that breaks off is begun again, since part would pass for the whole.
    async fn read_pages<Q: Clone, P, F, T>(
        &self,
        request: Q,
        call: impl Fn(Stub, Q) -> F,
        read_page: impl Fn(P, &mut Vec<T>) -> Result<(), Status>,
    ) -> Result<Vec<T>, CallError>
    where
        F: Future<Output = Result<Response<Streaming<P>>, Status>>,
    {
        let read = async |stub| {
            let mut stream = self.in_time(call(stub, request.clone())).await?.into_inner();
            let mut items = Vec::new();
            while let Some(page) = self.in_time(stream.message()).await? {
                read_page(page, &mut items)?;
            }
            Ok(items)
        };
        self.persist(true, read).await
    }
}

fn decode<W, T: Wire<W>>(wire: W) -> Result<T, CallError> {
    T::from_wire(wire).map_err(|error| CallError::Refused(error.into()))
}
