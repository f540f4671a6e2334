//! `environment.json`: how a server prepares a machine for a repository's agents.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use crate::glob::normalize;
use crate::json::{Node, Object};
use crate::network::NetworkFile;
use crate::verdict::Side;
use crate::{ConfigError, HostPattern, Origin, WarningKind};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CloudEnvironment {
    pub name: Option<String>,
    pub user: Option<String>,
    pub image: Option<String>,
    pub build: Option<ImageBuild>,
    pub install: Option<String>,
    pub start: Option<String>,
    pub terminals: Vec<Terminal>,
    /// Each with its name, if it has one.
    pub ports: Vec<(u16, Option<String>)>,
    pub repository_dependencies: Vec<String>,
    pub disable_all_mcp_servers: bool,
    /// Empty means no limit.
    pub mcp_server_allowlist: Vec<AllowedMcpServer>,
}

/// Its paths are relative to the repository's root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageBuild {
    pub dockerfile: Dockerfile,
    pub context: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dockerfile {
    Path(PathBuf),
    Contents(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Terminal {
    pub command: String,
    pub name: Option<String>,
    pub description: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EgressMode {
    Everything,
    InheritedAndAllowlist,
    DefaultsAndAllowlist,
    AllowlistOnly,
}

/// Has a `server_url`, a `command` or both.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllowedMcpServer {
    pub name: Option<String>,
    pub server_url: Option<String>,
    pub command: Option<String>,
    pub tools: Option<Vec<String>>,
}

const EGRESS_MODES: [(&str, EgressMode); 4] = [
    ("allow_all", EgressMode::Everything),
    ("parent_plus_network_settings", EgressMode::InheritedAndAllowlist),
    ("default_with_network_settings", EgressMode::DefaultsAndAllowlist),
    ("network_settings_only", EgressMode::AllowlistOnly),
];

#[derive(Clone, Debug)]
pub(crate) struct EnvironmentFile {
    pub environment: CloudEnvironment,
    pub network: NetworkFile,
    pub origin: Origin,
}

impl EnvironmentFile {
    /// `folder` holds the file.
    pub(crate) fn read(root: &mut Object<'_>, folder: &Path) -> Result<Self, ConfigError> {
        root.pass_over(&["agentCanUpdateSnapshot"]);
        for (key, advice) in [
            ("snapshot", "a snapshot exists only at Cursor, so describe the disk with `install`"),
            ("dockerfile", "move it inside \"build\": { }"),
            ("context", "move it inside \"build\": { }"),
            ("env", "export the variables in `install` and `start`"),
        ] {
            if let Some(node) = root.take(key) {
                node.warn(WarningKind::Note, format!("has no effect; {advice}"));
            }
        }
        let hosts = root.take("egressAllowlist");
        let hosts = hosts.map(|list| {
            Ok((
                list.origin(""),
                list.entries(Side::Allow, |_, text| text.parse::<HostPattern>().map(Some))?,
            ))
        });
        let (hosts, mode) = (hosts.transpose()?, root.choice("egressMode", &EGRESS_MODES)?);
        let environment = CloudEnvironment {
            name: root.text("name")?,
            user: root.text("user")?,
            image: root.text("image")?,
            build: root.object("build")?.map(|build| read_build(build, folder)).transpose()?,
            install: root.text("install")?,
            start: root.text("start")?,
            terminals: objects(root.take("terminals"), read_terminal)?,
            ports: objects(root.take("ports"), read_port)?,
            repository_dependencies: root.texts("repositoryDependencies")?.unwrap_or_default(),
            disable_all_mcp_servers: root.flag("disableAllMcpServers")?.unwrap_or(false),
            mcp_server_allowlist: objects(root.take("mcpServerAllowlist"), read_allowed_server)?,
        };
        // Cursor's format has these two, which change nothing here.
        root.text("chromeExecutablePath")?;
        root.flag("enable_testing")?;
        let network = NetworkFile::of_environment(mode, hosts);
        Ok(Self { environment, network, origin: root.node.origin("") })
    }
}

/// A list of objects, which may be grouped in further lists.
fn objects<T>(
    list: Option<Node<'_>>,
    read: fn(&mut Object<'_>) -> Result<T, ConfigError>,
) -> Result<Vec<T>, ConfigError> {
    let items = list.into_iter().flat_map(Node::items).flat_map(Node::items);
    let read = |item: Node<'_>| {
        let mut object = item.object()?;
        read(&mut object).inspect(|_| object.finish())
    };
    items.map(read).collect()
}

fn read_build(mut build: Object<'_>, folder: &Path) -> Result<ImageBuild, ConfigError> {
    let node = build.node.clone();
    let inside = |text: &str| {
        let path = normalize(&folder.join(text));
        let relative = path.strip_prefix(node.place().repository.root()).map(Path::to_owned);
        relative.map_err(|_| node.error("has a path outside the repository", "Correct that path."))
    };
    let dockerfile = match (build.text("dockerfile")?, build.text("dockerfileContents")?) {
        (Some(path), _) => Dockerfile::Path(inside(&path)?),
        (None, Some(contents)) => Dockerfile::Contents(contents),
        (None, None) => return Err(build.missing("dockerfile")),
    };
    let context = match build.text("context")?.as_deref() {
        Some("." | "./") => inside("..")?,
        other => inside(other.unwrap_or("."))?,
    };
    build.finish();
    Ok(ImageBuild { dockerfile, context })
}

fn read_terminal(terminal: &mut Object<'_>) -> Result<Terminal, ConfigError> {
    Ok(Terminal {
        command: terminal.required_text("command")?,
        name: terminal.text("name")?,
        description: terminal.text("description")?,
    })
}

fn read_port(port: &mut Object<'_>) -> Result<(u16, Option<String>), ConfigError> {
    let number = port.take("port").ok_or_else(|| port.missing("port"))?;
    Ok((number.parse::<NonZeroU16>("a number from 1 to 65535")?.get(), port.text("name")?))
}

fn read_allowed_server(server: &mut Object<'_>) -> Result<AllowedMcpServer, ConfigError> {
    let (server_url, command) = (server.text("serverUrl")?, server.text("command")?);
    if server_url.is_none() && command.is_none() {
        return Err(server.node.error("has no `serverUrl` or `command`", "Add one."));
    }
    let (name, tools) = (server.text("name")?, server.texts("toolAllowlist")?);
    Ok(AllowedMcpServer { name, server_url, command, tools })
}
