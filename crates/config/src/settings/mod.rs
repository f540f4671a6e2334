//! All of a run's project files, combined.

mod server;

use std::path::PathBuf;

use crate::guidance::Reader;
use crate::load::{Optional, Parsed, policy_paths};
use crate::mcp::{McpFile, Variables};
use crate::merge::Merge;
use crate::network::NetworkTable;
use crate::places::Places;
use crate::{
    Always, CloudEnvironment, Config, ConfigError, FileRead, Guidance, Hook, Ignore, Inline,
    Layers, McpServer, McpTransport, NetworkPolicy, Origin, Permissions, Repository, SandboxPolicy,
    Script, TrustRequest, Warning, WarningKind, WorktreeSetup,
};

/// Policy is read once, so that nothing that happens during a run changes it.
#[derive(Clone, Debug)]
pub struct Settings {
    parsed: Parsed,
    merged: Merged,
    guidance: Guidance,
    ignore: Ignore,
    trust_request: Option<TrustRequest>,
    repository: Repository,
    user_folder: Option<PathBuf>,
    network_table: NetworkTable,
    variables: Variables,
}

/// What depends on trust.
#[derive(Clone, Debug)]
struct Merged {
    trusted: bool,
    hooks: Vec<Hook>,
    permissions: Permissions,
    sandbox: SandboxPolicy,
    network: NetworkPolicy,
    mcp_servers: Vec<McpServer>,
    untrusted_mcp_servers: Vec<McpServer>,
    needs_sandbox: Vec<Origin>,
    warnings: Vec<Warning>,
}

impl Settings {
    /// The settings as they apply without trust.
    pub fn load(layers: &Layers, config: &Config) -> Result<Self, ConfigError> {
        Self::load_with(layers, config, &Inline::default())
    }

    /// `inline` comes from a program of the user's, so its servers run as the user's own do.
    pub fn load_with(
        layers: &Layers,
        config: &Config,
        inline: &Inline,
    ) -> Result<Self, ConfigError> {
        let mut parsed = Parsed::default();
        let places = Places::new(layers, &mut parsed.report);
        parsed.read(&places)?;
        if !inline.mcp_servers.is_empty() {
            parsed.add_inline(inline, &places.user)?;
        }
        let network = config.network().clone();
        let mut settings = Self::combine(parsed, &places, config, network, Merge::default())?;
        let mut warnings = Vec::new();
        settings.guidance.add_subagents(inline.subagents()?, &mut warnings);
        // Those of the report outlast a later grant of trust.
        settings.parsed.report.warnings.extend(warnings.iter().cloned());
        settings.merged.warnings.extend(warnings);
        Ok(settings)
    }

    fn combine(
        mut parsed: Parsed,
        places: &Places<'_>,
        config: &Config,
        network_table: NetworkTable,
        mut merge: Merge,
    ) -> Result<Self, ConfigError> {
        let layers = places.layers;
        let ignore = Ignore::load(&places.repository(), &mut parsed.report)?;

        let repository = layers.repository.clone();
        let mut merged = Merged::new(&parsed, &repository, &network_table, &mut merge);
        let denied = merged.permissions.denied_reads().into_iter().cloned().collect();
        let guidance =
            places.guidance(Reader { ignore: ignore.clone(), denied }, &mut parsed.report);
        places.soften(&mut parsed.report.warnings);
        merged.warnings.splice(..0, parsed.report.warnings.iter().cloned());
        let (sources, scripts) = (&parsed.sources, &parsed.scripts);
        Ok(Self {
            trust_request: TrustRequest::new(&repository, merge.needs_trust, sources, scripts),
            user_folder: layers.user.as_ref().map(|user| user.drover.clone()),
            variables: Variables::of(config),
            parsed,
            merged,
            guidance,
            ignore,
            repository,
            network_table,
        })
    }

    /// `None` if nothing in the repository needs trust.
    pub fn trust_request(&self) -> Option<&TrustRequest> {
        self.trust_request.as_ref()
    }

    /// Applies what [`Self::trust_request`] describes. No file is read again.
    #[must_use]
    pub fn into_trusted(self) -> Self {
        self.merged_again(Merge { trusted: true, ..Merge::default() })
    }

    /// Applies the repository's hooks, and nothing else that needs trust.
    #[must_use]
    pub fn with_untrusted_hooks(self) -> Self {
        self.merged_again(Merge { trusts_hooks: true, ..Merge::default() })
    }

    /// Whether a hook is skipped for want of trust.
    pub fn has_untrusted_hooks(&self) -> bool {
        self.merged.hooks.len() < self.parsed.hooks.len()
    }

    fn merged_again(mut self, mut merge: Merge) -> Self {
        if self.is_trusted() {
            return self;
        }
        self.merged = Merged::new(&self.parsed, &self.repository, &self.network_table, &mut merge);
        self.merged.warnings.splice(..0, self.parsed.report.warnings.iter().cloned());
        self
    }

    /// Whether [`Self::into_trusted`] was called.
    pub fn is_trusted(&self) -> bool {
        self.merged.trusted
    }

    pub fn repository(&self) -> &Repository {
        &self.repository
    }

    /// In the order in which they run.
    pub fn hooks(&self) -> &[Hook] {
        &self.merged.hooks
    }

    pub fn permissions(&self) -> &Permissions {
        &self.merged.permissions
    }

    pub fn sandbox(&self) -> &SandboxPolicy {
        &self.merged.sandbox
    }

    pub fn network(&self) -> &NetworkPolicy {
        &self.merged.network
    }

    pub fn mcp_servers(&self) -> &[McpServer] {
        &self.merged.mcp_servers
    }

    pub fn untrusted_mcp_servers(&self) -> &[McpServer] {
        &self.merged.untrusted_mcp_servers
    }

    /// Fills in its variables and reads its `envFile`.
    pub fn resolve_mcp(&self, server: &McpServer) -> Result<McpTransport, ConfigError> {
        self.require_trust(&server.origin)?;
        self.variables.resolve(server)
    }

    pub fn guidance(&self) -> &Guidance {
        &self.guidance
    }

    pub fn ignore(&self) -> &Ignore {
        &self.ignore
    }

    pub fn worktree_setup(&self) -> Result<Option<&WorktreeSetup>, ConfigError> {
        let setup = self.parsed.worktree_setup.get()?.and_then(Option::as_ref);
        setup.map(|setup| self.require_trust(&setup.origin).map(|()| setup)).transpose()
    }

    /// No part of the trust request, since only a server acts on it, and inside a sandbox.
    pub fn cloud_environment(&self) -> Result<Option<CloudEnvironment>, ConfigError> {
        Ok(self.cloud_environments()?.first().map(|(_, environment)| (*environment).clone()))
    }

    /// The repository's files that hooks, MCP servers and set-up commands name.
    pub fn scripts(&self) -> &[Script] {
        &self.parsed.scripts.found
    }

    /// What an agent must not write, whether it exists or not: the repository's policy files, the
    /// scripts, the links that lead to either, and every other policy file that was read.
    pub fn protected_paths(&self) -> Vec<PathBuf> {
        let mut paths = policy_paths(&self.repository);
        let resolved = paths.iter().filter_map(|path| self.repository.resolve(path).ok());
        let linked: Vec<_> = resolved.filter(|found| !found.links.is_empty()).collect();
        paths.extend(
            linked.into_iter().flat_map(|found| found.links.into_iter().chain([found.path])),
        );
        paths.extend(self.scripts().iter().map(|script| script.path.clone()));
        paths.extend(self.parsed.scripts.also_protected.iter().cloned());
        let read = self.files().iter().map(|read| read.file.clone());
        paths.extend(read.filter(|file| file.extension().is_some_and(|end| end == "json")));
        paths.sort();
        paths.dedup();
        paths
    }

    pub fn can_remember(&self, answer: &Always) -> bool {
        self.user_folder.is_some()
            && !answer.is_locked(self.permissions(), self.network())
            && answer.text().is_some()
    }

    /// Allows `answer` from now on, in this run too, and gives the user's file that now says so.
    pub fn remember(&self, answer: &Always) -> Result<PathBuf, ConfigError> {
        let refuse = |cause| ConfigError::CannotRemember { cause };
        let folder = self.user_folder.as_ref().ok_or(refuse("this run has no user settings"))?;
        if answer.is_locked(self.permissions(), self.network()) {
            return Err(refuse("a policy has fixed this list"));
        }
        answer.remember(folder, self.permissions(), self.network()).map(|origin| origin.file)
    }

    /// Every file that was read at the start.
    pub fn files(&self) -> &[FileRead] {
        &self.parsed.report.files
    }

    pub fn warnings(&self) -> &[Warning] {
        &self.merged.warnings
    }

    /// Further warnings for a run that has no sandbox.
    pub fn unenforced_without_sandbox(&self) -> Vec<Warning> {
        let message = "not enforced on commands, because this run has no sandbox";
        let origins = self.merged.needs_sandbox.iter();
        origins.map(|origin| Warning::at(origin, WarningKind::NotEnforced, message)).collect()
    }

    fn require_trust(&self, origin: &Origin) -> Result<(), ConfigError> {
        if origin.layer == crate::Layer::Repository && !self.is_trusted() {
            return Err(ConfigError::Untrusted { origin: Box::new(origin.clone()) });
        }
        Ok(())
    }
}

impl Merged {
    fn new(
        parsed: &Parsed,
        repository: &Repository,
        table: &NetworkTable,
        merge: &mut Merge,
    ) -> Self {
        let applies =
            |hook: &&Hook| merge.trusts_hooks || merge.admits(&hook.origin, || hook.describe());
        let hooks = parsed.hooks.iter().filter(applies).cloned().collect();
        let (mut mcp_servers, untrusted_mcp_servers) = McpFile::merge(&parsed.mcp, merge);
        if let Optional::Read(Some(setup)) = &parsed.worktree_setup {
            merge.admits(&setup.origin, || setup.describe());
        }
        let permissions = Permissions::merge(&parsed.permissions, repository.workspace(), merge);
        let sandbox = SandboxPolicy::merge(&parsed.sandbox, merge);
        let network = if merge.on_server {
            let mut files = parsed.network.clone();
            for file in parsed.environments.iter().filter_map(|(_, file)| file.get().ok()?) {
                file.environment.limit(&mut mcp_servers, &file.origin, merge);
                files.push(file.network.clone());
            }
            let network = NetworkPolicy::merge_on_server(&files, table, merge);
            permissions.warn_of_closed_fetches(&network, merge);
            network
        } else {
            NetworkPolicy::merge(&parsed.network, table, merge)
        };
        Self {
            trusted: merge.trusted,
            hooks,
            mcp_servers,
            untrusted_mcp_servers,
            permissions,
            sandbox,
            network,
            needs_sandbox: std::mem::take(&mut merge.needs_sandbox),
            warnings: std::mem::take(&mut merge.warnings),
        }
    }
}
