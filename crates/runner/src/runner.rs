//! What all the runs of one process share.

use std::net::SocketAddr;
use std::sync::Arc;

use drover_bot::Hosts;
use drover_config::{Config, Home};
use drover_store::{Shared, Store};

use crate::models::Catalogue;
use crate::{Attendant, RunError, RunReport, RunRequest, folders};

pub struct Runner {
    home: Home,
    config: Arc<Config>,
    store: Store,
    hosts: Hosts,
    pub(crate) catalogue: Catalogue,
    pub(crate) address: Option<SocketAddr>,
}

impl Runner {
    /// On the home's own database, whatever `[cluster]` says.
    pub async fn open(home: Home, config: Config) -> Result<Self, RunError> {
        let store = Store::open(home.data_dir()).await?;
        Ok(Self::on(store, home, config))
    }

    /// Lets a run open the database while its sandbox starts. A damaged one is found only then.
    pub fn open_lazily(home: Home, config: Config) -> Result<Self, RunError> {
        let store = Store::open_lazily(home.data_dir())?;
        Ok(Self::on(store, home, config))
    }

    pub async fn open_server(home: Home, config: Config) -> Result<Self, RunError> {
        let store = server_store(&home, &config).await?;
        Ok(Self::on(store, home, config))
    }

    fn on(store: Store, home: Home, config: Config) -> Self {
        let config = Arc::new(config);
        let hosts = Hosts::new(home.data_dir(), Arc::clone(&config)).logging_to(&store);
        Self { home, config, store, hosts, catalogue: Catalogue::default(), address: None }
    }

    /// Where its server listens. That goes into links, unless `public_url` is set.
    #[must_use]
    pub fn served_at(self, address: SocketAddr) -> Self {
        Self { address: Some(address), ..self }
    }

    #[must_use]
    pub fn with_models(mut self, source: Arc<crate::ModelSource>) -> Self {
        self.catalogue.source = Some(source);
        self
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn hosts(&self) -> &Hosts {
        &self.hosts
    }

    /// Tidies up. Nothing is lost if the process ends without it.
    pub async fn close(&self) {
        self.hosts.stop().await;
        self.store.close().await;
        folders::prune_temp(&self.home);
    }

    pub async fn run(
        &self,
        request: RunRequest,
        attendant: Attendant,
    ) -> Result<RunReport, RunError> {
        self.run_from(None, request, attendant).await
    }
}

/// The cluster's store if there is a `[cluster]` table, and else the home's.
pub async fn server_store(home: &Home, config: &Config) -> Result<Store, RunError> {
    Ok(Store::of_server(home.data_dir(), shared_settings(config)?.as_ref()).await?)
}

/// `None` on one machine.
pub fn shared_settings(config: &Config) -> Result<Option<Shared>, RunError> {
    let Some(cluster) = config.cluster() else { return Ok(None) };
    let secrets = cluster.secrets(config)?;
    Ok(Some(Shared {
        database_url: secrets.database_url.expose().to_owned(),
        connections: cluster.database_connections,
        secret_key: secrets.secret_key.expose().to_owned(),
        storage_url: cluster.storage_url.clone(),
        storage_endpoint: cluster.storage_endpoint.clone(),
    }))
}
