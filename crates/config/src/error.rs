//! What can be wrong with the settings. No message repeats a value that might be a key.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::Origin;
use crate::builtin::BUILTINS;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot tell where your home folder is")]
    NoHome,
    #[error("cannot read {}: {cause}", file.display())]
    Unreadable { file: PathBuf, cause: io::Error },
    #[error("{}:{line}:{column}: {cause}", file.display())]
    Invalid { file: PathBuf, line: usize, column: usize, cause: String, fix: String },
    #[error("no model is configured")]
    NoModel { file: PathBuf },
    #[error("unknown model `{name}`")]
    UnknownModel { name: String, similar: Option<String>, providers: Vec<String> },
    #[error("unknown model `{name}`: there is no provider `{provider}`")]
    UnknownProvider { name: String, provider: String, providers: Vec<String>, file: PathBuf },
    #[error("more than one provider has a model `{name}`")]
    AmbiguousModel { name: String, candidates: Vec<String> },
    #[error("provider `{provider}` needs the variable {variable}, which is not set")]
    MissingVariable { provider: String, variable: String },
    #[error("[cluster] needs the variable {variable}, which is not set")]
    MissingClusterVariable { variable: String, holds: &'static str },
    #[error("the variable {variable} {cause}")]
    InvalidVariable { variable: String, cause: String },
    #[error("cannot open the workspace {}: {cause}", folder.display())]
    NoWorkspace { folder: PathBuf, cause: io::Error },
    #[error("the team's folder {} does not exist", folder.display())]
    NoTeamFolder { folder: PathBuf },
    #[error("cannot read {}: {cause}", file.display())]
    UnreadableProjectFile { file: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}", file.display())]
    Unwritable { file: PathBuf, cause: io::Error },
    #[error("the team's policy allows no run mode looser than {by}")]
    RunModeForbidden { by: Box<Origin> },
    #[error("the MCP server {origin} {cause}")]
    McpServer { origin: Box<Origin>, cause: String, fix: String },
    #[error("{origin} is skipped until the repository is trusted")]
    Untrusted { origin: Box<Origin> },
    #[error("cannot remember this answer: {cause}")]
    CannotRemember { cause: &'static str },
    #[error("there is no environment `{name}`")]
    UnknownEnvironment { name: String, similar: Option<String>, known: Vec<String> },
    #[error("{cause}")]
    InvalidRequest { cause: String, fix: String },
    /// Found while loading, in a file that was not needed until now.
    #[error(transparent)]
    Earlier(Arc<ConfigError>),
}

impl ConfigError {
    pub fn help(&self) -> Option<String> {
        Some(match self {
            Self::NoHome => "Set DROVER_HOME to a folder for Drover's settings and logs.".into(),
            Self::Unreadable { .. } => {
                "Make it a file that you can read, or set DROVER_HOME to another folder.".into()
            }
            Self::Invalid { fix, .. }
            | Self::McpServer { fix, .. }
            | Self::InvalidRequest { fix, .. } => fix.clone(),
            Self::UnknownEnvironment { similar, known, .. } => format!(
                "{}The server's config.toml has these: {}.",
                similar.as_ref().map(|name| format!("Did you mean `{name}`? ")).unwrap_or_default(),
                known.join(", "),
            ),
            Self::NoModel { file } => {
                let keys = BUILTINS.iter().filter_map(|builtin| builtin.key_vars.first().copied());
                format!(
                    "Set one of {}.\nOr describe your own server in {}:\n\n  \
                     model = \"local/MODEL\"\n\n  [providers.local]\n  api = \"chat\"\n  \
                     base_url = \"http://127.0.0.1:11434/v1\"",
                    keys.collect::<Vec<_>>().join(", "),
                    file.display(),
                )
            }
            Self::UnknownModel { similar, providers, .. } => format!(
                "{}Name a model as provider/model, or by an alias from config.toml. Providers: {}.",
                similar.as_ref().map(|name| format!("Did you mean `{name}`? ")).unwrap_or_default(),
                providers.join(", "),
            ),
            Self::UnknownProvider { provider, providers, file, .. } => format!(
                "Use one of {}, or add [providers.{provider}] to {}.",
                providers.join(", "),
                file.display(),
            ),
            Self::AmbiguousModel { candidates, .. } => {
                format!("Name one of {}.", candidates.join(", "))
            }
            Self::MissingVariable { variable, .. } => {
                format!("Run `export {variable}=...`, or choose another model with --model.")
            }
            Self::MissingClusterVariable { holds, .. } => format!("Set it to {holds}."),
            Self::InvalidVariable { variable, .. } => format!("Correct or unset {variable}."),
            Self::NoWorkspace { .. } => "Name a folder that exists and that you can read.".into(),
            Self::NoTeamFolder { .. } => "Create it, or correct `team_dir` in config.toml.".into(),
            Self::UnreadableProjectFile { .. } => {
                "Make it a plain, readable file of at most 1 MiB, or remove it.".into()
            }
            Self::Unwritable { .. } => "Check its folder's permissions and the free space.".into(),
            Self::RunModeForbidden { .. } => {
                "Leave out --run-mode, or choose a stricter one.".into()
            }
            Self::Untrusted { .. } => "Read that file, then run again with --trust.".into(),
            Self::CannotRemember { .. } => "Allow it once instead.".into(),
            Self::Earlier(error) => return error.help(),
        })
    }
}

/// What is wrong with one value, before its place in the file is added.
pub(crate) struct Fault {
    /// Goes on from the name of the key: "must be above 0".
    pub cause: String,
    pub fix: String,
}

impl Fault {
    pub(crate) fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into() }
    }
}

/// The candidate that `word` is most likely a slip for.
pub fn most_similar<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = candidates.into_iter().map(|other| (strsim::jaro(&word, other), other));
    let best = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, other)| other)
}
