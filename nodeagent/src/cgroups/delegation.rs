//! Finds the cgroup that is the agent's to manage, and makes it ready for jobs. Nothing is written before that is certain.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fs, io};

use drover_model::containment::{Lack, Means};
use drover_model::{AttemptId, NodeName};
use nix::libc;
use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, statfs};
use nix::unistd::{AccessFlags, Pid, access};

use super::{Cgroup, FOR_CHILDREN, PROCESSES, devices};
use crate::spool::Spool;

const DAEMONS: &str = "daemons";
const CONTROLLERS: &str = "cgroup.controllers";
const OPTIONAL_CONTROLLERS: [(&str, Lack); 3] =
    [("cpuset", Lack::Cpuset), ("cpu", Lack::Quota), ("pids", Lack::ProcessLimit)];
/// Ten times a job's, so that heartbeats get through on a node whose CPUs are all busy.
const WEIGHT_OF_DAEMONS: u32 = 1000;
const FEWEST_PROCESSES_PER_CPU: u64 = 64;

const DELEGATE: &str =
    "Run the agent in a systemd unit with Delegate=yes, as `drover join` arranges, or name a cgroup with --cgroup.";

/// `drover agent --cgroup`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CgroupChoice {
    /// The agent's own, if there is a sign that it is delegated.
    Auto,
    /// The agent's own, on the administrator's word.
    Own,
    None,
    Named(PathBuf),
    /// That of this systemd unit, in the agent's own slice, if the host has cgroup v2.
    Unit(String),
}

impl FromStr for CgroupChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "auto" => Ok(CgroupChoice::Auto),
            "own" => Ok(CgroupChoice::Own),
            "none" => Ok(CgroupChoice::None),
            _ if text.starts_with('/') => Ok(CgroupChoice::Named(text.into())),
            _ if text.ends_with(".service") && !text.contains('/') => Ok(CgroupChoice::Unit(text.into())),
            _ => Err(
                "expected auto, own, none, or a directory such as /sys/fs/cgroup/drover or a unit such as drover-jobs.service",
            ),
        }
    }
}

/// Why there is no cgroup, and what to do.
struct Obstacle(String, &'static str);

/// The part of the delegated cgroup that is one agent's. Several agents may share that cgroup.
#[derive(Clone)]
pub struct Territory {
    pub means: Means,
    /// It ends the name of each of this agent's jobs.
    mark: String,
}

impl Territory {
    /// A cgroup that was asked for and cannot be used is an error.
    pub fn claim(choice: &CgroupChoice, node: &NodeName, state_dir: &Path, cpus: u32) -> anyhow::Result<Territory> {
        let claimed = find(choice).and_then(|cgroup| {
            check(&cgroup)?;
            prepare(&cgroup, cpus).map_err(|error| Obstacle(error.to_string(), DELEGATE))
        });
        let mut means = match (claimed, choice) {
            (Ok(means), _) => means,
            (Err(Obstacle(why, _)), CgroupChoice::Own | CgroupChoice::Named(_)) => anyhow::bail!("--cgroup: {why}"),
            (Err(Obstacle(why, remedy)), _) => {
                tracing::info!("jobs are watched and not put in cgroups: {why}");
                Means { obstacle: Some(why), remedy: Some(remedy.into()), ..Means::default() }
            }
        };
        means.lacks.extend((!may_mount()).then_some(Lack::Mounting));
        let state_dir = state_dir.canonicalize()?;
        let digest = ring::digest::digest(&ring::digest::SHA256, state_dir.as_os_str().as_bytes());
        let key = drover_transport::tls::hex(&digest.as_ref()[..4]);
        Ok(Territory { means, mark: format!("_{node}_{key}") })
    }

    fn root(&self) -> Option<Cgroup> {
        self.means.cgroup.as_ref().map(Cgroup::at)
    }

    pub fn of_attempt(&self, attempt: AttemptId) -> Option<Cgroup> {
        Some(self.root()?.child(&format!("job_{attempt}{}", self.mark)))
    }

    /// An agent may live outside, but its shepherds then still outlast its unit.
    pub fn take_in_spawner(&self, spawner: Pid) -> io::Result<()> {
        self.root().map_or(Ok(()), |root| root.child(DAEMONS).take_in(spawner))
    }

    /// Destroys the cgroups of this agent's attempts of which the spool has no record.
    pub fn sweep(&self, spool: &Spool) {
        for cgroup in self.root().iter().flat_map(Cgroup::children) {
            let attempt = cgroup.name().strip_prefix("job_").and_then(|name| name.strip_suffix(&self.mark));
            if attempt.and_then(|text| text.parse().ok()).is_some_and(|attempt| !spool.dir(attempt).exists()) {
                cgroup.destroy();
            }
        }
    }
}

fn find(choice: &CgroupChoice) -> Result<Cgroup, Obstacle> {
    const BOOT: &str = "Boot the host with cgroup v2 alone: systemd.unified_cgroup_hierarchy=1, or cgroup_no_v1=all.";
    match choice {
        CgroupChoice::None => return Err(Obstacle("the agent was started with --cgroup=none".into(), DELEGATE)),
        CgroupChoice::Named(path) => {
            let real = path.canonicalize().map_err(|error| format!("cannot open {}: {error}", path.display()));
            return real.map(Cgroup).map_err(|why| Obstacle(why, DELEGATE));
        }
        CgroupChoice::Auto | CgroupChoice::Own | CgroupChoice::Unit(_) => {}
    }
    let read = |file| fs::read(file).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).unwrap_or_default();
    let memberships = read("/proc/self/cgroup");
    let is_of_memory =
        |line: &str| line.split(':').nth(1).is_some_and(|names| names.split(',').any(|it| it == "memory"));
    if memberships.lines().any(is_of_memory) {
        return Err(Obstacle("the host's memory controller belongs to cgroup v1".into(), BOOT));
    }
    let (mount, own) = locate(&read("/proc/self/mountinfo"), &memberships)
        .ok_or_else(|| Obstacle("no cgroup v2 file system shows the agent's cgroup".into(), BOOT))?;
    if let CgroupChoice::Unit(unit) = choice {
        let beside = Some(own.with_file_name(unit)).filter(|cgroup| cgroup.is_dir());
        return beside
            .map(Cgroup)
            .ok_or_else(|| Obstacle(format!("{unit} does not run in the agent's slice"), DELEGATE));
    }
    // An earlier agent, or systemd's DelegateSubgroup, has put this process there.
    let own = own.parent().filter(|_| own != mount && own.ends_with(DAEMONS)).unwrap_or(&own);
    // The root of the whole hierarchy has no `cgroup.events`, and that of a container which runs systemd is systemd's.
    let is_containers_root =
        own == mount && own.join("cgroup.events").exists() && !Path::new("/run/systemd/system").exists();
    match *choice == CgroupChoice::Own || is_containers_root || is_marked_as_delegated(own) {
        true => Ok(Cgroup::at(own)),
        false => Err(Obstacle(format!("the agent's cgroup, {}, is not delegated to it", own.display()), DELEGATE)),
    }
}

/// The mount point of cgroup v2, and the directory there of a process's cgroup.
fn locate(mountinfo: &str, memberships: &str) -> Option<(PathBuf, PathBuf)> {
    let own = Path::new(memberships.lines().find_map(|line| line.strip_prefix("0::"))?);
    let unescaped = |field: &str| PathBuf::from(field.replace("\\040", " ").replace("\\134", "\\"));
    // A later mount hides an earlier one.
    mountinfo.lines().rev().find_map(|line| {
        let (fields, _) = line.split_once(" - cgroup2 ")?;
        let mut fields = fields.split(' ').skip(3).map(unescaped);
        let (root, mount) = (fields.next()?, fields.next()?);
        let below = own.strip_prefix(root).ok().filter(|below| !below.starts_with(".."))?;
        Some((mount.clone(), mount.components().chain(below.components()).collect()))
    })
}

/// systemd marks the cgroup of a unit that has `Delegate=yes`. Only root can read the first of the marks.
#[allow(unsafe_code)]
fn is_marked_as_delegated(cgroup: &Path) -> bool {
    let Ok(path) = CString::new(cgroup.as_os_str().as_bytes()) else { return false };
    let is_set = |name: &CStr| {
        let mut value = 0u8;
        // SAFETY: both strings end in a NUL, and the kernel writes at most the one byte that it is offered.
        let length = unsafe { libc::getxattr(path.as_ptr(), name.as_ptr(), (&raw mut value).cast(), 1) };
        length == 1 && value == b'1'
    };
    is_set(c"trusted.delegate") || is_set(c"user.delegate")
}

fn offers(cgroup: &Cgroup, controller: &str) -> bool {
    cgroup.read(CONTROLLERS).split_whitespace().any(|name| name == controller)
}

fn check(cgroup: &Cgroup) -> Result<(), Obstacle> {
    let path = cgroup.path();
    let refuse = |why: &str, remedy| Err(Obstacle(format!("{} {why}", path.display()), remedy));
    if !statfs(path).is_ok_and(|found| found.filesystem_type() == CGROUP2_SUPER_MAGIC) || !cgroup.has(PROCESSES) {
        return refuse("is not a cgroup of version 2", DELEGATE);
    }
    if !cgroup.has("cgroup.events") {
        return refuse("is the root of all cgroups, which is nobody's alone", DELEGATE);
    }
    if ["", PROCESSES, FOR_CHILDREN].iter().any(|file| access(&path.join(file), AccessFlags::W_OK).is_err()) {
        return refuse("is not writable for the agent", "Give it to the agent's user, or mount it writable.");
    }
    match offers(cgroup, "memory") {
        true => Ok(()),
        false => refuse("has no memory controller", "Enable that in the cgroup.subtree_control of its parent."),
    }
}

fn prepare(cgroup: &Cgroup, cpus: u32) -> io::Result<Means> {
    const TRIES: u32 = 50;
    let (present, absent): (Vec<_>, Vec<_>) = OPTIONAL_CONTROLLERS.into_iter().partition(|it| offers(cgroup, it.0));
    let controllers: Vec<&str> = present.iter().map(|(name, _)| *name).chain(["memory"]).collect();
    let daemons = cgroup.child(DAEMONS).create()?;
    // A cgroup cannot hand controllers down while it holds processes itself, and those may be forking.
    for tries_left in (0..TRIES).rev() {
        cgroup.processes().into_iter().for_each(|pid| drop(daemons.take_in(pid)));
        match cgroup.hand_down(&controllers) {
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy && tries_left > 0 => {
                std::thread::sleep(std::time::Duration::from_millis(10))
            }
            outcome => {
                outcome?;
                break;
            }
        }
    }
    daemons.set("cpu.weight", WEIGHT_OF_DAEMONS).ok();

    let has_swap = nix::sys::sysinfo::sysinfo().is_ok_and(|figures| figures.swap_total() > 0);
    let of_kernel = [
        (has_swap && !daemons.has("memory.swap.max"), Lack::SwapLimit),
        (!daemons.has("memory.peak"), Lack::Peak),
        (!devices::can_filter(cgroup), Lack::DeviceFilter),
    ];
    let of_kernel = of_kernel.into_iter().filter_map(|(is_lacking, lack)| is_lacking.then_some(lack));
    let path = cgroup.path().to_str().ok_or_else(|| io::Error::other("the cgroup's path is not valid UTF-8"))?;
    Ok(Means {
        cgroup: Some(path.into()),
        lacks: absent.into_iter().map(|(_, lack)| lack).chain(of_kernel).collect(),
        processes_per_cpu: processes_per_cpu(cgroup, cpus),
        ..Means::default()
    })
}

/// Jobs share three quarters of what the kernel and the cgroups above allow, so that none can take another's.
fn processes_per_cpu(cgroup: &Cgroup, cpus: u32) -> u32 {
    let of_kernel = ["pid_max", "threads-max"].map(|name| Path::new("/proc/sys/kernel").join(name));
    let files = cgroup.path().ancestors().map(|above| above.join("pids.max")).chain(of_kernel);
    let most = files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse::<u32>().ok()).min();
    (u64::from(most.unwrap_or(1 << 15)) * 3 / 4 / u64::from(cpus.max(1))).max(FEWEST_PROCESSES_PER_CPU) as u32
}

fn may_mount() -> bool {
    const CAP_SYS_ADMIN: u32 = 21;
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> CAP_SYS_ADMIN & 1 == 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_is_found_only_in_a_mount_that_shows_it() {
        let found = |root: &str, own: &str| {
            let mounts = format!(
                "20 1 0:1 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n\
                 21 1 0:2 {root} /my\\040cgroups rw shared:4 - cgroup2 cgroup2 rw\n"
            );
            locate(&mounts, &format!("1:cpu:/other\n0::{own}\n")).map(|(_, own)| own.display().to_string())
        };
        assert_eq!(found("/", "/system.slice/a.service").unwrap(), "/my cgroups/system.slice/a.service");
        assert_eq!(found("/docker/1", "/docker/1").unwrap(), "/my cgroups");
        assert_eq!(found("/docker/1", "/docker/12"), None);
        // The mount, or the process, is outside the cgroup namespace.
        assert_eq!(found("/..", "/"), None);
        assert_eq!(found("/", "/../other"), None);
    }
}
