//! What all the runs of one process share.

use std::net::SocketAddr;

use drover_config::{Config, Home};
use drover_store::Store;

use crate::models::Catalogue;
use crate::{Attendant, RunError, RunReport, RunRequest, folders};

pub struct Runner {
    home: Home,
    config: Config,
    store: Store,
    pub(crate) catalogue: Catalogue,
    pub(crate) address: Option<SocketAddr>,
}

impl Runner {
    pub async fn open(home: Home, config: Config) -> Result<Self, RunError> {
        let store = Store::open(home.data_dir()).await?;
        Ok(Self { home, config, store, catalogue: Catalogue::default(), address: None })
    }

    /// Where its server listens. That goes into links, unless `public_url` is set.
    #[must_use]
    pub fn served_at(self, address: SocketAddr) -> Self {
        Self { address: Some(address), ..self }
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

    /// Tidies up. Nothing is lost if the process ends without it.
    pub async fn close(&self) {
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
