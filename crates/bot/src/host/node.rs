//! Finds Node, and what of its installation a sandbox must show.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use super::HostError;

const OLDEST: u32 = 20;

#[derive(Clone, Debug)]
pub struct Node {
    pub program: PathBuf,
    /// Its installation, unless the sandbox has that anyway or it holds more than programs.
    pub folder: Option<PathBuf>,
}

impl Node {
    /// The first success blocks for as long as Node takes to start.
    pub(super) fn find() -> Result<Self, HostError> {
        static FOUND: OnceLock<Node> = OnceLock::new();
        match FOUND.get() {
            Some(node) => Ok(node.clone()),
            None => Self::ask().map(|node| FOUND.get_or_init(|| node).clone()),
        }
    }

    /// What is on `PATH` may be a version manager's stand-in, so only Node knows where it is.
    fn ask() -> Result<Self, HostError> {
        let named = std::env::var_os("DROVER_NODE").unwrap_or_else(|| "node".into());
        let missing = |cause: String| HostError::NoNode(format!("`{}` {cause}", named.display()));
        let output = Command::new(&named)
            .args(["-p", "process.versions.node + ' ' + process.execPath"])
            .env_remove("NODE_OPTIONS")
            .stdin(Stdio::null())
            .output()
            .map_err(|error| missing(format!("cannot be run: {error}")))?;
        let said = String::from_utf8_lossy(&output.stdout);
        let (version, program) =
            said.trim_end().split_once(' ').ok_or_else(|| missing("is not Node".to_owned()))?;
        if version.split('.').next().and_then(|it| it.parse().ok()) < Some(OLDEST) {
            return Err(missing(format!("is version {version}")));
        }
        let program = Path::new(program).canonicalize()?;
        Ok(Self { folder: installation(&program), program })
    }
}

fn installation(program: &Path) -> Option<PathBuf> {
    // Homebrew keeps Node's libraries beside its cellar.
    let cellar = program.ancestors().find(|folder| folder.ends_with("Cellar"));
    let folder = cellar.or(program.parent())?.parent()?;
    let is_nodes = cellar.is_some() || folder.join("include/node").is_dir();
    let is_personal = std::env::home_dir()
        .is_some_and(|home| home.starts_with(folder) || home.join(".local") == folder);
    (is_nodes && !is_personal && !folder.starts_with("/usr")).then(|| folder.to_owned())
}
