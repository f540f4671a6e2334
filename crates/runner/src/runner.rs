//! What all the runs of one process share.

use std::net::SocketAddr;
use std::sync::Arc;

use drover_bot::Hosts;
use drover_config::{Config, Home};
use drover_store::Store;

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
    pub async fn open(home: Home, config: Config) -> Result<Self, RunError> {
        let store = Store::open(home.data_dir()).await?;
        let config = Arc::new(config);
        let hosts = Hosts::new(home.data_dir(), Arc::clone(&config));
        Ok(Self { home, config, store, hosts, catalogue: Catalogue::default(), address: None })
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
