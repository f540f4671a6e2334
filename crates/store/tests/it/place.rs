//! Where a test keeps its data: in SQLite, or with `DROVER_E2E_ENGINE=cluster`, in PostgreSQL.

use drover_store::{Shared, Store};
use drover_testkit::cluster::{self, Tenancy};
use tempfile::TempDir;

pub(crate) enum Place {
    Folder(TempDir),
    Cluster(Box<Tenancy>),
}

impl Place {
    pub(crate) fn chosen() -> Self {
        match cluster::is_chosen() {
            true => Self::Cluster(Box::new(Tenancy::new())),
            false => Self::Folder(TempDir::new().unwrap()),
        }
    }

    /// Each has its own connections, as another process would.
    pub(crate) async fn open(&self) -> Store {
        match self {
            Self::Folder(folder) => Store::open(folder.path()).await.unwrap(),
            Self::Cluster(tenancy) => Store::connect(&shared(tenancy)).await.unwrap(),
        }
    }

    /// All that somebody with a copy of the database could read.
    pub(crate) fn contents(&self) -> String {
        match self {
            Self::Folder(folder) => {
                let bytes = std::fs::read(folder.path().join("drover.db")).unwrap();
                String::from_utf8_lossy(&bytes).into_owned()
            }
            Self::Cluster(tenancy) => tenancy.sql("select schema_to_xml('public', true, true, '')"),
        }
    }
}

pub(crate) fn shared(tenancy: &Tenancy) -> Shared {
    Shared {
        database_url: tenancy.database_url.clone(),
        connections: 4,
        secret_key: tenancy.secret_key.clone(),
        storage_url: tenancy.storage_url.clone(),
        storage_endpoint: Some(tenancy.storage_endpoint.clone()),
    }
}
