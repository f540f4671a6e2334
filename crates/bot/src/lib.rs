//! Reads, checks and writes the definitions of bots. A folder and a request give the same [`Bot`],
//! and a server stores either through its [`Registry`].

mod check;
mod credentials;
pub mod drafting;
mod fields;
mod filters;
mod folder;
mod problems;
mod registry;
mod schedule;
mod tools;
mod triggers;

use std::time::Duration;

use drover_config::{Config, parse_duration};
use drover_protocol::BotSpec;
use drover_store::BotRevision;

pub use drover_connectors::event_kind;
pub use fields::read_spec;
pub use filters::Filters;
pub use problems::{Problem, Problems};
pub use registry::{Registry, RegistryError, Saved, may_create};
pub use schedule::Schedule;
pub use tools::BOT_TOOLS;

/// The triggers that belong to no service.
pub const CRON: &str = "cron";
pub const WEBHOOK: &str = "webhook";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bot {
    pub name: String,
    pub instructions: String,
    pub spec: BotSpec,
}

impl From<BotRevision> for Bot {
    fn from(BotRevision { bot, instructions, spec, .. }: BotRevision) -> Self {
        Self { name: bot, instructions, spec }
    }
}

impl Bot {
    pub fn timeout(&self) -> Option<Duration> {
        parse_duration(self.spec.timeout.as_deref()?).filter(|limit| limit.as_millis() > 0)
    }

    /// The addresses of its own repositories, or else of its environment's.
    pub fn repo_urls(&self, config: &Config) -> Vec<String> {
        let BotSpec { repos, environment, .. } = &self.spec;
        match environment.as_deref().map(|name| config.environment(Some(name))) {
            Some(Ok(environment)) if repos.is_empty() => {
                environment.repos.iter().map(|repo| repo.url.clone()).collect()
            }
            _ => repos.iter().map(|repo| repo_url(config, repo)).collect(),
        }
    }

    /// A unified diff of its files, from those of `older`.
    pub fn diff_from(&self, older: &Self) -> String {
        let pairs = older.files().into_iter().zip(self.files());
        pairs.map(|((path, old), (_, new))| diff(path, &old, &new)).collect()
    }
}

/// Unified, and empty if the two are the same.
pub fn diff(path: &str, old: &str, new: &str) -> String {
    let mut differ = similar::TextDiff::configure();
    let diff = differ.timeout(Duration::from_secs(1)).diff_lines(old, new);
    let (old, new) = (format!("a/{path}"), format!("b/{path}"));
    diff.unified_diff().missing_newline_hint(false).header(&old, &new).to_string()
}

/// `owner/name` is on GitHub. An address stays as it is.
pub fn repo_url(config: &Config, repo: &str) -> String {
    if is_short_name(repo) {
        format!("{}/{repo}", config.github().git_url)
    } else {
        repo.to_owned()
    }
}

fn is_short_name(repo: &str) -> bool {
    let is_plain = |part: &str| {
        part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            && part.chars().any(|c| c != '.')
    };
    repo.split_once('/').is_some_and(|(owner, name)| is_plain(owner) && is_plain(name))
}
