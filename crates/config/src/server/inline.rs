//! MCP servers and subagents that come with a request, and not from a file.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use drover_protocol::SubagentSpec;
use serde_json::{Value, json};

use crate::json::Document;
use crate::layers::Rank;
use crate::mcp::McpFile;
use crate::place::Place;
use crate::report::printable;
use crate::source::Source;
use crate::{ConfigError, Layer, McpServer, Repository, Subagent, Warning};

/// Stands where a file's name would.
pub(crate) const REQUEST: &str = "the request";
const MAX_NAME_CHARS: usize = 100;

/// They replace a repository's of the same name. On a server they are confined as those are.
#[derive(Clone, Default)]
pub struct Inline {
    /// By name, each as `mcp.json` would have it.
    pub mcp_servers: BTreeMap<String, Value>,
    pub subagents: Vec<SubagentSpec>,
}

impl Inline {
    /// Whether `server` came with a request.
    pub fn brought(server: &McpServer) -> bool {
        server.origin.file == Path::new(REQUEST)
    }

    /// Finds what [`crate::Settings::for_server`] would refuse, without a repository.
    pub fn check(&self) -> Result<(), ConfigError> {
        let repository = Repository::side_by_side("/".into(), Vec::new());
        let place = Place { rank: Rank::Repository, project: "/".into(), home: None, repository };
        self.mcp_file(&place, &mut Vec::new())?;
        self.subagents().map(drop)
    }

    pub(crate) fn mcp_file(
        &self,
        place: &Place,
        warnings: &mut Vec<Warning>,
    ) -> Result<McpFile, ConfigError> {
        let source =
            Source::new(REQUEST.into(), json!({ "mcpServers": self.mcp_servers }).to_string());
        let mut found = Vec::new();
        let file = Document::read(&source, place, &mut found, McpFile::read).map_err(|error| {
            let ConfigError::Invalid { cause, fix, .. } = error else { return error };
            ConfigError::InvalidRequest { cause, fix }
        })?;
        warnings.extend(found.into_iter().map(|warning| Warning { line: None, ..warning }));
        for name in self.mcp_servers.keys() {
            check_name("an MCP server", name)?;
            // A file may be shared with other programs. A request has no such excuse.
            if !file.has_entry(name) {
                let cause = format!("the MCP server `{name}` has no `command` or `url`");
                return Err(invalid(cause, "Add one."));
            }
        }
        Ok(file)
    }

    pub(crate) fn subagents(&self) -> Result<Vec<Subagent>, ConfigError> {
        let mut names = HashSet::new();
        let read = |spec: &SubagentSpec| {
            let name = spec.name.trim();
            check_name("a subagent", name)?;
            if !names.insert(name.to_owned()) {
                return Err(invalid(format!("two subagents are called `{name}`"), "Rename one."));
            }
            if spec.prompt.trim().is_empty() {
                return Err(invalid(format!("the subagent `{name}` has no prompt"), "Add one."));
            }
            let (model, model_params) = Subagent::read_model(spec.model.as_deref().unwrap_or(""));
            Ok(Subagent {
                name: name.to_owned(),
                description: Some(spec.description.trim().to_owned()).filter(|it| !it.is_empty()),
                model,
                model_params,
                readonly: false,
                background: false,
                prompt: spec.prompt.clone(),
                file: PathBuf::from(REQUEST),
                layer: Layer::Repository,
            })
        };
        self.subagents.iter().map(read).collect()
    }
}

fn check_name(what: &str, name: &str) -> Result<(), ConfigError> {
    if name.trim().is_empty() || name.chars().count() > MAX_NAME_CHARS || printable(name) != name {
        let fix = format!("Give it one line of up to {MAX_NAME_CHARS} characters.");
        return Err(invalid(format!("{what} has a name that cannot be used"), &fix));
    }
    Ok(())
}

fn invalid(cause: String, fix: &str) -> ConfigError {
    ConfigError::InvalidRequest { cause, fix: fix.to_owned() }
}
