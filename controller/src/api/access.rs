//! Who is calling, and who may do what. No other module decides either, but for `roles` and `groups`.
//!
//! A node vouches for ordinary users. Root and administrators are believed only from the controller's host and the
//! configured `admin_hosts`, so that root on any other node gains nothing beyond that node.

use drover_model::accounts::AdminLevel;
use drover_model::api::{Edit, NodeChange, NodeEdit};
use drover_model::tasks::Access;
use drover_model::{Job, JobSpec, NodeName, Refusal, User};
use drover_transport::gateway::{Local, vouched_user};
use drover_transport::serve::Peer;
use drover_transport::tls::Host;
use tonic::{Request, Status};

use super::passes::Pass;
use crate::core::{Actor, State};

#[derive(Clone, Copy)]
pub struct Policy {
    /// The uid that the controller runs as.
    pub own_uid: u32,
}

#[derive(Clone, Debug)]
enum Caller {
    /// Has no certificate, and can only ask to join.
    Stranger,
    Agent(NodeName, Peer),
    Person(Person),
}

#[derive(Clone, Debug)]
pub struct Person {
    pub user: User,
    /// The node whose gateway vouched for them, or `None` for the controller's.
    node: Option<NodeName>,
    standing: Standing,
    /// They would be an administrator on a trusted host, and may speak for their own node on any.
    is_keeper: bool,
    /// As `sacctmgr` has set it.
    pub(super) level: AdminLevel,
    pub(super) is_on_trusted_host: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    Ordinary,
    Administrator,
    /// Root or an administrator, by the word of a host that is not trusted with that.
    Unproven,
}

impl Policy {
    pub fn authenticate(&self, state: &State, mut request: Request<()>) -> Result<Request<()>, Status> {
        // Only the dashboard's desk, in this very process, can put one there.
        if let Some(pass) = request.extensions().get::<Pass>() {
            let holder = Caller::Person(self.holder_of(state, pass)?);
            request.extensions_mut().insert(holder);
            return Ok(request);
        }
        let user = vouched_user(request.metadata())?;
        let caller = match (Peer::of(request.extensions()), user) {
            (None, Some(user)) if request.extensions().get::<Local>().is_some() => {
                Caller::Person(self.person(state, user, None)?)
            }
            (None, _) | (Some(Peer { host: Host::Controller, .. }), None) => Caller::Stranger,
            // A standby has the authority's key, so its host is as trustworthy as this one.
            (Some(Peer { host: Host::Controller, .. }), Some(user)) => Caller::Person(self.person(state, user, None)?),
            (Some(peer), user) => {
                let node = super::door::recognise(state, &peer)?;
                match user {
                    Some(user) => Caller::Person(self.person(state, user, Some(node))?),
                    None => Caller::Agent(node, peer),
                }
            }
        };
        request.extensions_mut().insert(caller);
        Ok(request)
    }

    /// They have the rights that they would have just now on the host where they asked for the pass.
    pub(super) fn holder_of(&self, state: &State, pass: &Pass) -> Result<Person, Status> {
        self.person(state, pass.user.clone(), pass.check(state, crate::now())?)
    }

    fn person(&self, state: &State, user: User, node: Option<NodeName>) -> Result<Person, Status> {
        let is_trusted_host = node.as_ref().is_none_or(|node| state.config.admin_hosts.contains(node));
        let serves_everyone = self.own_uid == 0;
        if !serves_everyone && user.uid != self.own_uid {
            let only = self.own_uid;
            return Err(denied(format!(
                "the controller does not run as root, so it serves only its own user (uid {only})"
            )));
        }
        let level = super::roles::level_of(state, &user);
        let is_administrator = level == AdminLevel::Administrator || state.config.is_administrator(&user);
        let is_keeper = user.uid == self.own_uid || is_administrator;
        let standing = match is_keeper {
            true if is_trusted_host => Standing::Administrator,
            // Where there is only one user, their jobs are the whole point, from whichever host.
            true if serves_everyone => Standing::Unproven,
            _ => Standing::Ordinary,
        };
        Ok(Person { user, node, standing, is_keeper, level, is_on_trusted_host: is_trusted_host })
    }
}

fn denied(why: String) -> Status {
    drover_proto::refused(Refusal::Denied(why))
}

/// Anyone whom a gateway vouches for may look at the queue and the nodes.
pub fn person<T>(request: &Request<T>) -> Result<Person, Status> {
    match request.extensions().get() {
        Some(Caller::Person(person)) => Ok(person.clone()),
        _ => Err(Status::unauthenticated("this call must come from a user, through a gateway")),
    }
}

/// Whose line a call waits in. Root is somebody else on each node, whose hooks have nothing to do with another's.
pub fn name_in_line(extensions: &tonic::Extensions) -> Result<String, Status> {
    match extensions.get() {
        Some(Caller::Person(Person { user, node: Some(node), is_keeper: true, .. })) => {
            Ok(format!("uid {} on {node}", user.uid))
        }
        Some(Caller::Person(person)) => Ok(format!("uid {}", person.user.uid)),
        _ => Err(Status::unauthenticated("this call must come from a user, through a gateway")),
    }
}

/// A node's own agent. A user on that node cannot pass for it, since the gateway marks each of their calls.
pub fn agent<T>(request: &Request<T>) -> Result<(NodeName, Peer), Status> {
    match request.extensions().get() {
        Some(Caller::Agent(node, peer)) => Ok((node.clone(), peer.clone())),
        _ => Err(Status::unauthenticated("this call must come from the agent of a node that has joined")),
    }
}

impl Person {
    /// As in Slurm, a priority that the caller may not set is dropped. It gives the warning about that.
    pub fn may_submit(&self, spec: &mut JobSpec) -> Result<Option<String>, Refusal> {
        match self.standing {
            Standing::Administrator => Ok(None),
            Standing::Unproven => Err(self.refusal("")),
            _ if spec.nice < 0 => Err(self.refusal("give a negative --nice")),
            _ if spec.admin_comment.is_some() => Err(self.refusal("set AdminComment")),
            _ => Ok(spec
                .priority
                .take()
                .map(|_| "only an administrator may set a priority, so the job has the usual one".into())),
        }
    }

    pub fn is_administrator(&self) -> bool {
        self.standing == Standing::Administrator
    }

    pub(super) fn is_keeper(&self) -> bool {
        self.is_keeper
    }

    pub(super) fn node(&self) -> Option<&NodeName> {
        self.node.as_ref()
    }

    pub fn may_change(&self, job: &Job, edit: &Edit) -> Result<Actor, Refusal> {
        if matches!(edit, Edit::Suspend | Edit::Resume) {
            self.may_administer("suspend or resume a job")?;
        }
        self.may_look_into(job).map(|()| Actor { uid: self.user.uid, is_administrator: self.is_administrator() })
    }

    pub fn may_look_into(&self, job: &Job) -> Result<(), Refusal> {
        if self.is_administrator() { Ok(()) } else { self.may_act_as_owner_of(job) }
    }

    pub fn may_visit(&self, job: &Job, access: Access) -> Result<(), Refusal> {
        match access {
            Access::Run | Access::Exchange => Err(Refusal::Denied("tasks are started by creating a step".into())),
            Access::Measure => self.may_look_into(job),
            Access::Watch | Access::Files => self.may_act_as_owner_of(job),
        }
    }

    /// Not even an administrator runs a step as someone else.
    pub fn may_act_as_owner_of(&self, job: &Job) -> Result<(), Refusal> {
        // The node that runs an administrator's script already acts for them within that job.
        let runs_the_script =
            self.node.as_ref().is_some_and(|node| job.script_node() == Some(node) && job.share_on(node).is_some());
        match self.standing {
            _ if !self.user.is(&job.owner) => Err(Refusal::Denied(format!("the job belongs to {}", job.owner.name))),
            Standing::Unproven if !runs_the_script => Err(self.refusal("")),
            _ => Ok(()),
        }
    }

    pub fn may_change_nodes(&self, change: &NodeChange) -> Result<(), Refusal> {
        let is_own_node = change.nodes.iter().all(|node| Some(node) == self.node.as_ref());
        match change.edit {
            NodeEdit::Drain(_) | NodeEdit::DrainItself(_) | NodeEdit::Resume | NodeEdit::ResumeItself
                if is_own_node && self.is_keeper =>
            {
                Ok(())
            }
            _ => self.may_administer("change a node"),
        }
    }

    pub fn may_administer(&self, deed: &str) -> Result<(), Refusal> {
        if self.is_administrator() { Ok(()) } else { Err(self.refusal(deed)) }
    }

    fn refusal(&self, deed: &str) -> Refusal {
        Refusal::Denied(match (&self.node, self.standing) {
            (Some(node), Standing::Unproven) => {
                format!(
                    "{} is accepted only on the controller's host and on admin_hosts, and {node} is neither",
                    self.user.name
                )
            }
            _ => format!("only an administrator may {deed}"),
        })
    }
}
