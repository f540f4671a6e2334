//! Whether this machine can use the services that its `[cluster]` table names.

use drover_config::Config;
use drover_engine::EngineError;
use drover_store::Store;

use crate::error::CliError;

/// A service's name, and what came of trying it.
type Checked = (&'static str, Result<(), CliError>);

/// There are none on one machine.
pub(super) async fn check(config: &Config) -> Result<Vec<Checked>, CliError> {
    if config.cluster().is_some() && !cfg!(feature = "cluster") {
        return Err(EngineError::NotBuiltForCluster.into());
    }
    let Some(shared) = drover_runner::shared_settings(config)? else { return Ok(Vec::new()) };
    let ([database, bucket], temporal) =
        tokio::join!(Store::try_services(&shared), drover_engine::check_temporal(config));
    Ok(vec![
        ("PostgreSQL", database.map_err(Into::into)),
        ("Storage", bucket.map_err(Into::into)),
        ("Temporal", temporal.map_err(Into::into)),
    ])
}
