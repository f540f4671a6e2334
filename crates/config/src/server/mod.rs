//! What only a server reads: its tables of `config.toml`, and its view of a run's project files.

mod automations;
mod cluster;
mod forge;
mod forges;
mod github;
mod inline;
mod machine;
mod oidc;
mod pool;
mod slack;
mod systems;
mod table;
mod trackers;

pub use automations::AutomationSettings;
pub use cluster::{ClusterSecrets, ClusterSettings};
pub use forge::ForgeSettings;
pub(crate) use forges::Forges;
pub use forges::GitCredential;
pub use github::{GitHubApp, GitHubSettings};
pub use inline::Inline;
pub use machine::{DiskChoice, MachineSettings, Resources};
pub use oidc::OidcSettings;
pub use pool::{DEFAULT_POOL, check_pool_name};
pub use slack::SlackSettings;
pub use systems::{ImageBuilder, ImageSettings, ImageUse, VmSettings, is_image_name};
pub use table::{LogFormat, ServerSettings};
pub use trackers::TrackerSettings;

use std::path::{Path, PathBuf};

use crate::error::most_similar;
use crate::network::NetworkTable;
use crate::section::Section;
use crate::{Config, ConfigError, Environment};

/// What `~` stands for in the project files of a server's run.
pub const SANDBOX_HOME: &str = "/home/agent";
const DEFAULT_ENVIRONMENT: &str = "default";

#[derive(Clone, Debug, Default)]
pub(crate) struct ServerTables {
    pub server: ServerSettings,
    automations: AutomationSettings,
    cluster: Option<ClusterSettings>,
    environments: Vec<MachineSettings>,
    pub forges: Forges,
    pub trackers: Vec<TrackerSettings>,
}

/// What the tables' readers share.
pub(crate) struct Reading<'a> {
    pub variables: &'a Environment,
    /// Where relative paths start.
    pub folder: &'a Path,
    pub warnings: &'a mut Vec<String>,
}

impl Reading<'_> {
    fn path(&self, written: &Path) -> PathBuf {
        crate::glob::normalize(&self.folder.join(self.variables.expand_tilde(written)))
    }

    fn folders(
        &self,
        table: &mut Section<'_>,
        key: &'static str,
    ) -> Result<Vec<PathBuf>, ConfigError> {
        const EXPECTED: &str = r#"a list of folders, such as ["/srv/shared"]"#;
        let folders = table.take_checked(key, EXPECTED, |folders: Vec<String>| {
            // An empty path would name the folder of config.toml, and so Drover's own state.
            if folders.iter().any(|folder| folder.trim().is_empty()) {
                return Err(crate::section::wrong_value(EXPECTED));
            }
            Ok(folders.iter().map(|folder| self.path(Path::new(folder))).collect())
        })?;
        Ok(folders.unwrap_or_default())
    }
}

impl ServerTables {
    pub(crate) fn read(
        root: &mut Section<'_>,
        network: &NetworkTable,
        reading: &mut Reading<'_>,
    ) -> Result<Self, ConfigError> {
        let server = root.take_table("server")?.map(|table| ServerSettings::read(table, reading));
        let server = server.transpose()?.unwrap_or_default();
        let automations = root.take_table("automations")?;
        let automations = automations.map(|table| AutomationSettings::read(table, reading));
        let automations = automations.transpose()?.unwrap_or_default();
        let cluster = root.take_table("cluster")?.map(|it| ClusterSettings::read(it, reading));
        let mut environments = Vec::new();
        for (name, table) in root.take_named_tables("environments")? {
            environments.push(MachineSettings::read(name, table, network, reading)?);
        }
        if !environments.iter().any(|environment| environment.name == DEFAULT_ENVIRONMENT) {
            environments.insert(0, MachineSettings::plain(DEFAULT_ENVIRONMENT.into(), network));
        }
        let trackers = TrackerSettings::read_all(root, reading)?;
        Ok(Self {
            server,
            automations,
            cluster: cluster.transpose()?,
            environments,
            forges: Forges::read(root, reading)?,
            trackers,
        })
    }
}

impl Config {
    pub fn server(&self) -> &ServerSettings {
        &self.server_tables().server
    }

    pub fn automations(&self) -> &AutomationSettings {
        &self.server_tables().automations
    }

    /// `None` on one machine.
    pub fn cluster(&self) -> Option<&ClusterSettings> {
        self.server_tables().cluster.as_ref()
    }

    /// With no name it is `default`, which always exists.
    pub fn environment(&self, name: Option<&str>) -> Result<&MachineSettings, ConfigError> {
        let name = name.unwrap_or(DEFAULT_ENVIRONMENT);
        let all = self.environments();
        all.iter().find(|environment| environment.name == name).ok_or_else(|| {
            let known = all.iter().map(|environment| environment.name.as_str());
            ConfigError::UnknownEnvironment {
                name: crate::report::printable(name),
                similar: most_similar(name, known.clone()).map(str::to_owned),
                known: known.map(str::to_owned).collect(),
            }
        })
    }

    pub fn environments(&self) -> &[MachineSettings] {
        &self.server_tables().environments
    }

    pub fn github(&self) -> &GitHubSettings {
        &self.server_tables().forges.github
    }

    /// The value of a variable that a table names. `None` unless it is set, and one line.
    pub fn secret(&self, variable: &str) -> Option<crate::Secret> {
        crate::provider::header_value(self.variables().text(variable)?).ok()
    }

    /// For the host's own git. `None` if no table covers `url`, or its variable is not set.
    pub fn git_credential(&self, url: &str) -> Option<GitCredential> {
        self.server_tables().forges.credential(url, self.variables())
    }

    /// What a server should say when it starts, beside [`Self::warnings`].
    pub fn server_warnings(&self) -> Vec<String> {
        let toolchains = self.environments().iter().flat_map(|machine| {
            let key = format!("environments.{}.toolchains", machine.name);
            machine.toolchains.iter().map(move |folder| (key.clone(), folder))
        });
        let roots = self.server().file_repos.iter().map(|root| ("server.file_repos".into(), root));
        let missing = roots.chain(toolchains).filter(|(_, folder)| !folder.is_dir());
        let missing = missing
            .map(|(key, folder)| format!("`{key}` names {}, which is no folder", folder.display()));
        let secret = self.server().oidc.as_ref().and_then(|it| it.client_secret_env.as_ref());
        let unset = secret.filter(|variable| self.secret(variable).is_none());
        let missing = missing.chain(unset.map(|variable| {
            format!("`server.oidc.client_secret_env` names {variable}, which is not set")
        }));
        missing.chain(self.server_tables().forges.unset(self.variables())).collect()
    }
}
