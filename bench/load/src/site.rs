//! The controller's process, and the real commands that talk to it.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use drover_transport::dial::Address;
use tokio::process::{Child, Command};

use crate::Options;

/// The queue may grow past its usual bound. Both partitions have all nodes.
const SETTINGS: &str = "max_jobs = 2000000\n[partition.main]\ndefault = true\n[partition.wide]\n";
const DEADLINE: Duration = Duration::from_secs(300);
/// In which /proc counts CPU time.
const TICK: Duration = Duration::from_millis(10);

pub struct Site {
    drover: PathBuf,
    dir: PathBuf,
    pub database: String,
    pub address: Address,
    controller: Option<Child>,
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) -> anyhow::Result<()> {
    let began = Instant::now();
    while !holds().await {
        ensure!(began.elapsed() < DEADLINE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}

impl Site {
    pub fn new(options: &Options) -> anyhow::Result<Site> {
        let dir = options.dir.canonicalize().with_context(|| options.dir.display().to_string())?;
        // A copy that other users can run.
        let drover = dir.join("drover");
        fs::copy(&options.drover, &drover).with_context(|| options.drover.display().to_string())?;
        fs::write(dir.join("drover.toml"), SETTINGS)?;
        // Below the ports of outgoing connections, of which the agents take thousands.
        let is_free = |port: &u16| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok();
        let address = Address { host: "127.0.0.1".into(), port: (26_000..27_000).find(is_free).context("no port")? };
        let database = options.database.clone().unwrap_or_else(|| format!("sqlite://{}/drover.db", dir.display()));
        Ok(Site { drover, dir, database, address, controller: None })
    }

    /// Returns once it answers.
    pub async fn start(&mut self) -> anyhow::Result<()> {
        let log = fs::File::options().create(true).append(true).open(self.dir.join("controller.log"))?;
        let mut command =
            self.command(&format!("controller --config drover.toml --state-dir state --listen {}", self.address));
        self.controller = Some(command.env("DROVER_DATABASE", &self.database).stderr(log).spawn()?);
        until("the controller serves", async || self.run("scontrol ping").await.is_ok()).await
    }

    pub async fn kill(&mut self) -> anyhow::Result<()> {
        Ok(self.controller.take().context("no controller runs")?.kill().await?)
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(&self.drover);
        command.args(line.split(' '));
        command
    }

    /// It runs in the site's directory, and the commands that it starts reach this controller.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).env("DROVER_SOCKET", self.dir.join("state/gateway.sock"));
        command.env("DROVER_TIMEOUT", "120").stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    pub async fn run(&self, line: &str) -> anyhow::Result<String> {
        let output = self.command(line).output().await?;
        ensure!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    fn process_file(&self, name: &str) -> anyhow::Result<String> {
        let pid = self.controller.as_ref().and_then(Child::id).context("no controller runs")?;
        Ok(fs::read_to_string(format!("/proc/{pid}/{name}"))?)
    }

    pub fn cpu_time(&self) -> anyhow::Result<Duration> {
        let stat = self.process_file("stat")?;
        let user_and_system = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
        Ok(TICK * user_and_system.map(str::parse::<u32>).sum::<Result<u32, _>>()?)
    }

    /// `field` is `VmRSS` for what it has now, or `VmHWM` for the most that it has had.
    pub fn megabytes(&self, field: &str) -> anyhow::Result<f64> {
        let status = self.process_file("status")?;
        let kilobytes = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1));
        Ok(kilobytes.context("no such field")?.parse::<f64>()? / 1024.0)
    }
}
