//! The servers of `mcp.json`.

mod env_file;
mod limits;
mod resolve;

use std::path::PathBuf;
use std::time::Duration;

use drover_protocol::counted;

use crate::json::{Node, Object, is_remark};
use crate::merge::Merge;
use crate::place::Place;
use crate::{ConfigError, Origin, Warning, WarningKind};
pub(crate) use resolve::Variables;
pub use resolve::{McpAuth, McpTransport};

#[derive(Clone, Debug)]
pub struct McpServer {
    pub name: String,
    /// Whether a run must fail if it cannot be reached.
    pub required: bool,
    pub timeout: Option<Duration>,
    /// The repository's files that its command names.
    pub files: Vec<PathBuf>,
    pub origin: Origin,
    tools: Option<Vec<String>>,
    disabled_tools: Vec<String>,
    written: Written,
    pub(crate) place: Place,
}

/// A transport whose variables have not been filled in.
#[derive(Clone)]
enum Written {
    Stdio {
        command: String,
        args: Vec<String>,
        env: Vec<(String, String)>,
        env_file: Option<String>,
        cwd: Option<String>,
    },
    Http {
        url: String,
        headers: Vec<(String, String)>,
        auth: Option<WrittenAuth>,
        sse: bool,
    },
}

#[derive(Clone)]
struct WrittenAuth {
    client_id: String,
    client_secret: Option<String>,
    scopes: Vec<String>,
}

/// People paste tokens into these files.
impl std::fmt::Debug for Written {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(if let Self::Stdio { .. } = self { "Stdio(..)" } else { "Http(..)" })
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct McpFile {
    pub servers: Vec<McpServer>,
    pub is_teams: bool,
    disabled: Vec<Origin>,
}

impl McpServer {
    /// Whether `tools` and `disabledTools` let the agent have this tool.
    pub fn offers(&self, tool: &str) -> bool {
        let lists = |names: &[String]| names.iter().any(|name| name == tool || name == "*");
        self.tools.as_deref().is_none_or(lists) && !lists(&self.disabled_tools)
    }

    /// A stdio server's command as one line, and its folder, as written.
    pub(crate) fn command_line(&self) -> Option<(String, Option<&str>)> {
        let Written::Stdio { command, args, cwd, .. } = &self.written else { return None };
        let quoted = args.iter().map(|arg| {
            if arg.contains(char::is_whitespace) { format!(" {arg:?}") } else { format!(" {arg}") }
        });
        Some((command.clone() + &quoted.collect::<String>(), cwd.as_deref()))
    }

    /// The variables and the `envFile` that it takes from the machine.
    pub(crate) fn local_needs(&self) -> Vec<String> {
        let value = |(_, value): &(String, String)| value.clone();
        let (texts, file): (Vec<_>, _) = match &self.written {
            Written::Stdio { command, args, env, env_file, .. } => {
                let words = args.iter().chain([command]).cloned();
                (words.chain(env.iter().map(value)).collect(), env_file.clone())
            }
            Written::Http { url, headers, auth, .. } => {
                let auth =
                    auth.iter().flat_map(|it| it.client_secret.iter().chain([&it.client_id]));
                (auth.chain([url]).cloned().chain(headers.iter().map(value)).collect(), None)
            }
        };
        let names = texts.iter().flat_map(|text| text.split("${").skip(1));
        let names = names.filter_map(|rest| Some(rest.split_once('}')?.0));
        let names = names.filter(|name| !resolve::PLACE_NAMES.contains(name));
        let names = names.map(|name| name.strip_prefix("env:").unwrap_or(name));
        let names = names.map(|name| name.split(":-").next().unwrap_or(name).to_owned());
        names.collect::<std::collections::BTreeSet<_>>().into_iter().chain(file).collect()
    }

    /// Leaves out what looks like a pasted key, but shows every variable that it would read.
    fn describe(&self) -> String {
        let (mut text, pairs) = match &self.written {
            Written::Http { url, headers, auth, .. } => {
                let mut pairs = headers.clone();
                if let Some(auth) = auth {
                    pairs.push(("CLIENT_ID".into(), auth.client_id.clone()));
                    pairs.extend(auth.client_secret.clone().map(|s| ("CLIENT_SECRET".into(), s)));
                    pairs.extend(auth.scopes.iter().map(|scope| ("scope".into(), scope.clone())));
                }
                (format!("at {url}"), pairs)
            }
            Written::Stdio { env, env_file, .. } => {
                let (line, _) = self.command_line().unwrap_or_default();
                let mut pairs = env.clone();
                pairs.extend(env_file.clone().map(|file| ("envFile".into(), file)));
                (format!("running `{line}`"), pairs)
            }
        };
        for (index, (name, value)) in pairs.iter().enumerate() {
            let secret = ["key", "token", "secret", "pass", "auth"]
                .iter()
                .any(|word| name.to_lowercase().contains(word));
            let value = if secret && !value.contains("${") { "..." } else { value };
            text += &format!("{} {name}={value}", if index == 0 { " with" } else { "," });
        }
        format!("MCP server `{}` {text}", self.name)
    }
}

impl McpFile {
    pub(crate) fn read(root: &mut Object<'_>) -> Result<Self, ConfigError> {
        let mut file = Self { is_teams: root.node.place().rank.is_team(), ..Self::default() };
        root.unsupported("servers", r#"write "mcpServers": { "NAME": { "url": "..." } }"#);
        let Some(mut servers) = root.object("mcpServers")? else { return Ok(file) };
        for (name, node) in servers.take_all() {
            if node.as_str().is_some() && is_remark(&name) {
                continue;
            }
            let mut server = node.object()?;
            let (disabled, enabled) = (server.flag("disabled")?, server.flag("enabled")?);
            if disabled == Some(true) || enabled == Some(false) {
                file.disabled.push(server.node.origin(&name));
            } else {
                file.servers.extend(read_server(name, server)?);
            }
        }
        Ok(file)
    }

    pub(crate) fn has_entry(&self, name: &str) -> bool {
        let origins = self.servers.iter().map(|server| &server.origin);
        origins.chain(&self.disabled).any(|origin| origin.text == name)
    }

    pub(crate) fn summary(&self) -> String {
        let names: Vec<_> = self.servers.iter().map(|server| server.name.as_str()).collect();
        let list = if names.is_empty() { String::new() } else { format!(": {}", names.join(", ")) };
        format!("{}{list}", counted(names.len(), "MCP server"))
    }

    /// The servers to start, and those that wait for trust. `files` come strongest first.
    pub(crate) fn merge(files: &[Self], merge: &mut Merge) -> (Vec<McpServer>, Vec<McpServer>) {
        let (mut servers, mut untrusted) = (Vec::new(), Vec::new());
        let mut taken: Vec<&Origin> = Vec::new();
        for file in files {
            for server in &file.servers {
                if let Some(by) = taken.iter().find(|other| other.text == server.name) {
                    let message = format!("replaced by the entry in {}", by.file.display());
                    // There it is somebody else's entry: the team's, or another repository's.
                    let kind =
                        if merge.on_server { WarningKind::NotEnforced } else { WarningKind::Note };
                    merge.warnings.push(Warning::at(&server.origin, kind, message));
                } else if merge.admits(&server.origin, || server.describe()) {
                    taken.push(&server.origin);
                    servers.push(server.clone());
                } else {
                    untrusted.push(server.clone());
                }
            }
            taken.extend(&file.disabled);
        }
        (servers, untrusted)
    }
}

fn read_server(name: String, mut server: Object<'_>) -> Result<Option<McpServer>, ConfigError> {
    let required = server.flag("required")?.unwrap_or(false);
    let kind = server.text("type")?.unwrap_or_default().to_lowercase();
    let written = match (server.text("command")?, server.text("url")?) {
        (Some(command), url) if url.is_none() || matches!(kind.as_str(), "" | "stdio") => {
            Written::Stdio {
                command,
                args: server.texts("args")?.unwrap_or_default(),
                env: pairs(server.take("env"))?,
                env_file: server.text("envFile")?,
                cwd: server.text("cwd")?,
            }
        }
        (_, Some(url)) => Written::Http {
            url,
            headers: pairs(server.take("headers"))?,
            auth: server.object("auth")?.map(read_auth).transpose()?,
            sse: kind == "sse",
        },
        _ if required => return Err(server.node.error("has no `command` or `url`", "Add one.")),
        _ => {
            server.node.warn(WarningKind::NotEnforced, "skipped: it needs a `command` or a `url`");
            return Ok(None);
        }
    };
    if let Some(node) = server.take_quietly("autoApprove") {
        node.warn(WarningKind::Note, "has no effect; use `mcpAllowlist` in permissions.json");
    }
    let read = McpServer {
        required,
        timeout: server.take("timeout").map(|timeout| timeout.timeout()).transpose()?,
        files: Vec::new(),
        origin: server.node.origin(&name),
        tools: server.texts("tools")?,
        disabled_tools: server.texts("disabledTools")?.unwrap_or_default(),
        written,
        place: server.node.place().clone(),
        name,
    };
    server.finish();
    Ok(Some(read))
}

fn read_auth(mut auth: Object<'_>) -> Result<WrittenAuth, ConfigError> {
    let read = WrittenAuth {
        client_id: auth.required_text("CLIENT_ID")?,
        client_secret: auth.text("CLIENT_SECRET")?,
        scopes: auth.texts("scopes")?.unwrap_or_default(),
    };
    auth.finish();
    Ok(read)
}

fn pairs(node: Option<Node<'_>>) -> Result<Vec<(String, String)>, ConfigError> {
    let members = node.map(Node::object).transpose()?.map(|mut object| object.take_all());
    members.into_iter().flatten().map(|(name, value)| Ok((name, value.scalar()?))).collect()
}
