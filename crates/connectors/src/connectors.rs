//! The services that Drover knows, and those of them that a server is set up for.

use std::fmt;
use std::sync::Arc;

use drover_config::Config;

use crate::{
    Connector, EventKind, Forge, Service, bitbucket, gitea, github, gitlab, slack, trackers,
};

pub const SERVICES: &[&Service] = &[
    &github::SERVICE,
    &gitlab::SERVICE,
    &bitbucket::SERVICE,
    &gitea::SERVICE,
    &slack::SERVICE,
    &trackers::linear::SERVICE,
    &trackers::jira::SERVICE,
    &trackers::sentry::SERVICE,
    &trackers::pagerduty::SERVICE,
];

pub fn service(name: &str) -> Option<&'static Service> {
    SERVICES.iter().copied().find(|service| service.name == name)
}

/// By its full name, such as `github.pr_opened`.
pub fn event_kind(name: &str) -> Option<(&'static Service, &'static EventKind)> {
    let service = service(name.split_once('.')?.0)?;
    Some((service, service.events.iter().find(|event| event.name == name)?))
}

/// A connector for each service that has a table in `config.toml`. Clones share them.
#[derive(Clone, Default)]
pub struct Connectors(Arc<[Arc<dyn Connector>]>);

impl Connectors {
    /// Makes no request.
    pub fn new(config: &Config) -> Self {
        let all: [Option<Arc<dyn Connector>>; _] = [
            config.github().is_configured.then(|| Arc::new(github::GitHub::new(config)) as _),
            gitlab::GitLab::new(config).map(|it| Arc::new(it) as _),
            bitbucket::Bitbucket::new(config).map(|it| Arc::new(it) as _),
            gitea::Gitea::new(config).map(|it| Arc::new(it) as _),
            slack::Slack::new(config).map(|it| Arc::new(it) as _),
        ];
        Self(all.into_iter().flatten().chain(trackers::connectors(config)).collect())
    }

    pub fn get(&self, name: &str) -> Option<&Arc<dyn Connector>> {
        self.iter().find(|connector| connector.service().name == name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<dyn Connector>> {
        self.0.iter()
    }

    /// The service that hosts the repository or pull request at `url`, and the repository's name
    /// there.
    pub fn forge_of(&self, url: &str) -> Option<(&'static str, &dyn Forge, String)> {
        let hosts = self.iter().filter_map(|connector| {
            let forge = connector.forge()?;
            Some((connector.service().name, forge, forge.repo_at(url)?))
        });
        // A forge below another's address looks like one of that one's groups.
        hosts.min_by_key(|(.., repo)| repo.len())
    }
}

impl fmt::Debug for Connectors {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.iter().map(|it| it.service().name)).finish()
    }
}
