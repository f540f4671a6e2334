//! The services that Drover knows, and those of them that a server is set up for.

use std::fmt;
use std::sync::Arc;

use drover_config::Config;

use crate::{Connector, EventKind, Forge, Service, github, slack};

pub const SERVICES: &[&Service] = &[&github::SERVICE, &slack::SERVICE];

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
            slack::Slack::new(config).map(|it| Arc::new(it) as _),
        ];
        Self(all.into_iter().flatten().collect())
    }

    pub fn get(&self, name: &str) -> Option<&Arc<dyn Connector>> {
        self.iter().find(|connector| connector.service().name == name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<dyn Connector>> {
        self.0.iter()
    }

    /// The service that hosts a repository, and the repository's name there. A bare `owner/name`
    /// is on GitHub.
    pub fn forge_of(&self, repo_or_url: &str) -> Option<(&'static str, &dyn Forge, String)> {
        self.iter().find_map(|connector| {
            let (name, forge) = (connector.service().name, connector.forge()?);
            let is_bare = name == github::SERVICE.name && github::is_repo(repo_or_url);
            let repo = is_bare.then(|| repo_or_url.to_owned());
            Some((name, forge, repo.or_else(|| forge.repo_at(repo_or_url))?))
        })
    }
}

impl fmt::Debug for Connectors {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.iter().map(|it| it.service().name)).finish()
    }
}
