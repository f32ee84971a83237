//! PMI-1 and PMI-2 for the ranks of one node: a store of keys that barriers share among all nodes. It does no I/O.

use std::collections::HashMap;

use drover_model::mpi::{Abort, Placement, Query, Service};
use drover_model::tasks::TaskEvent;
use drover_model::text::joined;
use drover_model::variables::{pack, unpack};

use super::wire::{Message, Version};

const LONGEST_VALUE: usize = 1024;
/// What the ranks of one node may store, in bytes.
const ROOM: usize = 256 << 20;
/// Each entry counts for this much besides its text.
const OVERHEAD: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Reply(u32, Message),
    Tell(TaskEvent),
    /// All of the node's ranks wait, and bring these keys and values.
    Fence(Vec<u8>),
    /// The first node keeps the names of services.
    AskFirstNode(u32, Query),
}

pub struct Store {
    name: String,
    size: u32,
    local_size: usize,
    keys: HashMap<String, String>,
    node_keys: HashMap<String, String>,
    services: HashMap<String, String>,
    used: usize,
    /// Stored since the last barrier.
    news: Vec<u8>,
    /// The ranks whose reply is owed, each with its request.
    waiting: HashMap<u32, (Version, Message)>,
    at_barrier: Vec<u32>,
}

impl Store {
    pub fn new(name: String, placement: &Placement, local_size: usize) -> Store {
        let runs = placement.runs.iter().map(|run| format!("({},{},{})", run.first, run.nodes, run.each));
        // Without it, MPICH has the ranks compare their host names.
        let mapping = Some(format!("(vector,{})", joined(runs, ","))).filter(|text| text.len() < LONGEST_VALUE);
        Store {
            name,
            size: placement.tasks,
            local_size,
            keys: mapping.map(|text| ("PMI_process_mapping".into(), text)).into_iter().collect(),
            node_keys: HashMap::new(),
            services: HashMap::new(),
            used: 0,
            news: Vec::new(),
            waiting: HashMap::new(),
            at_barrier: Vec::new(),
        }
    }

    /// A rank sends its next request only after the reply to the last.
    pub fn handle(&mut self, rank: u32, version: Version, request: Message) -> Vec<Effect> {
        let reply = |succeeded: bool| response(version, &request, succeeded);
        let (key, value) = (request.get("key"), request.get("value"));
        let service = || request.get(if version == Version::One { "service" } else { "name" }).to_owned();
        let answer = match request.command.as_str() {
            "init" => {
                let (major, minor) = if request.get("pmi_version") == "2" { (2, 0) } else { (1, 1) };
                let answer = reply(true).with("pmi_version", major).with("pmi_subversion", minor);
                return vec![Effect::Tell(TaskEvent::Joined(rank)), Effect::Reply(rank, answer)];
            }
            "finalize" => return vec![Effect::Tell(TaskEvent::Finalized(rank)), Effect::Reply(rank, reply(true))],
            "abort" => return vec![Effect::Tell(TaskEvent::Aborted(abort(rank, &request)))],
            "fullinit" => {
                let versions = reply(true).with("pmi-version", 2).with("pmi-subversion", 0);
                let place = versions.with("rank", rank).with("size", self.size).with("appnum", 0);
                place.with("debugged", "FALSE").with("pmiverbose", "FALSE")
            }
            "get_maxes" => {
                reply(true).with("kvsname_max", 256).with("keylen_max", 64).with("vallen_max", LONGEST_VALUE)
            }
            "get_appnum" => reply(true).with("appnum", 0),
            "get_universe_size" => reply(true).with("size", self.size),
            "get_my_kvsname" => reply(true).with("kvsname", &self.name),
            "job-getid" => reply(true).with("jobid", &self.name),
            "put" | "kvs-put" if self.make_room(key, value) => {
                self.news.extend(pack([key, value]));
                self.keys.insert(key.into(), value.into());
                reply(true)
            }
            "info-getjobattr" if key == "universeSize" => found(version, &request, Some(&self.size.to_string())),
            "get" | "kvs-get" | "info-getjobattr" => found(version, &request, self.keys.get(key)),
            "info-putnodeattr" if self.make_room(key, value) => {
                self.node_keys.insert(key.into(), value.into());
                let waited =
                    self.waiting.extract_if(|_, (_, it)| it.command == "info-getnodeattr" && it.get("key") == key);
                let woken =
                    waited.map(|(rank, (version, it))| Effect::Reply(rank, found(version, &it, Some(&value.into()))));
                return woken.chain([Effect::Reply(rank, reply(true))]).collect();
            }
            "info-getnodeattr" if request.get("wait") == "TRUE" && !self.node_keys.contains_key(key) => {
                return self.defer(rank, version, request, None);
            }
            "info-getnodeattr" => found(version, &request, self.node_keys.get(key)),
            "barrier_in" | "kvs-fence" => {
                self.at_barrier.push(rank);
                let fence =
                    (self.at_barrier.len() == self.local_size).then(|| Effect::Fence(std::mem::take(&mut self.news)));
                return self.defer(rank, version, request, fence);
            }
            "publish_name" | "name-publish" => {
                let query = Query::Publish(Service { name: service(), port: request.get("port").into() });
                return self.defer(rank, version, request, Some(Effect::AskFirstNode(rank, query)));
            }
            "lookup_name" | "name-lookup" | "unpublish_name" | "name-unpublish" => {
                let query = if request.command.contains("lookup") {
                    Query::LookUp(service())
                } else {
                    Query::Withdraw(service())
                };
                return self.defer(rank, version, request, Some(Effect::AskFirstNode(rank, query)));
            }
            _ => reply(false),
        };
        vec![Effect::Reply(rank, answer)]
    }

    fn defer(&mut self, rank: u32, version: Version, request: Message, effect: Option<Effect>) -> Vec<Effect> {
        self.waiting.insert(rank, (version, request));
        effect.into_iter().collect()
    }

    fn make_room(&mut self, key: &str, value: &str) -> bool {
        self.used = self.used.saturating_add(key.len() + value.len() + OVERHEAD);
        self.used <= ROOM
    }

    /// Every node has come to the barrier, with these keys and values.
    pub fn release(&mut self, data: &[u8]) -> Vec<Effect> {
        let mut texts = unpack(data).map(|text| String::from_utf8_lossy(text).into_owned());
        self.keys.extend(std::iter::from_fn(|| texts.next().zip(texts.next())));
        std::mem::take(&mut self.at_barrier)
            .into_iter()
            .filter_map(|rank| self.resume(rank, Some(Vec::new())))
            .collect()
    }

    /// With the first node's answer, or the end of a barrier.
    pub fn resume(&mut self, rank: u32, answer: Option<Vec<u8>>) -> Option<Effect> {
        let (version, request) = self.waiting.remove(&rank)?;
        let reply = response(version, &request, answer.is_some());
        let port = answer
            .filter(|_| request.command.contains("lookup"))
            .map(|port| String::from_utf8_lossy(&port).into_owned());
        let keys: &[&str] = if version == Version::One { &["port"] } else { &["port", "value"] };
        let reply = port
            .iter()
            .flat_map(|port| keys.iter().map(move |key| (key, port)))
            .fold(reply, |it, (key, port)| it.with(key, port));
        Some(Effect::Reply(rank, reply))
    }

    /// On the first node.
    pub fn keep_services(&mut self, query: Query) -> Option<Vec<u8>> {
        match query {
            Query::Publish(Service { name, port })
                if !self.services.contains_key(&name) && self.make_room(&name, &port) =>
            {
                self.services.insert(name, port);
                Some(Vec::new())
            }
            Query::LookUp(name) => self.services.get(&name).map(|port| port.clone().into_bytes()),
            Query::Withdraw(name) => self.services.remove(&name).map(|_| Vec::new()),
            Query::Publish(_) | Query::DataOf(_) => None,
        }
    }
}

fn response(version: Version, request: &Message, succeeded: bool) -> Message {
    let name = request.command.as_str();
    let response = Message::new(match (version, name) {
        (Version::Two, _) => format!("{name}-response"),
        (_, "init") => "response_to_init".into(),
        (_, "finalize") => "finalize_ack".into(),
        (_, "barrier_in") => "barrier_out".into(),
        _ => {
            name.strip_prefix("get_").map_or_else(|| format!("{}_result", name.trim_end_matches("_name")), String::from)
        }
    });
    let response = match request.get("thrid") {
        "" => response,
        thread => response.with("thrid", thread),
    };
    match (succeeded, version) {
        (true, _) => response.with("rc", 0),
        (false, Version::One) => response.with("rc", -1).with("msg", "not_found_or_not_supported"),
        (false, Version::Two) => response.with("rc", -1).with("errmsg", "not found, or not supported"),
    }
}

fn found(version: Version, request: &Message, value: Option<&String>) -> Message {
    match (version, value) {
        (Version::One, Some(value)) => response(version, request, true).with("value", value),
        (Version::One, None) => response(version, request, false),
        (Version::Two, Some(value)) => response(version, request, true).with("found", "TRUE").with("value", value),
        (Version::Two, None) => response(version, request, true).with("found", "FALSE"),
    }
}

/// Only PMI-1 has a place for the status.
fn abort(rank: u32, request: &Message) -> Abort {
    let message = ["msg", "message", "error_msg"].map(|key| request.get(key)).concat();
    super::called_abort(rank, request.get("exitcode").parse().unwrap_or(1), &message)
}
