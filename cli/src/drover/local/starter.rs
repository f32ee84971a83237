//! Starts whatever of a local cluster is not running, and waits until every node has reported.

use super::layout::{CONTROLLER, Layout};
use super::settings::Settings;
use crate::client::Client;
use crate::drover::daemons::DATABASE_VARIABLE;
use anyhow::bail;
use drover_model::api::{Cluster, NodeStatus, TokenRequest};
use drover_model::{Check, Node, NodeName};
use drover_nodeagent::TOKEN_VARIABLE;
use drover_transport::daemon::withhold_inherited_descriptors;
use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

const DEADLINE: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// After a failure, none is left of the daemons that it has started.
pub async fn start(layout: &Layout, settings: &Settings) -> anyhow::Result<()> {
    withhold_inherited_descriptors();
    let mut starter = Starter { layout, settings, started: HashMap::new() };
    let outcome = starter.start_all().await;
    if outcome.is_err() {
        starter.started.values_mut().for_each(|child| drop(child.kill().and_then(|()| child.wait())));
    }
    outcome
}

struct Starter<'a> {
    layout: &'a Layout,
    settings: &'a Settings,
    started: HashMap<String, Child>,
}

impl Starter<'_> {
    /// Each round looks afresh at what runs, since a daemon that was just killed may not have died yet.
    async fn start_all(&mut self) -> anyhow::Result<()> {
        let client = Client::at(&self.layout.gateway());
        let nodes = (1..=self.settings.nodes)
            .map(|number| format!("node{number}").parse())
            .collect::<Result<Vec<NodeName>, _>>()?;
        let began = Instant::now();
        while began.elapsed() < DEADLINE {
            if self.is_missing(CONTROLLER)? {
                self.start_controller()?;
            }
            if let Ok(Ok(cluster)) = timeout(50 * POLL_INTERVAL, client.cluster()).await {
                let mut all_have_reported = true;
                for node in &nodes {
                    if self.is_missing(node.as_str())? {
                        let token = self.token_for(&client, &cluster, node).await?;
                        self.start_agent(node.as_str(), token)?;
                    }
                    let process = self.layout.process(node.as_str());
                    // The agent of a node that was removed joins again only when it starts, with a token.
                    if cluster.node(node).is_none() && !self.started.contains_key(node.as_str()) {
                        drover_nodeagent::signal(process, nix::libc::SIGTERM);
                    }
                    // A slow health script is no reason to give the cluster up.
                    let is_checked =
                        |node: &Node| node.hold_of(Check::Boot).is_none() || began.elapsed() > DEADLINE / 2;
                    let is_up = |status: &NodeStatus| !status.node.is_silent() && is_checked(&status.node);
                    all_have_reported &= process.is_some() && cluster.node(node).is_some_and(is_up);
                }
                if all_have_reported {
                    return Ok(());
                }
            }
            sleep(POLL_INTERVAL).await;
        }
        bail!(
            "the cluster was not up after {} s; see the logs in {}",
            DEADLINE.as_secs(),
            self.layout.dir.join("log").display()
        )
    }

    /// `None` for a node that has joined this very cluster, so that a restart adds nothing to the timeline.
    async fn token_for(&self, client: &Client, cluster: &Cluster, node: &NodeName) -> anyhow::Result<Option<String>> {
        let authority = fs::read(self.layout.state(CONTROLLER).join(drover_controller::AUTHORITY_FILE))?;
        let expected = cluster.node(node).map(|status| (authority, status.node.key.clone()));
        if expected.is_some() && expected == drover_nodeagent::joined_as(&self.layout.state(node.as_str())) {
            return Ok(None);
        }
        Ok(Some(client.token(TokenRequest { lifetime: DEADLINE, node: Some(node.to_string()) }).await?))
    }

    /// Whether the daemon has yet to be started. One that was started and has exited is an error.
    fn is_missing(&mut self, daemon: &str) -> anyhow::Result<bool> {
        let Some(child) = self.started.get_mut(daemon) else { return Ok(self.layout.process(daemon).is_none()) };
        if child.try_wait()?.is_some() {
            let log = fs::read_to_string(self.layout.log(daemon)).unwrap_or_default();
            let last_words = log.lines().last().unwrap_or("it said nothing").trim_start_matches("drover: error: ");
            bail!("{daemon} did not start: {last_words}");
        }
        Ok(false)
    }

    fn start_controller(&mut self) -> anyhow::Result<()> {
        let mut command = self.command(CONTROLLER, CONTROLLER)?;
        let added = self.settings.config_file.clone().unwrap_or_else(|| self.layout.added_config());
        command.arg("--config").arg(self.layout.default_config()).arg("--config").arg(added);
        command.arg(format!("--listen={}", self.settings.address())).env_remove(DATABASE_VARIABLE);
        command.envs(self.settings.database.iter().map(|url| (DATABASE_VARIABLE, url)));
        self.started.insert(CONTROLLER.into(), command.spawn()?);
        Ok(())
    }

    fn start_agent(&mut self, node: &str, token: Option<String>) -> anyhow::Result<()> {
        let Settings { nodes, cpus, memory, gpus, sysfs, .. } = self.settings;
        let mut command = self.command("agent", node)?;
        command.args([
            format!("--controller={}", self.settings.address()),
            format!("--name={node}"),
            "--listen=127.0.0.1:0".into(),
            "--only-counts".into(),
        ]);
        command.args([format!("--cpus={cpus}"), format!("--mem={memory}"), format!("--gpus={gpus}")]);
        command.args((*nodes > 1).then_some("--shares-host")).env_remove(DATABASE_VARIABLE);
        if let Some(root) = sysfs {
            command.arg("--sysfs").arg(root.join(node));
        }
        command.env_remove(TOKEN_VARIABLE).envs(token.map(|token| (TOKEN_VARIABLE, token)));
        self.started.insert(node.into(), command.spawn()?);
        Ok(())
    }

    /// A process group of its own keeps a daemon out of reach of the terminal's Ctrl-C and hangup.
    fn command(&self, role: &str, daemon: &str) -> anyhow::Result<Command> {
        let log = File::options().append(true).create(true).mode(0o600).open(self.layout.log(daemon))?;
        let mut command = Command::new(std::env::current_exe()?);
        command
            .arg0("drover")
            .arg(role)
            .arg("--state-dir")
            .arg(self.layout.state(daemon))
            .arg("--pid-file")
            .arg(self.layout.pid_file(daemon));
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0);
        Ok(command)
    }
}
