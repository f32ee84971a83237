//! Counts the RDMA bytes of the node's attempts and steps, by reading the ports as each starts and ends.
//!
//! A driver may hang, so the ports are read on a thread that nobody waits long for. The ledger is kept in the spool,
//! where the next agent finds it.

use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use drover_fabric::{Ledger, Sysfs};
use drover_model::link::Progress;
use drover_model::probe::{Depth, ProbeStart};
use drover_model::{AttemptId, StepId, Traffic};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(3);
/// At most so much is lost when a counter is reset.
const INTERVAL: Duration = Duration::from_secs(10);
/// For a probe's last packets to be counted. The kernel also keeps some counters in a cache for 10 ms.
const SETTLING: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Meter(Arc<Shared>);

struct Shared {
    sysfs: Sysfs,
    file: PathBuf,
    ledger: Mutex<Ledger>,
    /// What the file holds.
    saved: Mutex<Ledger>,
    /// The answer to a read that was given up on. Holding the lock is the right to read.
    overdue: tokio::sync::Mutex<Option<oneshot::Receiver<Option<Vec<drover_fabric::Reading>>>>>,
}

fn lock(ledger: &Mutex<Ledger>) -> MutexGuard<'_, Ledger> {
    ledger.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Meter {
    pub fn start(sysfs: Sysfs, file: PathBuf, adopted: &[AttemptId]) -> Meter {
        let saved = std::fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let mut ledger: Ledger = saved.unwrap_or_default();
        ledger.keep(|attempt| adopted.contains(&attempt));
        let (saved, ledger) = (ledger.clone().into(), ledger.into());
        let meter = Meter(Arc::new(Shared { sysfs, file, ledger, saved, overdue: None.into() }));
        tokio::spawn(meter.clone().keep_up());
        meter
    }

    async fn keep_up(self) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            self.catch_up().await;
        }
    }

    async fn catch_up(&self) {
        if !self.ledger().is_idle() {
            self.read().await;
            self.save().await;
        }
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.0.ledger)
    }

    pub async fn open_attempt(&self, attempt: AttemptId, has_script: bool) {
        self.read().await;
        self.ledger().open(attempt, None);
        if has_script {
            self.ledger().open(attempt, Some(StepId::Batch));
        }
        if self.ledger().is_open(attempt, None) {
            self.save().await;
        }
    }

    pub async fn open_step(&self, attempt: AttemptId, step: StepId) {
        if self.ledger().is_open(attempt, None) {
            self.read().await;
            self.ledger().open(attempt, Some(step));
            self.save().await;
        }
    }

    /// Adds the bytes of what has ended.
    pub async fn complete(&self, attempt: AttemptId, progress: Progress) -> Progress {
        let ends_any = self.ledger().ends_any(attempt, &progress);
        if ends_any {
            self.read().await;
        }
        let traffic = self.ledger().settle(attempt, &progress);
        if ends_any {
            self.save().await;
        }
        Progress { traffic, ..progress }
    }

    pub async fn so_far(&self, attempt: AttemptId, step: Option<StepId>) -> Option<Traffic> {
        if self.ledger().is_open(attempt, step) {
            self.read().await;
        }
        self.ledger().so_far(attempt, step)
    }

    /// Only if the counters would show traffic just now.
    pub async fn if_readable(&self, attempt: AttemptId) -> Option<Traffic> {
        self.so_far(attempt, None).await.filter(|_| !self.ledger().is_blind())
    }

    /// Keeps a probe's bytes out of the jobs' accounts, until the result is dropped. Only light ones run beside jobs.
    pub fn allow_for(&self, start: &ProbeStart) -> Option<oneshot::Sender<()>> {
        if start.depth != Depth::Light {
            return None;
        }
        let ((running, ended), meter, probe) = (oneshot::channel(), self.clone(), start.probe);
        self.ledger().begin_light_probe(probe, start.port.clone());
        tokio::spawn(async move {
            ended.await.ok();
            tokio::time::sleep(SETTLING).await;
            meter.catch_up().await;
            meter.ledger().end_light_probe(probe);
        });
        Some(running)
    }

    pub fn forget(&self, attempt: AttemptId) {
        self.ledger().keep(|other| other != attempt);
    }

    /// While one read hangs, no other is tried, and so none is waited for.
    async fn read(&self) {
        if self.0.sysfs.has_no_devices() {
            return self.ledger().take(Some(Vec::new()));
        }
        let mut overdue = self.0.overdue.lock().await;
        overdue.take_if(|answer| answer.try_recv() != Err(oneshot::error::TryRecvError::Empty));
        if overdue.is_some() {
            return self.ledger().take(None);
        }
        let ((reply, mut answer), sysfs) = (oneshot::channel(), self.0.sysfs.clone());
        // Not one of the runtime's threads, for which it would wait when the agent stops.
        std::thread::Builder::new().name("meter".into()).spawn(move || reply.send(sysfs.readings().ok())).ok();
        let readings = timeout(PATIENCE, &mut answer).await;
        if readings.is_err() {
            tracing::warn!("reading the ports' counters hangs; jobs' RDMA bytes will be incomplete");
            *overdue = Some(answer);
        }
        self.ledger().take(readings.ok().and_then(Result::ok).flatten());
    }

    /// It is not synced: the counters do not outlast the machine either.
    async fn save(&self) {
        let shared = self.0.clone();
        let write = move || {
            let (mut saved, draft) = (lock(&shared.saved), shared.file.with_extension("new"));
            let ledger = lock(&shared.ledger).clone();
            if *saved != ledger {
                drover_transport::daemon::create_private(&draft)?.write_all(&serde_json::to_vec(&ledger)?)?;
                std::fs::rename(draft, &shared.file)?;
                *saved = ledger;
            }
            Ok::<(), std::io::Error>(())
        };
        if let Ok(Err(error)) = spawn_blocking(write).await {
            tracing::warn!("cannot keep the jobs' RDMA bytes in {}: {error}", self.0.file.display());
        }
    }
}
