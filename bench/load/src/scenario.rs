//! What is measured, one thing after another on one cluster.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::ensure;
use drover_transport::dial;
use drover_transport::tls::Host;
use drover_transport::token::Token;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::Options;
use crate::agents::{self, Agent, Conduct, Tally};
use crate::copies::Copier;
use crate::site::{Site, until};
use crate::stopwatch::Stopwatch;
use crate::users::{FIRST_UID, SHAPES, Users};

const PENDING_PER_USER: u32 = 1000;
/// So many of each user's ended jobs have really run.
const RUN_PER_USER: u32 = 10;
const JOINS_AT_ONCE: usize = 64;
const NOBODY: u32 = 65_534;

struct Cluster {
    site: Site,
    nodes: u64,
    users: Users,
    conduct: watch::Sender<Conduct>,
    tally: Arc<Tally>,
    period: Duration,
}

/// An instant, and the controller's CPU time by then.
struct Mark(Instant, Duration);

fn report(name: &str, value: f64) {
    println!("{}", serde_json::json!({ name: (value * 100.0).round() / 100.0 }));
}

/// In milliseconds.
fn percentile(mut times: Vec<Duration>, percent: usize) -> f64 {
    times.sort();
    times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let mut cluster = Cluster::gather(&options).await?;
    let (ended_job, pending_job) = cluster.stock(options.history).await?;
    cluster.wide_job().await?;
    cluster.fill_nodes().await?;
    cluster.submissions().await?;
    cluster.answers_beside_a_listing(pending_job).await?;
    cluster.history(ended_job).await?;
    report("peak_before_restart_mb", cluster.site.megabytes("VmHWM")?);
    cluster.restart().await?;
    cluster.turnover().await?;
    cluster.long_run(options.long_run.unwrap_or((2 * cluster.users.count * PENDING_PER_USER).into())).await?;
    report("peak_mb", cluster.site.megabytes("VmHWM")?);
    let events = cluster.site.run("events --since 1971-01-01").await?;
    report("nodes_set_down", events.matches("set down").count() as f64);
    cluster.site.kill().await
}

impl Cluster {
    async fn gather(options: &Options) -> anyhow::Result<Cluster> {
        let mut site = Site::new(options)?;
        site.start().await?;
        let token: Arc<Token> = Arc::new(site.run("token").await?.trim().parse()?);
        let (conduct, tally) = (watch::Sender::new(Conduct::EndJobs), Arc::<Tally>::default());
        for numbers in Vec::from_iter(1..=options.nodes).chunks(JOINS_AT_ONCE) {
            let joins = numbers.iter().map(|&number| {
                let agent = Agent::new(number, conduct.subscribe(), tally.clone());
                let (address, token) = (site.address.clone(), token.clone());
                async move {
                    let tls = agents::join(address.clone(), &token, format!("node{number}")).await?;
                    tokio::spawn(agent.run(address, tls));
                    anyhow::Ok(())
                }
            });
            JoinSet::from_iter(joins).join_all().await.into_iter().collect::<anyhow::Result<()>>()?;
        }
        let login = agents::join(site.address.clone(), &token, "login".into()).await?;
        let users = Users::new(dial::host(&Host::Controller, site.address.clone(), login), options.nodes / 10);
        Ok(Cluster {
            site,
            nodes: options.nodes.into(),
            users,
            conduct,
            tally,
            period: Duration::from_secs(options.seconds),
        })
    }

    /// It wakes the agents only if that is news.
    fn change_conduct(&self, conduct: Conduct) {
        self.conduct.send_if_modified(|present| std::mem::replace(present, conduct) != conduct);
    }

    fn mark(&self) -> anyhow::Result<Mark> {
        Ok(Mark(Instant::now(), self.site.cpu_time()?))
    }

    /// Reports how many cores the controller has used since, and gives the seconds.
    fn finish(&self, name: &str, Mark(began, cpu_time): Mark) -> anyhow::Result<f64> {
        let took = began.elapsed();
        report(&format!("{name}_cores"), (self.site.cpu_time()? - cpu_time).div_duration_f64(took));
        Ok(took.as_secs_f64())
    }

    async fn all_are_linked(&self) -> anyhow::Result<()> {
        until("all agents have links", async || self.tally.links.load(Relaxed) == self.nodes).await
    }

    async fn none_is_silent(&self) -> anyhow::Result<()> {
        self.all_are_linked().await?;
        until("all nodes are heard", async || self.site.run("sinfo -h -o %t").await.is_ok_and(|it| !it.contains('*')))
            .await
    }

    /// Gives the ids of an ended job and of a pending one. The nodes are left empty, and the queue's partition down.
    async fn stock(&mut self, history: u32) -> anyhow::Result<(u64, u64)> {
        let (ended, pending) = (u64::from(self.users.count * RUN_PER_USER), u64::from(self.users.count * SHAPES));
        self.none_is_silent().await?;
        self.users.submit_each(RUN_PER_USER).await?;
        until("the first jobs have ended", async || self.site.run("squeue -h").await.is_ok_and(|it| it.is_empty()))
            .await?;
        self.site.run("scontrol update PartitionName=main State=DOWN").await?;
        self.users.submit_each(SHAPES).await?;
        self.change_conduct(Conduct::Sleep);
        self.site.kill().await?;

        let began = Instant::now();
        let mut copier = Copier::open(&self.site.database, ended + pending).await?;
        copier.multiply(1..=ended, (history / RUN_PER_USER).into(), true).await?;
        copier.multiply(ended + 1..=ended + pending, (PENDING_PER_USER / SHAPES).into(), false).await?;
        let last = copier.close().await?;
        report("copying_s", began.elapsed().as_secs_f64());
        self.site.start().await?;
        self.change_conduct(Conduct::KeepJobs);
        self.none_is_silent().await?;
        let first_copy = if history >= 2 * RUN_PER_USER { ended + pending + 1 } else { 1 };
        Ok((first_copy, last))
    }

    async fn wide_job(&self) -> anyhow::Result<()> {
        let (mark, goal) = (self.mark()?, self.tally.launches.load(Relaxed) + self.nodes);
        let job = self.site.run(&format!("sbatch --parsable -p wide -N {} --wrap true", self.nodes)).await?;
        until("every node has its order", async || self.tally.launches.load(Relaxed) >= goal).await?;
        report("wide_job_s", self.finish("wide_job", mark)?);
        let (mark, listing) = (self.mark()?, format!("squeue -h -o %t -j {}", job.trim()));
        self.change_conduct(Conduct::EndJobs);
        until("the wide job has ended", async || self.site.run(&listing).await.is_ok_and(|it| it.is_empty())).await?;
        report("wide_job_end_s", self.finish("wide_job_end", mark)?);
        Ok(())
    }

    /// Until hardly any more jobs start.
    async fn fill_nodes(&self) -> anyhow::Result<()> {
        self.change_conduct(Conduct::KeepJobs);
        let first = self.tally.launches.load(Relaxed);
        self.site.run("scontrol update PartitionName=main State=UP").await?;
        until("the nodes are full", async || {
            let before = self.tally.launches.load(Relaxed);
            sleep(Duration::from_secs(2)).await;
            before >= first + self.nodes && self.tally.launches.load(Relaxed) - before <= self.nodes / 100
        })
        .await?;
        let mark = self.mark()?;
        sleep(self.period / 2).await;
        self.finish("at_rest", mark)?;
        report("running_jobs", self.site.run("squeue -h -t R -o %i").await?.lines().count() as f64);
        report("at_rest_mb", self.site.megabytes("VmRSS")?);
        Ok(())
    }

    async fn submissions(&self) -> anyhow::Result<()> {
        // A small cluster's queue must not grow by more of itself than a large one's.
        let (mark, before, most) = (self.mark()?, self.users.submitted.load(Relaxed), 10 * self.nodes);
        self.users.submit_while(|begun| mark.0.elapsed() < self.period && begun < most).await?;
        report(
            "submissions_per_s",
            (self.users.submitted.load(Relaxed) - before) as f64 / self.finish("submissions", mark)?,
        );
        Ok(())
    }

    async fn answers_beside_a_listing(&self, job: u64) -> anyhow::Result<()> {
        let (mut stopwatch, mark) = (Stopwatch::new(&self.site)?, self.mark()?);
        let (mut listings, mut sbatch, mut squeue) = (Vec::new(), Vec::new(), Vec::new());
        while mark.0.elapsed() < self.period || sbatch.len() < 200 {
            let (began, mut lister) =
                (Instant::now(), self.site.command("squeue").uid(NOBODY).stdout(Stdio::null()).spawn()?);
            while lister.try_wait()?.is_none() {
                sbatch.push(stopwatch.time("sbatch --wrap true").await?);
                squeue.push(stopwatch.time(&format!("squeue -h -j {job}")).await?);
            }
            ensure!(lister.wait().await?.success(), "the whole queue could not be listed");
            listings.push(began.elapsed());
        }
        self.finish("listing", mark)?;
        report("listing_s", percentile(listings, 50) / 1000.0);
        for (name, times) in [("sbatch", sbatch), ("squeue", squeue)] {
            report(&format!("{name}_median_ms"), percentile(times.clone(), 50));
            report(&format!("{name}_p99_ms"), percentile(times, 99));
        }
        Ok(())
    }

    async fn history(&self, first_job: u64) -> anyhow::Result<()> {
        let mut stopwatch = Stopwatch::new(&self.site)?;
        let (mark, mut of_job, mut of_user) = (self.mark()?, Vec::new(), Vec::new());
        for sample in 0..21 {
            of_job
                .push(stopwatch.time(&format!("sacct -n -j {}", first_job + u64::from(sample % RUN_PER_USER))).await?);
            of_user.push(
                stopwatch.time(&format!("sacct -n -S now-1days -u {}", FIRST_UID + sample % self.users.count)).await?,
            );
        }
        self.finish("sacct", mark)?;
        report("sacct_job_ms", percentile(of_job, 50));
        report("sacct_user_ms", percentile(of_user, 50));
        Ok(())
    }

    async fn restart(&mut self) -> anyhow::Result<()> {
        self.site.kill().await?;
        let mark = Mark(Instant::now(), Duration::ZERO);
        self.site.start().await?;
        report("restart_s", mark.0.elapsed().as_secs_f64());
        self.none_is_silent().await?;
        report("reconnected_s", self.finish("restart", mark)?);
        Ok(())
    }

    /// The jobs that were running have ended before it is timed.
    async fn turnover(&self) -> anyhow::Result<()> {
        let (ends, goal) = (|| self.tally.ends.load(Relaxed), self.tally.ends.load(Relaxed) + 2 * self.nodes);
        self.change_conduct(Conduct::EndJobs);
        until("jobs start and end", async || ends() >= goal).await?;
        let (mark, before) = (self.mark()?, ends());
        until("time is up", async || mark.0.elapsed() >= self.period || ends() - before >= 10 * self.nodes).await?;
        report("turnover_per_s", (ends() - before) as f64 / self.finish("turnover", mark)?);
        Ok(())
    }

    /// A job is submitted for each that ends.
    async fn long_run(&self, jobs: u64) -> anyhow::Result<()> {
        let (ends, submitted) = (|| self.tally.ends.load(Relaxed), || self.users.submitted.load(Relaxed));
        let (mark, ends_before, submitted_before) = (self.mark()?, ends(), submitted());
        for (third, name) in (1..).zip(["long_run_first_mb", "long_run_second_mb", "long_run_third_mb"]) {
            while ends() - ends_before < jobs * third / 3 {
                let before = ends();
                let owed = (before - ends_before).saturating_sub(submitted() - submitted_before);
                // The queue must keep its depth, so jobs stop ending while the submissions catch up.
                self.change_conduct(if owed > self.nodes { Conduct::KeepJobs } else { Conduct::EndJobs });
                self.users.submit_while(|begun| begun < owed).await?;
                self.change_conduct(Conduct::EndJobs);
                until("another job ends", async || ends() > before).await?;
            }
            report(name, self.site.megabytes("VmRSS")?);
        }
        report("long_run_jobs", (ends() - ends_before) as f64);
        self.finish("long_run", mark).map(drop)
    }
}
