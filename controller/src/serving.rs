//! A controller's port and gateway, and what it starts behind them once it leads.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use drover_model::config::Config;
use drover_transport::controllers::Controllers;
use drover_transport::daemon::GATEWAY_SOCKET;
use drover_transport::gateway::Gateway;
use drover_transport::serve;
use drover_transport::tls::{Identity, Strangers};
use drover_transport::web::WebPort;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tonic::service::Routes;

use crate::ca::Authority;
use crate::engine::{Engine, run_apart};
use crate::leadership::{Tenure, notice_deafness};
use crate::store::Store;
use crate::{Dashboard, Source, api, configuration, examiner, planner, retention, unusable};

pub struct Office {
    source: Source,
    config: Config,
    state_dir: PathBuf,
    /// A standby has none, so that whoever looks for the leader is refused at once.
    listener: Option<TcpListener>,
    dashboard: Option<Dashboard>,
    keys: Option<(Authority, Identity)>,
    gateway: Option<JoinHandle<Result<(), tonic::transport::Error>>>,
    others: Controllers,
    leading: Arc<OnceLock<(Routes, Tenure)>>,
}

async fn listen(config: &Config) -> anyhow::Result<TcpListener> {
    let listener =
        TcpListener::bind(config.listen).await.with_context(|| format!("cannot listen on {}", config.listen))?;
    // Every agent may call in the same second.
    nix::sys::socket::listen(&listener, nix::sys::socket::Backlog::MAXALLOWABLE)?;
    Ok(listener)
}

fn open_web_port(config: &Config, dashboard: Option<Dashboard>) -> anyhow::Result<Option<WebPort>> {
    let endpoint = Some(&config.web.endpoint).filter(|endpoint| endpoint.is_enabled && dashboard.is_some());
    endpoint.map(WebPort::open).transpose().context("cannot serve the dashboard")
}

impl Office {
    /// The port comes before the database, so that a second controller started by mistake touches nothing.
    pub async fn rent(
        source: Source,
        mut config: Config,
        state_dir: &Path,
        dashboard: Option<Dashboard>,
    ) -> anyhow::Result<Office> {
        let listener = listen(&config).await?;
        // A standby tells of a mistake now, and not when it takes over.
        open_web_port(&config, dashboard)?;
        config.listen = listener.local_addr()?;
        let (state_dir, listener, (keys, gateway, others, leading)) =
            (state_dir.into(), Some(listener), Default::default());
        Ok(Office { source, config, state_dir, listener, dashboard, keys, gateway, others, leading })
    }

    pub fn furnish(&mut self, authority: Authority) -> anyhow::Result<()> {
        let identity = authority.controller_identity()?;
        self.keys = Some((authority, identity));
        self.others.learn(&self.config.reliability.controllers);
        Ok(())
    }

    pub fn stand_by(&mut self) -> anyhow::Result<()> {
        tracing::info!("another controller leads, so this one stands by");
        if self.config.reliability.controllers.is_empty() {
            tracing::warn!("`controllers` is not set, so only agents that were given this one's address can find it");
        }
        self.listener = None;
        self.gateway = Some(self.open_gateway()?);
        Ok(())
    }

    /// Commands on this host go to the leader, whichever that is.
    fn open_gateway(&self) -> anyhow::Result<JoinHandle<Result<(), tonic::transport::Error>>> {
        let (leading, others) = (self.leading.clone(), self.others.clone());
        let own = move || {
            let serves = |(_, tenure): &&(Routes, Tenure)| tenure.is_held() || others.all().len() < 2;
            leading.get().filter(serves).map(|(routes, _)| routes.clone())
        };
        let (_, identity) = self.keys.as_ref().context("the controller has no keys")?;
        let socket = self.state_dir.join(GATEWAY_SOCKET);
        let gateway = Gateway::new(self.others.clone(), identity.client()?).preferring(own).listen(&socket);
        Ok(tokio::spawn(gateway.with_context(|| format!("cannot listen on {}", socket.display()))?))
    }

    /// Nothing answers before the whole state has been loaded.
    pub async fn serve(self, url: &str, holder: &str, tenure: Tenure) -> anyhow::Error {
        let ended = self.try_to_serve(url, holder, tenure).await;
        ended.err().unwrap_or_else(|| anyhow::anyhow!("the controller has stopped serving"))
    }

    async fn try_to_serve(mut self, url: &str, holder: &str, tenure: Tenure) -> anyhow::Result<()> {
        let listener = match self.listener.take() {
            Some(listener) => listener,
            None => {
                self.reload();
                listen(&self.config).await?
            }
        };
        let store = Store::open(url).await.map_err(unusable)?;
        let config = Arc::new(self.config.clone());
        let starting = Engine::start(store.clone(), config.clone(), holder.into(), tenure.clone());
        let (handle, engine) = run_apart(async { starting.await.map_err(unusable) }).await?;
        if let Ok(state) = handle.snapshot() {
            configuration::idle_entries(&config, &state).iter().for_each(|doubt| tracing::warn!("{doubt}"));
        }
        tokio::spawn(planner::plan_on_changes(handle.clone()));
        tokio::spawn(planner::tick(handle.clone()));
        examiner::watch_over(&handle);
        tokio::spawn(retention::keep_tidy(handle.clone(), store.clone()));

        let commands = self.gateway.take().map_or_else(|| self.open_gateway(), Ok)?;
        let (authority, identity) = self.keys.take().context("the controller has no keys")?;
        let door = Arc::new(api::Door::new(handle.clone()));
        let (deafness, may_have_standby) = (notice_deafness(handle.clone()), !store.is_sqlite());
        // Jobs matter more than their dashboard.
        let web_port = open_web_port(&config, self.dashboard)
            .inspect_err(|error| tracing::error!("{error:#}"))
            .unwrap_or_default();
        let web_url = web_port.as_ref().map(WebPort::url).transpose()?;
        let (routes, desk) = api::open(handle, store, authority, self.source, web_url);
        self.dashboard.zip(web_port).map(|(start, port)| start(port, desk)).transpose()?;
        self.leading.get_or_init(|| (routes.clone().prepare(), tenure));
        let agents = serve::over_tls(listener, identity.server(Strangers::Admitted)?, routes, door);
        tracing::info!("the controller of cluster {} is listening on {}", config.cluster, config.listen);
        tokio::select! {
            stopped = engine => stopped,
            deafness = deafness, if may_have_standby => Err(deafness.into()),
            served = commands => Ok(served??),
            served = agents => Ok(served?),
        }
    }

    /// The file may have changed in the months that a standby has waited. A mistake in it must not keep it from serving.
    fn reload(&mut self) {
        match self.source.reload(&self.config) {
            Ok((config, _)) => self.config = config,
            Err(error) => tracing::error!("the settings stay as they were at the start: {error:#}"),
        }
        self.others.learn(&self.config.reliability.controllers);
    }
}
