//! `drover setup` and `drover join`: from a machine that has the program to one that is part of a cluster.

mod links;
mod services;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use drover_model::NodeName;
use drover_model::api::{Cluster, TokenRequest};
use drover_model::config::{CONTROLLER_PORT, Config};
use drover_model::text::joined;
use drover_nodeagent::Application;
use drover_transport::daemon::{GATEWAY_SOCKET, Role, create_dir};
use drover_transport::dial::Address;
use drover_transport::tls::fingerprint;
pub use links::{Arguments as LinkArguments, run as link};
use serde_json::json;
use services::Service;

use super::daemons::Home;
use super::installation::{Installation, usual_config};
use super::joining::Joining;
use crate::client::Client;
use crate::failure::Outcome;
use crate::output::{complain, print};
use crate::slurm::people::is_root;

const TOKEN_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const TIME_TO_JOIN: Duration = Duration::from_secs(15);
const TIME_TO_START: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Arguments {
    /// The cluster's name, if it has no configuration yet
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Run no jobs on this machine
    #[arg(long)]
    no_jobs: bool,
    /// By which the others reach this machine [default: its first wired address]
    #[arg(long, value_name = "HOST[:PORT]")]
    address: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct JoinArguments {
    #[command(flatten)]
    joining: Joining,
    /// Serve the commands here, and run no jobs
    #[arg(long)]
    login_host: bool,
}

pub async fn run(Arguments { cluster, no_jobs, address, json }: Arguments) -> Outcome {
    if address.as_ref().is_some_and(|text| Address::parse(text, CONTROLLER_PORT).is_none()) {
        return Err(anyhow!("--address: expected an IP address or a host name, and perhaps :PORT").into());
    }
    let config = configure(cluster)?;
    let program = services::install_program()?;
    let (client, site) = start(Service::Controller, &program, |_| true).await?;
    let token = client.token(TokenRequest { lifetime: TOKEN_LIFETIME, node: None }).await?;
    complain(format_args!(
        "The controller of cluster {} is running. Its settings are in {}.",
        site.name,
        config.display()
    ));
    if !no_jobs {
        // Loopback outlasts a change of this machine's address.
        let ip = Some(site.listen.ip()).filter(|ip| !ip.is_unspecified()).unwrap_or(Ipv4Addr::LOCALHOST.into());
        let controllers = vec![Address { host: ip.to_string(), port: site.listen.port() }];
        enrol(Application { controllers, token: Some(token.parse()?), name: None }, Service::Agent, &program).await?;
    }
    let address = address.unwrap_or_else(|| own_address(site.listen));
    let command = format!("{}drover join --controller {address} --token {token}", if is_root() { "sudo " } else { "" });
    if json {
        return print(format!("{:#}\n", json!({ "controller": address, "token": token, "command": command })))
            .map(|()| 0);
    }
    complain("\nOn each other machine, within 24 hours:\n");
    print(format!("    {command}\n"))?;
    complain("\nThen `drover doctor` looks for what is amiss, and `drover web` opens the dashboard.");
    Ok(0)
}

pub async fn join(JoinArguments { joining, login_host }: JoinArguments) -> Outcome {
    let (application, program) = (joining.into_application()?, services::install_program()?);
    enrol(application, if login_host { Service::LoginHost } else { Service::Agent }, &program).await?;
    Ok(0)
}

/// Writes the file unless there is one, and gives its path.
fn configure(cluster: Option<String>) -> anyhow::Result<std::path::PathBuf> {
    let file = usual_config();
    if !file.exists() {
        let text = format!(
            "# Every key is optional. `scontrol reconfigure` applies a change.\ncluster = {}\n",
            json!(cluster.as_deref().unwrap_or("drover"))
        );
        Config::default().with_file(&text).map_err(|error| anyhow!("--cluster: {}", error.message))?;
        let written = create_dir(file.parent().unwrap_or(&file), 0o755).and_then(|()| std::fs::write(&file, text));
        written.with_context(|| format!("cannot write {}", file.display()))?;
    }
    let config = Installation::default().into_source(&Role::Controller.default_state_dir(), None)?.load()?;
    let is_meant = cluster.is_none_or(|name| name == config.cluster);
    ensure!(is_meant, "{} calls the cluster {}; change it there", file.display(), config.cluster);
    Ok(file)
}

fn own_address(listen: SocketAddr) -> String {
    let mut found: Vec<IpAddr> = drover_nodeagent::interfaces::all().into_iter().map(|it| it.address).collect();
    found.retain(|ip| !ip.is_loopback() && (listen.is_ipv6() || ip.is_ipv4()));
    let chosen = Some(listen.ip()).filter(|ip| !ip.is_unspecified());
    if let (None, [_, others @ ..]) = (chosen, found.as_slice())
        && !others.is_empty()
    {
        complain(format_args!("This machine also has {}; --address chooses another.", joined(others, ", ")));
    }
    match chosen.or(found.first().copied()).unwrap_or(Ipv4Addr::LOCALHOST.into()) {
        ip if listen.port() == CONTROLLER_PORT => ip.to_string(),
        ip => SocketAddr::new(ip, listen.port()).to_string(),
    }
}

/// The token is used here and stored nowhere. A host that has joined already is only kept running.
async fn enrol(application: Application, service: Service, program: &Path) -> anyhow::Result<()> {
    let (dir, is_login_host) = (Role::Agent.default_state_dir(), service == Service::LoginHost);
    let name: Option<NodeName> = if service.is_running() {
        let authority = drover_nodeagent::joined_as(&dir).map(|(authority, _)| fingerprint(&authority));
        let is_same = application.token.as_ref().is_none_or(|token| Some(token.authority) == authority);
        ensure!(is_same, "this machine's agent serves another cluster; stop it first");
        None
    } else {
        let (_, _claims) = Home::default().move_in(Role::Agent)?;
        let joining = tokio::time::timeout(TIME_TO_JOIN, drover_nodeagent::join(&dir, &application, is_login_host));
        let Ok(joined) = joining.await else {
            let address = joined(&application.controllers, " or ");
            bail!("nobody answers at {address}. Check that the controller runs, and that no firewall closes its port");
        };
        Some(joined?)
    };
    let awaited = name.clone().filter(|_| !is_login_host);
    let has_reported =
        |site: &Cluster| awaited.iter().all(|name| site.node(name).is_some_and(|it| !it.node.is_silent()));
    let (_, site) = start(service, program, has_reported).await?;
    let (who, role) =
        (name.map_or("This machine".into(), |it| it.to_string()), if is_login_host { "login host" } else { "node" });
    complain(format_args!("{who} is a {role} of cluster {}.", site.name));
    Ok(())
}

async fn start(
    service: Service,
    program: &Path,
    is_ready: impl Fn(&Cluster) -> bool,
) -> anyhow::Result<(Client, Cluster)> {
    let mut started = service.start(program)?;
    let client = Client::at(&service.state_dir().join(GATEWAY_SOCKET)).with_patience(Duration::from_secs(5));
    let began = Instant::now();
    loop {
        let last = match client.cluster().await {
            Ok(site) if is_ready(&site) => return Ok((client, site)),
            Ok(_) => "it has not reported".into(),
            Err(error) => error.to_string(),
        };
        if let Some(words) = started.last_words().or((began.elapsed() > TIME_TO_START).then_some(last)) {
            bail!("`drover {}` did not start: {words}", service.name());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
