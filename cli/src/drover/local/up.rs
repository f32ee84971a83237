//! `drover local up`: writes the cluster's files, and has its daemons started.

use std::fs::{self, Permissions};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, bail, ensure};
use drover_model::text::counted;
use drover_model::variables;
use drover_transport::daemon::{create_dir, write_private};

use super::layout::{CONTROLLER, Layout, quoted};
use super::settings::{Settings, Wishes};

/// Gives the number of nodes, in words.
pub async fn up(layout: &Layout, wishes: Wishes) -> anyhow::Result<String> {
    let before: Option<Settings> = match fs::read(layout.settings()) {
        Ok(bytes) => Some(
            serde_json::from_slice(&bytes).with_context(|| format!("{} is damaged", layout.settings().display()))?,
        ),
        Err(_) => None,
    };
    let names_config = wishes.config.is_some();
    let mut settings = before.clone().unwrap_or_default().changed_by(wishes)?;
    let env = format!(
        "export PATH={}:\"$PATH\"\nexport {}={}\n",
        quoted(&layout.bin())?,
        variables::GATEWAY,
        quoted(&layout.gateway())?
    );
    ensure!(!layout.dir.to_string_lossy().contains(':'), "a directory with ':' in its path cannot go on PATH");
    for dir in ["run", "log", CONTROLLER].map(|name| layout.dir.join(name)) {
        create_dir(&dir, if dir.ends_with(CONTROLLER) { 0o711 } else { 0o755 })
            .with_context(|| format!("cannot create {}", dir.display()))?;
    }
    let _lock = layout.lock()?;

    let is_any_running =
        layout.nodes().iter().map(String::as_str).chain([CONTROLLER]).any(|daemon| layout.process(daemon).is_some());
    if !is_any_running {
        settings.port = free_port()?;
    } else if before.as_ref().is_some_and(|before| before.nodes != settings.nodes) {
        bail!("the number of nodes can change only after `drover local down`");
    } else if let Some(before) = before {
        settings.warn_of_unapplied(before, layout.process(CONTROLLER).is_some(), names_config);
    }
    write_private(&layout.settings(), &serde_json::to_vec_pretty(&settings)?)?;
    write_private(&layout.default_config(), settings.base_config().as_bytes())?;
    write_private(&layout.added_config(), settings.config.as_bytes())?;
    crate::slurm::link_commands(&layout.bin())?;
    fs::write(layout.env(), env)?;
    fs::set_permissions(layout.env(), Permissions::from_mode(0o644))?;

    super::starter::start(layout, &settings).await?;
    Ok(format!("{} {}", counted(settings.nodes, "node"), if settings.nodes == 1 { "is" } else { "are" }))
}

/// Below the range of outgoing connections, so that none of those can take it while the controller restarts.
fn free_port() -> anyhow::Result<u16> {
    const PORTS: std::ops::Range<u16> = 26_000..32_000;
    let mut candidates = PORTS.cycle().skip(std::process::id() as usize % PORTS.len()).take(PORTS.len());
    candidates
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .context("no port on loopback is free")
}
