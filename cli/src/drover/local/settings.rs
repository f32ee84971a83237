//! What a local cluster is asked to be, and what is remembered of that.

use crate::drover::daemons::{gpu_count, read_config_text, some_memory};
use crate::options::values::count;
use crate::output::complain;
use anyhow::{Context, ensure};
use drover_model::Megabytes;
use drover_model::config::{Config, database_url};
use serde::{Deserialize, Serialize};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

/// What is not given stays as it was the last time.
#[derive(Default, clap::Args)]
pub struct Wishes {
    /// How many nodes [default: 4]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=1000))]
    nodes: Option<u32>,
    /// CPUs of each node [default: 4]
    #[arg(long, value_parser = count)]
    cpus: Option<u32>,
    /// Memory of each node [default: 8192M]
    #[arg(long, value_parser = some_memory)]
    mem: Option<Megabytes>,
    /// GPUs of each node, which are only counted [default: 2]
    #[arg(long, value_parser = gpu_count())]
    gpus: Option<u32>,
    /// sqlite://PATH or postgres://... [default: SQLite in DIR]
    #[arg(long, value_name = "URL")]
    database: Option<String>,
    /// Node N reads its RDMA ports from ROOT/nodeN/class/infiniband
    #[arg(long, value_name = "ROOT")]
    sysfs: Option<PathBuf>,
    /// Settings to add to the defaults; `scontrol reconfigure` reads the file again
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub nodes: u32,
    pub cpus: u32,
    pub memory: Megabytes,
    pub gpus: u32,
    pub database: Option<String>,
    pub sysfs: Option<PathBuf>,
    /// `--config`, if the controller can read it again.
    #[serde(default)]
    pub config_file: Option<PathBuf>,
    /// Its text at the last `up`, which stands in for a pipe or for a file that is gone.
    pub config: String,
    pub port: u16,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            nodes: 4,
            cpus: 4,
            memory: Megabytes(8192),
            gpus: 2,
            database: None,
            sysfs: None,
            config_file: None,
            config: String::new(),
            port: 0,
        }
    }
}

impl Settings {
    pub fn changed_by(mut self, wishes: Wishes) -> anyhow::Result<Settings> {
        self.nodes = wishes.nodes.unwrap_or(self.nodes);
        self.cpus = wishes.cpus.unwrap_or(self.cpus);
        self.memory = wishes.mem.unwrap_or(self.memory);
        self.gpus = wishes.gpus.unwrap_or(self.gpus);
        if let Some(url) = wishes.database {
            self.database = Some(database_url(&url).map_err(anyhow::Error::msg)?);
        }
        if let Some(root) = wishes.sysfs {
            ensure!(root.is_dir(), "--sysfs: {} is not a directory", root.display());
            self.sysfs = Some(std::path::absolute(root)?);
        }
        if let Some(gone) = self.config_file.take_if(|file| wishes.config.is_none() && !file.exists()) {
            complain(format!("drover: warning: {} is gone; what it said at the last `up` holds", gone.display()));
        }
        if let Some(file) = wishes.config.or(self.config_file.take()) {
            self.config = read_config_text(&file)?;
            self.config_file = Some(std::path::absolute(&file)?).filter(|file| is_the_same_for_all(file));
            let base = Config::default().with_file(&self.base_config())?;
            let listen = base.listen;
            let config = base.with_file(&self.config).with_context(|| file.display().to_string())?;
            ensure!(config.listen == listen, "{}: a local cluster chooses where to listen by itself", file.display());
        }
        Ok(self)
    }

    /// All the nodes are this one host, so root is as trustworthy on each as on the controller.
    pub fn base_config(&self) -> String {
        let nodes = format!("\"node[1-{}]\"", self.nodes);
        format!(
            "cluster = \"local\"\ndefault_memory_per_cpu = 1024\nadmin_hosts = {nodes}\n\
             [partition.main]\nnodes = {nodes}\n"
        )
    }

    pub fn warn_of_unapplied(&self, before: Settings, has_controller: bool, names_config: bool) {
        let of_agents = |settings: &Settings| {
            (settings.nodes > 1, settings.cpus, settings.memory, settings.gpus, settings.sysfs.clone())
        };
        let is_same_source = (&self.database, &self.config_file) == (&before.database, &before.config_file);
        if of_agents(self) != of_agents(&before) || (has_controller && !is_same_source) {
            complain("drover: warning: what is already running keeps its old settings until `drover local down`");
        } else if has_controller && names_config && self.config != before.config {
            complain("drover: warning: the controller is already running; `scontrol reconfigure` applies the file");
        }
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }
}

/// Neither a pipe nor a name such as `/dev/stdin`, which means something else to each process.
fn is_the_same_for_all(file: &Path) -> bool {
    file.is_file() && !["/dev/stdin", "/dev/fd", "/proc"].iter().any(|special| file.starts_with(special))
}
