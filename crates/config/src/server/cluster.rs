//! The `[cluster]` table: the services that many machines share.

use std::num::NonZeroU32;
use std::time::Duration;

use url::Url;

use super::Reading;
use super::table::{COUNT, site};
use crate::error::Fault;
use crate::provider::variable;
use crate::section::{Section, wrong_value};
use crate::units::{DURATION, duration};
use crate::{Config, ConfigError, Secret};

/// The object store's client reads these itself.
const STORAGE_SECRET_VARS: [&str; 3] =
    ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
const SHORTEST_HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct ClusterSettings {
    pub temporal_url: String,
    pub temporal_namespace: String,
    pub temporal_api_key_env: Option<String>,
    pub database_url_env: String,
    /// For each process.
    pub database_connections: u32,
    pub secret_key_env: String,
    pub storage_url: String,
    pub storage_endpoint: Option<String>,
    /// A process that is silent for this long counts as dead.
    pub heartbeat_timeout: Duration,
    /// The least time between the snapshots of a run that is working.
    pub snapshot_every: Duration,
}

/// What the variables that `[cluster]` names hold.
#[derive(Clone, Debug)]
pub struct ClusterSecrets {
    pub database_url: Secret,
    pub secret_key: Secret,
    pub temporal_api_key: Option<Secret>,
}

impl ClusterSettings {
    pub(super) fn read(
        mut table: Section<'_>,
        reading: &mut Reading<'_>,
    ) -> Result<Self, ConfigError> {
        let temporal_url = table.take_checked("temporal_url", "an address", site)?;
        let storage_url = table.take_checked("storage_url", "an address", bucket)?;
        let namespace = table.take_checked("temporal_namespace", "a name", namespace)?;
        let database_url_env = table.take_checked("database_url_env", "a name", variable)?;
        let secret_key_env = table.take_checked("secret_key_env", "a name", variable)?;
        let connections = table.take_checked("database_connections", COUNT, connections)?;
        let heartbeat = table.take_checked("heartbeat_timeout", DURATION, heartbeat_timeout)?;
        let snapshot_every = table.take_checked("snapshot_every", DURATION, duration)?;
        let read = Self {
            temporal_api_key_env: table.take_checked("temporal_api_key_env", "a name", variable)?,
            storage_endpoint: table.take_checked("storage_endpoint", "an address", site)?,
            temporal_url: temporal_url
                .ok_or_else(|| table.missing("temporal_url", r#""http://127.0.0.1:7233""#))?,
            storage_url: storage_url
                .ok_or_else(|| table.missing("storage_url", r#""s3://drover""#))?,
            temporal_namespace: namespace.unwrap_or_else(|| "default".to_owned()),
            database_url_env: database_url_env.unwrap_or_else(|| "DROVER_DATABASE_URL".to_owned()),
            database_connections: connections.unwrap_or(10),
            secret_key_env: secret_key_env.unwrap_or_else(|| "DROVER_SECRET_KEY".to_owned()),
            heartbeat_timeout: heartbeat.unwrap_or(Duration::from_secs(30)),
            snapshot_every: snapshot_every.unwrap_or(Duration::from_mins(1)),
        };
        table.finish(reading.warnings);
        Ok(read)
    }

    pub fn secrets(&self, config: &Config) -> Result<ClusterSecrets, ConfigError> {
        let read = |variable: &String, holds| {
            let unset =
                || ConfigError::MissingClusterVariable { variable: variable.clone(), holds };
            config.secret(variable).ok_or_else(unset)
        };
        let api_key = self.temporal_api_key_env.as_ref();
        Ok(ClusterSecrets {
            database_url: read(
                &self.database_url_env,
                "the database's address, such as postgres://USER:PASSWORD@HOST/drover",
            )?,
            secret_key: read(
                &self.secret_key_env,
                "the same key on every machine: the text of secret.key if you are moving a \
                 server, or else what `openssl rand -base64 32` prints",
            )?,
            temporal_api_key: api_key.map(|it| read(it, "Temporal's API key")).transpose()?,
        })
    }

    pub(crate) fn secret_vars(&self) -> impl Iterator<Item = &str> {
        let own = [&self.database_url_env, &self.secret_key_env].into_iter();
        own.chain(&self.temporal_api_key_env).map(String::as_str).chain(STORAGE_SECRET_VARS)
    }
}

fn bucket(text: String) -> Result<String, Fault> {
    let is_bucket = |url: &Url| {
        url.scheme() == "s3"
            && url.host_str().is_some_and(|host| !host.is_empty())
            && url.port().is_none()
            && !url.as_str().contains(['@', '?', '#'])
    };
    let url = Url::parse(text.trim()).ok().filter(is_bucket).ok_or_else(|| {
        let fix = r#"Write it like "s3://bucket" or "s3://bucket/prefix". A server's address goes in `storage_endpoint`."#;
        Fault::new("does not name a bucket", fix)
    })?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

fn namespace(text: String) -> Result<String, Fault> {
    let is_name = !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic());
    is_name.then_some(text).ok_or_else(|| wrong_value("the name of a Temporal namespace"))
}

/// One of them only listens.
fn connections(count: NonZeroU32) -> Result<u32, Fault> {
    Some(count.get()).filter(|count| *count >= 3).ok_or_else(|| wrong_value("3 or more"))
}

fn heartbeat_timeout(text: String) -> Result<Duration, Fault> {
    let timeout = Some(duration(text)?).filter(|it| *it >= SHORTEST_HEARTBEAT_TIMEOUT);
    timeout.ok_or_else(|| wrong_value(r#""2s" or more"#))
}
