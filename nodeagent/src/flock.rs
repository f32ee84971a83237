//! The agent's dealings with its shepherds: starting them, adopting them, and noticing when one is lost.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use drover_model::binding::Cpu;
use drover_model::hang::PulseRequest;
use drover_model::link::{Command, Launch, Progress};
use drover_model::tasks::{Assignment, ToShepherd};
use drover_model::{AttemptId, Cause, NodeName, variables};
use drover_proto::Message;
use drover_transport::{now, socket};
use nix::libc::SIGKILL;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::process::Child;
use tokio::sync::{Mutex, mpsc};
use tokio::task::spawn_blocking;

use crate::binding::Ledger;
use crate::binding::topology::Topology;
use crate::cgroups::Territory;
use crate::core::Event;
use crate::idle::{IdleShepherds, Line};
use crate::meter::Meter;
use crate::pulse::Patient;
use crate::spool::{PRIVATE_TMP, RESULT, SOCKET, Spool};
use crate::{Events, accounts, frames, processes};

/// The site's own setting was lost with their shepherd.
const ORPHANS_UNKILLABLE_AFTER: Duration = Duration::from_secs(60);

/// What all of a node's shepherds have in common.
pub struct Pasture {
    pub node: NodeName,
    pub state_dir: PathBuf,
    pub gateway: String,
    pub commands: String,
    pub events: Events,
    pub meter: Meter,
    pub territory: Territory,
}

struct Shared {
    pasture: Pasture,
    spool: Spool,
    owns_cpus: bool,
    spawner: Mutex<Option<Child>>,
    idle: IdleShepherds,
}

pub struct Flock {
    shared: Arc<Shared>,
    shepherds: HashMap<AttemptId, mpsc::UnboundedSender<Command>>,
    cpus: Ledger<AttemptId>,
}

/// What a new shepherd is given.
type Charge = (Launch, Vec<Cpu>);

impl Flock {
    pub async fn new(pasture: Pasture, topology: Topology) -> io::Result<Flock> {
        let shared = Shared {
            spool: Spool::of(&pasture.state_dir),
            pasture,
            owns_cpus: topology.is_own,
            spawner: Mutex::default(),
            idle: IdleShepherds::default(),
        };
        *shared.spawner.lock().await = Some(shared.start_spawner().await?);
        Ok(Flock { shared: Arc::new(shared), shepherds: HashMap::new(), cpus: Ledger::new(topology.cpus) })
    }

    /// The attempt gets CPUs that no live one has.
    pub fn start(&mut self, attempt: AttemptId, launch: Launch, is_live: impl Fn(&AttemptId) -> bool) {
        self.cpus.keep_only(is_live);
        let cpus = match self.shared.owns_cpus {
            true => self.cpus.give_from(attempt, launch.cpus, &launch.devices.numa_cpus, launch.time_left.is_suspended),
            false => self.cpus.cpus().into(),
        };
        self.tend(attempt, Some((launch, cpus)));
    }

    /// Takes over the shepherd that an earlier agent started.
    pub fn adopt(&mut self, attempt: AttemptId) {
        self.cpus.record(attempt, self.shared.spool.cpus(attempt), false);
        self.tend(attempt, None);
    }

    fn tend(&mut self, attempt: AttemptId, launch: Option<Charge>) {
        let (commands, queued) = mpsc::unbounded_channel();
        self.shepherds.insert(attempt, commands);
        tokio::spawn(self.shared.clone().accompany(attempt, launch, queued));
    }

    pub fn tell(&mut self, attempt: AttemptId, command: Command) {
        // The controller gives a suspended job's CPUs to others.
        if let Command::SetTimeLeft(time_left) = &command {
            self.cpus.set_shared(&attempt, time_left.is_suspended);
        }
        let is_last = command == Command::Release;
        if let Some(shepherd) = self.shepherds.get(&attempt) {
            shepherd.send(command).ok();
        }
        if is_last {
            self.shepherds.remove(&attempt);
        }
    }

    pub fn evict_all(&self) {
        let shepherds = self.shepherds.keys().filter_map(|attempt| self.shared.spool.shepherd(*attempt));
        processes::signal(shepherds, nix::libc::SIGTERM);
    }

    /// For jobs of which the spool has no record.
    pub async fn kill_all_jobs(&self) {
        self.shared.kill_marked_processes(None).await;
    }

    pub fn take_pulse(&self, attempt: AttemptId, request: PulseRequest) {
        let Pasture { node, meter, events, .. } = &self.shared.pasture;
        let patient = Patient { node: node.clone(), attempt, spool: self.shared.spool.clone(), meter: meter.clone() };
        let events = events.clone();
        tokio::spawn(async move { events.send(Event::Pulse(patient.pulse(request).await)) });
    }

    pub fn inspect_fabric_use(&self, attempt: AttemptId) {
        let shared = self.shared.clone();
        spawn_blocking(move || {
            let mut processes = shared.spool.shepherd(attempt).into_iter().flat_map(processes::descendants);
            if processes.any(|process| processes::holds_rdma_device(process.pid)) {
                shared.pasture.events.send(Event::UsesFabric(attempt));
            }
        });
    }
}

type Commands = mpsc::UnboundedReceiver<Command>;

impl Shared {
    async fn accompany(self: Arc<Self>, attempt: AttemptId, launch: Option<Charge>, mut commands: Commands) {
        let (cgroup, dir) = (self.pasture.territory.of_attempt(attempt), self.spool.dir(attempt));
        let outcome = self.follow(attempt, launch, &mut commands).await;
        // A shepherd that has seen its attempt through has left nothing.
        if let Some(cgroup) = cgroup {
            spawn_blocking(move || cgroup.destroy()).await.ok();
        }
        if let Err(last) = outcome {
            self.kill_marked_processes(Some(attempt)).await;
            let link = dir.join(PRIVATE_TMP);
            spawn_blocking(move || std::fs::read_link(link).map(|store| crate::shepherd::remove_private_tmp(&store)))
                .await
                .ok();
            let last = self.pasture.meter.complete(attempt, last).await;
            self.pasture.events.send(Event::Unattended(attempt, last));
            while commands.recv().await.is_some() {}
        }
        self.pasture.meter.forget(attempt);
        if dir.exists() {
            spawn_blocking(move || std::fs::remove_dir_all(dir));
        }
    }

    /// Returns once the shepherd has been released, or with what is known of an attempt that has none.
    async fn follow(
        &self,
        attempt: AttemptId,
        launch: Option<Charge>,
        commands: &mut Commands,
    ) -> Result<(), Progress> {
        let (mut line, mut greeting) = match launch {
            Some(launch) => self.assign(attempt, launch).await?,
            None => self.adopt(attempt).await?,
        };
        while !self.converse(attempt, line, greeting, commands).await {
            tokio::time::sleep(Duration::from_millis(100)).await;
            (line, greeting) = self.adopt(attempt).await?;
        }
        Ok(())
    }

    async fn assign(&self, attempt: AttemptId, (launch, cpus): Charge) -> Result<(Line, ToShepherd), Progress> {
        let account = accounts::look_up(launch.owner.clone()).await.map_err(|cause| Progress::failed(now(), cause))?;
        self.pasture.meter.open_attempt(attempt, launch.script.is_some()).await;
        let unfit = |error| Progress::unfit(now(), format!("cannot start a shepherd: {error}"));
        let line = match self.idle.take(launch.owner.uid) {
            Some(line) => line,
            None => frames::split(self.call_spawner().await.map_err(unfit)?),
        };
        let Pasture { node, gateway, commands, territory, .. } = &self.pasture;
        let (node, gateway, commands) = (node.clone(), gateway.clone(), commands.clone());
        Ok((
            line,
            ToShepherd::Assign(Box::new(Assignment {
                attempt,
                node,
                launch,
                account,
                cpus,
                owns_cpus: self.owns_cpus,
                gateway,
                commands,
                means: territory.means.clone(),
                cgroup: territory.of_attempt(attempt).map(|cgroup| cgroup.path().to_string_lossy().into()),
            })),
        ))
    }

    async fn adopt(&self, attempt: AttemptId) -> Result<(Line, ToShepherd), Progress> {
        loop {
            match socket::connect(&self.spool.dir(attempt).join(SOCKET)).await {
                Ok(stream) => return Ok((frames::split(stream), ToShepherd::Adopt)),
                Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {
                    let saved = std::fs::read(self.spool.dir(attempt).join(RESULT))
                        .ok()
                        .and_then(|bytes| Progress::from_bytes(&bytes).ok());
                    let lost =
                        || Progress::failed(now(), Cause::NodeFailure("rebooted, or lost the job's shepherd".into()));
                    return Err(saved.filter(|saved| saved.stopped).unwrap_or_else(lost));
                }
                Err(error) => tracing::warn!("cannot reach the shepherd of job {}: {error}", attempt.job),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Says whether the conversation ended with the shepherd's release.
    async fn converse(
        &self,
        attempt: AttemptId,
        (mut reader, mut writer): Line,
        greeting: ToShepherd,
        commands: &mut Commands,
    ) -> bool {
        let owner =
            if let ToShepherd::Assign(assignment) = &greeting { Some(assignment.launch.owner.uid) } else { None };
        // A failed write shows as the end of what there is to read.
        writer.send(greeting).await.ok();
        let mut is_released = false;
        loop {
            tokio::select! {
                progress = reader.next::<Progress>() => match progress {
                    // It has forgotten the attempt, and is ready for another.
                    Some(blank) if is_released && !blank.stopped => {
                        owner.into_iter().zip([(reader, writer)]).for_each(|(uid, line)| self.idle.keep(uid, line));
                        return true;
                    }
                    Some(progress) => {
                        let progress = self.pasture.meter.complete(attempt, progress).await;
                        self.pasture.events.send(Event::Progress(attempt, progress))
                    }
                    None => return is_released,
                },
                Some(command) = commands.recv() => {
                    is_released |= command == Command::Release;
                    writer.send(ToShepherd::Command(command)).await.ok();
                }
            }
        }
    }

    /// The spawner kills a dead shepherd's processes. This waits for that, and covers for a spawner that died too.
    async fn kill_marked_processes(&self, attempt: Option<AttemptId>) {
        let attempt_mark =
            format!("{}={}", variables::ATTEMPT, attempt.map(|it| format!("{it}\0")).unwrap_or_default());
        let marks = [attempt_mark, format!("{}={}\0", variables::GATEWAY, self.pasture.gateway)];
        let (events, began) = (self.pasture.events.clone(), std::time::Instant::now());
        let kill = move || {
            while let marked @ [_, ..] = processes::marked_with(&marks).as_slice() {
                processes::signal(marked.iter().copied(), SIGKILL);
                let stuck = attempt.filter(|_| began.elapsed() >= ORPHANS_UNKILLABLE_AFTER);
                if let Some(attempt) = stuck {
                    events.send(Event::Survivors(attempt, processes::describe_survivors(marked.iter().copied())));
                }
                std::thread::sleep(Duration::from_millis(if stuck.is_some() { 1000 } else { 50 }));
            }
        };
        spawn_blocking(kill).await.ok();
    }

    async fn call_spawner(&self) -> io::Result<UnixStream> {
        let mut spawner = self.spawner.lock().await;
        match socket::connect(&self.spool.spawner_socket()).await {
            Ok(stream) => Ok(stream),
            Err(error) => {
                tracing::warn!("starting a new spawner, as the last does not answer: {error}");
                *spawner = Some(self.start_spawner().await?);
                socket::connect(&self.spool.spawner_socket()).await
            }
        }
    }

    async fn start_spawner(&self) -> io::Result<Child> {
        // This path leads to the running program even after an upgrade has replaced its file.
        let mut command = tokio::process::Command::new("/proc/self/exe");
        command
            .arg0("drover")
            .arg("spawner")
            .arg(&self.pasture.state_dir)
            .env_remove(crate::TOKEN_VARIABLE)
            .current_dir("/");
        let mut spawner = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let pid = spawner.id().ok_or(io::ErrorKind::NotFound)?;
        self.pasture.territory.take_in_spawner(nix::unistd::Pid::from_raw(pid as i32))?;
        let ready = spawner.stdout.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.read_u8().await;
        ready.map(|_| spawner).map_err(|_| io::Error::other("the spawner did not start"))
    }
}
