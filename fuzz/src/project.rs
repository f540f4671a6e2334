//! Every file that is read from a repository: settings, hooks, MCP servers, rules and skills.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use drover_config::{Layers, McpTransport, Repository, Secret, Settings, Tree, TreeEntry};

use crate::SEPARATOR;
use crate::settings::{CONFIG, MODEL_KEY};

/// A repository in memory.
#[derive(Default)]
pub(crate) struct Files(BTreeMap<PathBuf, String>);

pub(crate) fn project(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let settings = match Settings::load(&Files::of(&input).into_layers(), &CONFIG) {
        Ok(settings) => settings,
        Err(error) => return drop(error.to_string()),
    };
    assert!(settings.hooks().is_empty(), "a hook applies without trust");
    assert!(settings.mcp_servers().is_empty(), "a server applies without trust");
    assert!(settings.permissions().allowed().is_empty(), "an allowlist applies without trust");

    let settings = settings.into_trusted();
    for words in [&["git", "-C", "a", "push"][..], &["npm", "run", "test:ci"], &["tools/a"]] {
        assert!(!settings.permissions().command(words).may_leave_sandbox());
    }
    for server in settings.mcp_servers() {
        let texts = settings.resolve_mcp(server).map(texts_of).unwrap_or_default();
        let leaks = texts.iter().any(|text| text.contains(MODEL_KEY));
        assert!(!leaks || input.contains(MODEL_KEY), "the model's key is in {texts:?}");
    }

    let path = Path::new("/repo/src/[id]/a.rs");
    let _ = (settings.permissions().read(path), settings.permissions().write(path));
    let _ = (settings.ignore().hides(path, false), settings.guidance().for_path(path));
    let _ = (settings.network().host("a.example.com", 443), settings.protected_paths());
}

fn texts_of(transport: McpTransport) -> Vec<String> {
    let exposed = |secret: Secret| secret.expose().to_owned();
    let (mut texts, pairs) = match transport {
        McpTransport::Stdio { command, args, env, cwd } => {
            ([args, vec![command, cwd.display().to_string()]].concat(), env)
        }
        McpTransport::Http { url, headers, auth, .. } => {
            let mut texts = vec![exposed(url)];
            if let Some(auth) = auth {
                texts.push(auth.client_id);
                texts.extend(auth.client_secret.map(exposed).into_iter().chain(auth.scopes));
            }
            (texts, headers)
        }
    };
    texts.extend(pairs.into_iter().map(|(_, value)| exposed(value)));
    texts
}

impl Files {
    /// Each part is a path on one line, and then the file's text.
    fn of(input: &str) -> Self {
        let files = input.split(SEPARATOR).filter_map(|part| part.split_once('\n'));
        let files = files.map(|(path, text)| (PathBuf::from(path), text.to_owned()));
        let is_plain = |path: &Path| path.components().all(|it| matches!(it, Component::Normal(_)));
        Self(files.filter(|(path, _)| path.file_name().is_some() && is_plain(path)).collect())
    }

    /// With none of this machine's policy.
    pub(crate) fn into_layers(self) -> Layers {
        let root = PathBuf::from("/repo");
        let repository = Repository::new(root.clone(), root.clone(), root, Arc::new(self));
        Layers { system: Vec::new(), team: None, user: None, repository }
    }
}

impl Tree for Files {
    fn entry(&self, path: &Path) -> io::Result<Option<TreeEntry>> {
        Ok(match self.0.get(path) {
            Some(text) => Some(TreeEntry::File { size: text.len() as u64, executable: false }),
            None => self.0.keys().any(|file| file.starts_with(path)).then_some(TreeEntry::Folder),
        })
    }

    fn open(&self, file: &Path) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.0.get(file).ok_or(io::ErrorKind::NotFound)?.as_bytes()))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        let names = self.0.keys().filter_map(|file| file.strip_prefix(folder).ok()?.iter().next());
        Ok(names.collect::<BTreeSet<_>>().into_iter().map(OsString::from).collect())
    }
}
