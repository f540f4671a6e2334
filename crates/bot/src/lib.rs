//! Reads, checks and writes the definitions of bots. A folder and a request give the same [`Bot`],
//! and a server stores either through its [`Registry`].

mod check;
mod compile;
mod credentials;
pub mod drafting;
pub mod events;
mod fields;
mod files;
mod filters;
mod folder;
mod forges;
mod host;
pub mod manifest;
mod places;
mod problems;
mod project;
mod projects;
mod registry;
mod schedule;
mod templates;
mod tools;
mod triggers;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use drover_config::{Config, parse_duration};
use drover_protocol::BotSpec;
use drover_store::BotRevision;

pub use compile::package::package_sources;
pub use drover_connectors::event_kind;
pub use fields::read_spec;
pub use files::Files;
pub use filters::Filters;
pub use folder::{private_folder, write_files};
pub use forges::forge_of_event;
pub use host::{
    BotLog, Callbacks, Confinement, Content, Failure, Fault, Host, HostError, Hosts, Judgement,
    Launch, Lease, NoCallbacks, Node, ToolCall, ToolOutcome,
};
pub use manifest::Manifest;
pub use problems::{Lack, Problem, Problems};
pub use project::{
    Examined, Loaded, left_out, name_of_project, own_node_modules, project_folder, stamp,
};
pub use projects::is_project;
pub use registry::{Deployment, Registry, RegistryError, Saved, may_create};
pub use schedule::Schedule;
pub use templates::Template;
pub use tools::{BOT_TOOLS, PURPOSES};
pub use triggers::trigger_keys;

/// The triggers that belong to no service.
pub const CRON: &str = "cron";
pub const WEBHOOK: &str = "webhook";

const USUAL_TOOL_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bot {
    pub name: String,
    pub instructions: String,
    pub spec: BotSpec,
    /// Its project. Empty, as is the manifest, if the fields above say all.
    pub files: Files,
    pub manifest: Arc<Manifest>,
}

impl From<BotRevision> for Bot {
    fn from(BotRevision { bot, instructions, spec, folder, .. }: BotRevision) -> Self {
        // It is sealed as this crate wrote it, and the manifest only gains optional fields.
        let (files, manifest) = folder
            .map_or(Ok(Default::default()), serde_json::from_value)
            .inspect_err(|error| tracing::error!(bot, %error, "a revision's files cannot be read"))
            .unwrap_or_default();
        Self { name: bot, instructions, spec, files, manifest: Arc::new(manifest) }
    }
}

impl Bot {
    pub fn timeout(&self) -> Option<Duration> {
        time_limit(self.spec.timeout.as_deref()?)
    }

    /// For one call of a tool of its own.
    pub fn tool_timeout(&self) -> Duration {
        self.spec.tool_timeout.as_deref().and_then(time_limit).unwrap_or(USUAL_TOOL_TIMEOUT)
    }

    /// The addresses of its own repositories, or else of its environment's.
    pub fn repo_urls(&self, config: &Config) -> Vec<String> {
        let BotSpec { repos, environment, .. } = &self.spec;
        match environment.as_deref().map(|name| config.environment(Some(name))) {
            Some(Ok(environment)) if repos.is_empty() => {
                environment.repos.iter().map(|repo| repo.url.clone()).collect()
            }
            _ => repos.iter().map(|repo| self.repo_url(config, repo)).collect(),
        }
    }

    /// A unified diff of its files, from those of `older`.
    pub fn diff_from(&self, older: &Self) -> String {
        let pairs = older.texts().into_iter().zip(self.texts());
        let texts = pairs.map(|((path, old), (_, new))| diff(path, &old, &new));
        // Code may hold keys, which a reader of the diff must not see.
        let paths: BTreeSet<_> =
            self.files.iter().chain(older.files.iter()).map(|it| it.0).collect();
        let changed =
            paths.into_iter().filter(|path| self.files.get(path) != older.files.get(path));
        texts.chain(changed.map(|path| format!("Files a/{path} and b/{path} differ\n"))).collect()
    }
}

fn time_limit(written: &str) -> Option<Duration> {
    parse_duration(written).filter(|limit| limit.as_millis() > 0)
}

/// Unified, and empty if the two are the same.
pub fn diff(path: &str, old: &str, new: &str) -> String {
    let mut differ = similar::TextDiff::configure();
    let diff = differ.timeout(Duration::from_secs(1)).diff_lines(old, new);
    let (old, new) = (format!("a/{path}"), format!("b/{path}"));
    diff.unified_diff().missing_newline_hint(false).header(&old, &new).to_string()
}
