//! The forges on which a bot's repositories are.

use drover_config::Config;
use drover_connectors::{Connectors, SERVICES, Service, ServiceKind, event_kind, github, service};

use crate::{Bot, Problems};

/// Only there may a group hold groups.
const NESTING: &str = "gitlab";
const WHOLE: &str = "Give its whole address, such as \"https://git.example.com/acme/shop\".";

impl Bot {
    /// The address of one of its `repos`.
    pub(crate) fn repo_url(&self, config: &Config, repo: &str) -> String {
        match is_short_name(repo) {
            true => {
                let forge = self.forge_for(config, repo).unwrap_or(github::SERVICE.name);
                format!("{}/{repo}", config.forge_url(forge))
            }
            false => repo.to_owned(),
        }
    }

    /// Whether a warning that the forge is not set up concerns it. The forges share their tools.
    pub(crate) fn needs_forge(&self, forge: &Service, connectors: &Connectors) -> bool {
        match &self.named_forges()[..] {
            [] => {
                forge.name == github::SERVICE.name
                    && connectors.iter().all(|it| it.forge().is_none())
            }
            named => named.contains(&forge.name),
        }
    }

    pub(crate) fn check_forges(&self, config: &Config, problems: &mut Problems) {
        let before = problems.0.len();
        for (index, repo) in self.spec.repos.iter().enumerate() {
            let field = format!("repos[{index}]");
            let is_address = repo.contains(':') && !repo.contains(['*', ' ']);
            let is_on_usual = |forge: &str| {
                let host = repo.split('/').next().map(|first| format!("://{first}"));
                repo.matches('/').count() == 1
                    || forge == NESTING
                        && host.is_none_or(|it| !config.forge_url(forge).ends_with(&it))
            };
            match &self.forge_for(config, repo) {
                _ if is_address => {}
                Ok(forge) if is_short_name(repo) && is_on_usual(forge) => {}
                Err(several) if is_short_name(repo) => {
                    problems.add(
                        field,
                        format!("it could be on {}", several.join(" or on ")),
                        WHOLE,
                    );
                }
                _ => {
                    let help = "Write it like \"acme/shop\", or give its whole address.";
                    problems.add(field, "that is not one repository", help);
                }
            }
        }
        let urls = self.repo_urls(config);
        let used: Vec<_> = urls.iter().filter_map(|url| service(config.forge_at(url)?)).collect();
        if used.is_empty() || problems.0.len() > before {
            return;
        }
        let of_triggers = self.spec.triggers.iter().enumerate();
        let of_triggers = of_triggers
            .map(|(index, it)| (format!("triggers[{index}].on"), forge_of_event(&it.on)));
        let of_channels = self.manifest.channels.iter().map(|it| ("repos".into(), it.kind.forge()));
        for (field, forge) in of_triggers.chain(of_channels) {
            // Until a forge is set up, nothing says which addresses are its own.
            if let Some(forge) = forge
                && used.iter().all(|it| it.name != forge)
                && (config.has_forge(forge) || used.len() == urls.len())
            {
                let message = format!("none of the bot's repositories is on {forge}");
                let help = format!(
                    "Add the whole address of one, such as \"{}/acme/shop\".",
                    config.forge_url(forge)
                );
                problems.add(field, message, &help);
            }
        }
        for (index, tool) in self.spec.extra_tools.iter().enumerate() {
            let has_it = |forge: &Service| forge.tools.contains(&tool.as_str());
            if forges().any(has_it) && !used.iter().copied().any(has_it) {
                let message = format!("`{tool}` does not work with {}", used[0].name);
                problems.add(format!("extra_tools[{index}]"), message, "Remove it.");
            }
        }
    }

    /// Where a bare name is. The error lists the forges that it could mean.
    fn forge_for(&self, config: &Config, repo: &str) -> Result<&'static str, Vec<&'static str>> {
        let naming =
            self.manifest.channels.iter().filter(|it| it.repos.iter().any(|it| it == repo));
        let mut candidates: Vec<_> = naming.filter_map(|it| it.kind.forge()).collect();
        candidates.sort_unstable();
        candidates.dedup();
        if candidates.len() > 1 {
            return Err(candidates);
        }
        if candidates.is_empty() {
            candidates = self.named_forges();
        }
        if candidates.is_empty() {
            candidates.extend(forges().map(|it| it.name).filter(|name| config.has_forge(name)));
        }
        match candidates[..] {
            [only] => Ok(only),
            [] => Ok(github::SERVICE.name),
            _ if candidates.contains(&github::SERVICE.name) => Ok(github::SERVICE.name),
            _ => Err(candidates),
        }
    }

    /// By its triggers, and by those of its channels.
    fn named_forges(&self) -> Vec<&'static str> {
        let of_channels = self.manifest.channels.iter().flat_map(|channel| &channel.triggers);
        let triggers = self.spec.triggers.iter().chain(of_channels);
        let mut names: Vec<_> = triggers.filter_map(|it| forge_of_event(&it.on)).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

pub(crate) fn forges() -> impl Iterator<Item = &'static Service> {
    SERVICES.iter().copied().filter(|service| service.kind == ServiceKind::Forge)
}

/// The forge that has an event such as `gitea.pr_opened`.
pub fn forge_of_event(on: &str) -> Option<&'static str> {
    event_kind(on).filter(|(service, _)| service.kind == ServiceKind::Forge).map(|it| it.0.name)
}

fn is_short_name(repo: &str) -> bool {
    let is_plain = |part: &str| {
        part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            && part.chars().any(|c| c != '.')
    };
    repo.contains('/') && repo.split('/').all(is_plain)
}
