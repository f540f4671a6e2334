//! `config.toml` with the environment, and the way from a model's name to its entry.

mod stand_in;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::builtin::BUILTINS;
use crate::error::{Fault, most_similar};
use crate::network::NetworkTable;
use crate::provider::ProviderEntry;
use crate::section::Section;
use crate::server::{Reading, ServerTables};
use crate::source::Source;
use crate::{ConfigError, Environment, Home, ModelEntry, ModelSettings};

/// The keys of a Drover server.
const OWN_SECRET_VARS: [&str; 2] = ["DROVER_API_KEY", "DROVER_ADMIN_KEY"];

#[derive(Clone)]
pub struct Config {
    file: PathBuf,
    environment: Environment,
    has_models: bool,
    default_model: Option<String>,
    classifier_model: Option<String>,
    team_dir: Option<PathBuf>,
    network: NetworkTable,
    server_tables: ServerTables,
    providers: Vec<ProviderEntry>,
    /// By `provider/model`.
    models: Vec<(String, ModelSettings)>,
    warnings: Vec<String>,
}

impl Config {
    /// A missing file is an empty one.
    pub fn load(home: &Home) -> Result<Self, ConfigError> {
        Self::load_with(home, Environment::of_process())
    }

    pub fn load_with(home: &Home, environment: Environment) -> Result<Self, ConfigError> {
        let source = Source::read(home.config_file())?;
        let mut root = Section::parse(&source)?;
        let mut config = Self {
            file: source.file.clone(),
            environment,
            has_models: true,
            default_model: root.take("model", r#"a name such as "provider/model""#)?,
            classifier_model: root
                .take("classifier_model", r#"a name such as "provider/model""#)?,
            team_dir: None,
            network: NetworkTable::default(),
            server_tables: ServerTables::default(),
            providers: BUILTINS.iter().map(ProviderEntry::builtin).collect(),
            models: Vec::new(),
            warnings: Vec::new(),
        };
        let (folder, environment) = (config.folder().to_owned(), &config.environment);
        let team_dir: Option<PathBuf> = root.take("team_dir", "the path of a folder")?;
        config.team_dir = team_dir.map(|dir| folder.join(environment.expand_tilde(&dir)));
        if let Some(table) = root.take_table("network")? {
            config.network = NetworkTable::read(table, environment, &folder, &mut config.warnings)?;
        }
        let mut reading =
            Reading { variables: environment, folder: &folder, warnings: &mut config.warnings };
        config.server_tables = ServerTables::read(&mut root, &config.network, &mut reading)?;
        for (name, table) in root.take_named_tables("providers")? {
            config.add_provider(&name, table)?;
        }
        for (name, table) in root.take_named_tables("models")? {
            config.add_model(name, table)?;
        }
        root.finish(&mut config.warnings);
        Ok(config)
    }

    /// One line for each key that is ignored.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The model called `name`: `provider/model`, an alias, or an id that only one provider has.
    ///
    /// With no name it is the file's `model`, else that of the first built-in provider with a key.
    pub fn model(&self, name: Option<&str>) -> Result<ModelEntry, ConfigError> {
        if !self.has_models {
            return Ok(stand_in::absent_model(name));
        }
        let name = match name.or(self.default_model.as_deref()) {
            Some(name) => self.full_name(name.trim())?,
            None => self.builtin_default()?,
        };
        let (provider, id) = split(&name).ok_or_else(|| self.unknown(&name))?;
        let provider = self.provider(provider).ok_or_else(|| self.unknown(&name))?;
        let settings = self.models.iter().find(|(other, _)| *other == name);
        Ok(ModelEntry {
            provider: provider.resolve(&self.environment, self.folder())?,
            id: id.to_owned(),
            settings: settings.map(|(_, settings)| settings.clone()).unwrap_or_default(),
        })
    }

    /// The default model, and then the others that the file names and that can be used.
    pub fn models(&self) -> Vec<ModelEntry> {
        let names = [None].into_iter().chain(self.written_names().map(Some));
        let mut seen = BTreeSet::new();
        let models = names.filter_map(|name| self.model(name).ok());
        models.filter(|model| seen.insert(model.name())).collect()
    }

    /// `[network]` alone, for requests that belong to no run.
    pub fn host_network(&self) -> crate::NetworkPolicy {
        crate::NetworkPolicy::merge(&[], &self.network, &mut crate::merge::Merge::default())
    }

    /// The name of the model for Auto-review and prompt hooks, if it is not the run's.
    pub fn classifier_model(&self) -> Option<&str> {
        self.classifier_model.as_deref()
    }

    /// Every variable that may hold a key, a token or a header's value, set or not.
    pub fn secret_vars(&self) -> Vec<String> {
        let keys = self.providers.iter().flat_map(ProviderEntry::secret_vars);
        let tokens = self.network.registries.iter().map(|entry| entry.pattern.token_env.as_str());
        let forges = self.server_tables.forges.secret_vars.iter().map(String::as_str);
        let oidc = self.server().oidc.as_ref().and_then(|it| it.client_secret_env.as_deref());
        let tokens = tokens.chain(oidc);
        let trackers = self.server_tables.trackers.iter().flat_map(|it| it.secret_vars());
        let cluster = self.cluster().into_iter().flat_map(crate::ClusterSettings::secret_vars);
        let services = forges.chain(trackers).chain(cluster);
        let names: BTreeSet<_> =
            keys.chain(tokens).chain(services).chain(OWN_SECRET_VARS).collect();
        names.into_iter().map(str::to_owned).collect()
    }

    /// Where `config.toml` is, or would be.
    pub fn file(&self) -> &Path {
        &self.file
    }

    pub(crate) fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(Path::new("/"))
    }

    pub(crate) fn server_tables(&self) -> &ServerTables {
        &self.server_tables
    }

    pub(crate) fn variables(&self) -> &Environment {
        &self.environment
    }

    pub(crate) fn team_dir(&self) -> Option<&Path> {
        self.team_dir.as_deref()
    }

    pub(crate) fn network(&self) -> &NetworkTable {
        &self.network
    }

    fn add_provider(&mut self, name: &str, mut table: Section<'_>) -> Result<(), ConfigError> {
        let entry = ProviderEntry::read(name, &mut table)?;
        match self.providers.iter_mut().find(|other| other.name() == name) {
            Some(builtin) => *builtin = entry,
            None => self.providers.push(entry),
        }
        table.finish(&mut self.warnings);
        Ok(())
    }

    fn add_model(&mut self, name: String, mut table: Section<'_>) -> Result<(), ConfigError> {
        if !self.is_full_name(&name) {
            let providers = self.provider_names().join(", ");
            let fix = format!("Write [models.\"provider/model\"], with one of {providers}.");
            return Err(table.error(Fault::new("does not start with a provider's name", fix)));
        }
        let settings = ModelSettings::read(&mut table, &mut self.warnings)?;
        for alias in &settings.aliases {
            if let Some(other) = self.aliased(alias) {
                let cause = format!("has the alias `{alias}`, which `{other}` has too");
                return Err(table.error(Fault::new(cause, "Remove it from one of them.")));
            }
            // Agents store their model's full name, which must keep its meaning.
            if self.is_full_name(alias) && *alias != name {
                let cause = format!("has the alias `{alias}`, which is another model's name");
                return Err(table.error(Fault::new(cause, "Choose an alias without a slash.")));
            }
        }
        self.models.push((name, settings));
        table.finish(&mut self.warnings);
        Ok(())
    }

    fn full_name(&self, name: &str) -> Result<String, ConfigError> {
        if self.is_full_name(name) {
            return Ok(name.to_owned());
        }
        if let Some(full) = self.aliased(name) {
            return Ok(full.to_owned());
        }
        let has_id = |full: &&str| split(full).is_some_and(|(_, id)| id == name);
        let candidates: BTreeSet<_> = self.written_names().filter(has_id).collect();
        if candidates.len() > 1 {
            let candidates = candidates.into_iter().map(str::to_owned).collect();
            return Err(ConfigError::AmbiguousModel { name: name.to_owned(), candidates });
        }
        let maker = BUILTINS
            .iter()
            .find(|builtin| builtin.families.iter().any(|family| name.starts_with(family)));
        let written = candidates.first().map(|full| (*full).to_owned());
        written
            .or_else(|| maker.map(|maker| format!("{}/{name}", maker.name)))
            .ok_or_else(|| self.unknown(name))
    }

    fn builtin_default(&self) -> Result<String, ConfigError> {
        let with_key = self.providers.iter().filter(|entry| entry.has_key(&self.environment));
        let builtin = with_key.filter_map(|entry| entry.builtin).next();
        let builtin = builtin.ok_or_else(|| ConfigError::NoModel { file: self.file.clone() })?;
        Ok(format!("{}/{}", builtin.name, builtin.default_model))
    }

    fn unknown(&self, name: &str) -> ConfigError {
        let providers = self.provider_names();
        if let Some((provider, _)) = split(name) {
            let (name, provider, file) = (name.to_owned(), provider.to_owned(), self.file.clone());
            return ConfigError::UnknownProvider { name, provider, providers, file };
        }
        let aliases = self.models.iter().flat_map(|(_, settings)| &settings.aliases);
        let ids = self.written_names().filter_map(split).map(|(_, id)| id);
        let similar = most_similar(name, aliases.map(String::as_str).chain(ids)).map(str::to_owned);
        ConfigError::UnknownModel { name: name.to_owned(), similar, providers }
    }

    /// The full names that the file mentions.
    fn written_names(&self) -> impl Iterator<Item = &str> {
        let default = self.default_model.as_deref().filter(|name| self.is_full_name(name));
        self.models.iter().map(|(name, _)| name.as_str()).chain(default)
    }

    fn aliased(&self, alias: &str) -> Option<&str> {
        let mut models = self.models.iter();
        let found =
            models.find(|(_, settings)| settings.aliases.iter().any(|other| other == alias));
        found.map(|(name, _)| name.as_str())
    }

    fn is_full_name(&self, name: &str) -> bool {
        split(name).is_some_and(|(provider, _)| self.provider(provider).is_some())
    }

    fn provider(&self, name: &str) -> Option<&ProviderEntry> {
        self.providers.iter().find(|entry| entry.name() == name)
    }

    fn provider_names(&self) -> Vec<String> {
        self.providers.iter().map(|entry| entry.name().to_owned()).collect()
    }
}

/// The provider and the id, which may hold further slashes.
fn split(name: &str) -> Option<(&str, &str)> {
    name.split_once('/').filter(|(provider, id)| !provider.is_empty() && !id.is_empty())
}
