//! The settings of a server's run, and how they differ from a local one's.

use std::path::Path;

use super::{Merged, Settings};
use crate::load::Parsed;
use crate::merge::Merge;
use crate::network::NetworkTable;
use crate::places::Places;
use crate::{
    CloudEnvironment, Config, ConfigError, Inline, Layer, Layers, MachineSettings, Repository,
    SANDBOX_HOME, Warning, WarningKind,
};

impl Settings {
    /// There is no user layer. The repository is trusted, as all that it starts is sandboxed, but
    /// it can loosen neither the sandbox nor the environment's network.
    pub fn for_server(
        config: &Config,
        environment: &MachineSettings,
        repository: Repository,
        inline: Inline,
    ) -> Result<Self, ConfigError> {
        let layers = Layers { user: None, ..Layers::new(config, repository) };
        let mut parsed = Parsed::default();
        let places = Places::new(&layers, &mut parsed.report).with_home(SANDBOX_HOME.into());
        parsed.read(&places)?;
        parsed.add_inline(&inline, &places.repository())?;
        let network = environment.network.clone();
        let mut settings = Self::combine(parsed, &places, config, network, Merge::on_server())?;
        // A file that cannot be read may hold a restriction.
        settings.cloud_environments()?;
        settings.guidance.add_subagents(inline.subagents()?, &mut settings.merged.warnings);
        settings.trust_request = None;
        Ok(settings.with_variables([]))
    }

    /// From here on these are the only variables that a repository's or a request's MCP server can
    /// name. The team's entries keep the machine's, and never see these: they run unconfined.
    #[must_use]
    pub fn with_variables(mut self, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        self.variables.of_run = Some(variables.into_iter().collect());
        self
    }

    #[must_use]
    pub fn with_skills(mut self, skills: Vec<crate::GivenSkill>) -> Self {
        self.guidance.add_skills(skills);
        self
    }

    /// Each `environment.json`, with the folder in which its commands run.
    pub fn cloud_environments(&self) -> Result<Vec<(&Path, &CloudEnvironment)>, ConfigError> {
        let mut all = Vec::new();
        for (folder, file) in &self.parsed.environments {
            all.extend(file.get()?.map(|file| (folder.as_path(), &file.environment)));
        }
        Ok(all)
    }

    /// What this local run uses, and a server's run of the same files would not.
    pub fn unused_on_server(&self) -> Vec<Warning> {
        let own = self.files().iter().filter_map(|read| {
            let why = match read.layer {
                Layer::User => "a server reads no user's files",
                Layer::Team => "a server reads its own team files, not this machine's",
                Layer::Repository => return None,
            };
            let message = format!("{}: {why}", read.summary);
            Some(Warning::about(&read.file, WarningKind::NotEnforced, message))
        });
        let mut unused: Vec<_> = own.collect();

        let mut merge = Merge::on_server();
        Merged::new(&self.parsed, &self.repository, &NetworkTable::default(), &mut merge);
        unused.extend(merge.refused.into_iter().map(|(origin, what)| {
            let message = format!("on a server only its environment can grant {what}");
            Warning::at(&origin, WarningKind::NotEnforced, message)
        }));

        let servers = self.parsed.mcp.iter().flat_map(|file| &file.servers);
        for server in servers.filter(|server| server.origin.layer == Layer::Repository) {
            let needs = server.local_needs();
            if !needs.is_empty() {
                let message = format!(
                    "needs {}; a server has only committed files, secrets and the run's variables",
                    needs.join(", ")
                );
                unused.push(Warning::at(&server.origin, WarningKind::NotEnforced, message));
            }
        }
        if let Ok(Some(Some(setup))) = self.parsed.worktree_setup.get() {
            let message = "a server runs `install` of environment.json in its place";
            unused.push(Warning::at(&setup.origin, WarningKind::NotEnforced, message));
        }
        unused
    }
}
