//! PMIx, through the server half of the system's libpmix, which is loaded when a rank first connects.

#[allow(unsafe_code)]
mod callbacks;
#[allow(unsafe_code)]
mod library;
#[allow(unsafe_code)]
mod lock;
mod types;

use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

pub use callbacks::{Call, Delivery};
use drover_model::NodeName;
use drover_model::tasks::{Credential, TaskEvent};
use drover_model::text::joined;
use drover_model::variables::{Variables, unpack};
use library::Library;
pub use library::prepare_process;
pub use lock::Key;
use tempfile::TempDir;
use types::{Info, Process};

use super::{Event, Events, world_name};

const LIBRARY: &str = drover_model::checkup::PMIX_LIBRARY;
const SERVER_NAME: &str = "drover-server";
/// A client takes the newest of these that it knows, and concludes from it what the server understands.
const ADDRESS_VARIABLES: [&str; 5] =
    ["PMIX_SERVER_URI41", "PMIX_SERVER_URI4", "PMIX_SERVER_URI3", "PMIX_SERVER_URI21", "PMIX_SERVER_URI2"];

/// The step, and this node's place in it.
pub struct Site {
    pub credential: Credential,
    pub nodes: Vec<NodeName>,
    pub node_of_rank: Vec<u32>,
    pub environment: Rc<[u8]>,
}

/// What `PMIx_server_setup_fork` would tell a rank, had the server been started. Without a server, it is all unset.
pub fn client_variables(variables: &mut Variables, server: Option<(SocketAddr, &Credential, u32)>) {
    let mut set = |name: &str, value: &dyn Fn(SocketAddr, &Credential, u32) -> String| {
        variables.set_or_remove(name, server.map(|(address, credential, rank)| value(address, credential, rank)));
    };
    for name in ADDRESS_VARIABLES {
        set(name, &|address, credential, _| format!("{SERVER_NAME}.{};tcp4://{address}", credential.node_index));
    }
    set("PMIX_NAMESPACE", &|_, credential, _| world_name(credential));
    set("PMIX_RANK", &|_, _, rank| rank.to_string());
    set("PMIX_HOSTNAME", &|_, credential, _| credential.node.to_string());
    set("PMIX_SECURITY_MODE", &|_, _, _| "native".into());
    set("PMIX_GDS_MODULE", &|_, _, _| "hash".into());
    set("PMIX_BFROP_BUFFER_TYPE", &|_, _, _| "PMIX_BFROP_BUFFER_NON_DESC".into());
}

pub struct Pmix {
    library: Library,
    name: String,
    pub address: SocketAddr,
    /// `None` on a kernel that cannot lock the port.
    pub key: Option<Key>,
    _scratch: TempDir,
}

impl Pmix {
    /// At most once in a process.
    pub fn start(site: &Site, events: Events) -> Result<Pmix, String> {
        let advice = "install it (libpmix2 on Debian), or start the program with mpirun";
        let library =
            Library::open(candidates(site)).map_err(|why| format!("cannot load {LIBRARY} ({why}); {advice}"))?;
        // Containers share /tmp with their host. Several nodes on one host must not share this.
        let scratch = tempfile::Builder::new().prefix("drover-pmix-").tempdir_in("/tmp");
        let scratch = scratch.map_err(|error| format!("cannot make a directory in /tmp: {error}"))?;
        let (name, dir) = (world_name(&site.credential), scratch.path().display().to_string());
        library.start_server(events.clone(), &server_settings(site, &dir))?;
        library.register_world(&name, site.credential.ranks.len(), &world_settings(site, &name, &dir))?;
        site.credential.ranks.iter().try_for_each(|rank| library.register_rank(&Process::new(&name, *rank)))?;
        let variables =
            library.variables_for(&Process::new(&name, site.credential.ranks.first().copied().unwrap_or(0)))?;
        let address = variables
            .iter()
            .find_map(|entry| entry.strip_prefix("PMIX_SERVER_URI4=")?.rsplit_once("://")?.1.parse().ok());
        let address = address.ok_or_else(|| format!("{LIBRARY} is older than version 4, or listens on no TCP port"))?;
        let key = match Key::lock(address) {
            Ok(key) => Some(key),
            Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => {
                return Err(format!("another program has connected to the port of {LIBRARY}"));
            }
            Err(error) => {
                let node = &site.credential.node;
                let notice = format!("srun: warning: {node}: cannot close the PMIx port to other users: {error}");
                events.send(Event::Pmix(Call::News(TaskEvent::Notice(notice), None)));
                None
            }
        };
        Ok(Pmix { library, name, address, key, _scratch: scratch })
    }

    /// Its answer comes as `Call::Found`, once the rank has given its data.
    pub fn find(&self, rank: u32, asking_node: u32, question: u64) {
        self.library.request_data(&Process::new(&self.name, rank), asking_node, question);
    }
}

/// The system's, or else the one that came with the user's own MPI.
fn candidates(site: &Site) -> Vec<OsString> {
    let directories = |variable: &[u8], beside: &'static str| {
        let list = unpack(&site.environment).find_map(|entry| entry.strip_prefix(variable)).unwrap_or_default();
        let absolute = std::env::split_paths(OsStr::from_bytes(list)).filter(|dir| dir.is_absolute());
        absolute.map(|dir| dir.join(beside).join(LIBRARY).into()).collect::<Vec<OsString>>()
    };
    [vec![Path::new(LIBRARY).into()], directories(b"LD_LIBRARY_PATH=", ""), directories(b"PATH=", "../lib")].concat()
}

fn server_settings(site: &Site, dir: &str) -> Vec<Info> {
    vec![
        Info::text("pmix.srv.nspace", SERVER_NAME),
        Info::rank("pmix.srv.rank", site.credential.node_index),
        Info::text("pmix.hname", site.credential.node.as_str()),
        Info::flag("pmix.fqdn", true),
        // Otherwise every rank explores the machine for itself.
        Info::flag("pmix.srvr.share", true),
        Info::text("pmix.srvr.tmpdir", dir),
        Info::text("pmix.sys.tmpdir", dir),
    ]
}

/// libpmix works out each rank's node and its place there from the two maps.
fn world_settings(site: &Site, name: &str, dir: &str) -> Vec<Info> {
    let (own, size) = (&site.credential.ranks, site.node_of_rank.len() as u32);
    let mut ranks_by_node = vec![Vec::new(); site.nodes.len()];
    for (node, rank) in site.node_of_rank.iter().zip(0u32..) {
        ranks_by_node.get_mut(*node as usize).into_iter().for_each(|ranks| ranks.push(rank));
    }
    vec![
        Info::text("pmix.jobid", name),
        Info::count("pmix.job.size", size),
        Info::count("pmix.max.size", size),
        Info::count("pmix.univ.size", size),
        Info::count("pmix.job.napps", 1),
        Info::count("pmix.appnum", 0),
        Info::flag("pmix.spawned", false),
        Info::text("pmix.nmap", &joined(&site.nodes, ",")),
        Info::text("pmix.pmap", &joined(ranks_by_node.iter().map(|ranks| joined(ranks, ",")), ";")),
        Info::text("pmix.lpeers", &joined(own, ",")),
        Info::count("pmix.local.size", own.len() as u32),
        Info::count("pmix.node.size", own.len() as u32),
        Info::rank("pmix.lldr", own.first().copied().unwrap_or(0)),
        Info::text("pmix.tmpdir", dir),
        Info::text("pmix.nsdir", dir),
        Info::flag("pmix.tdir.rmclean", true),
    ]
}
